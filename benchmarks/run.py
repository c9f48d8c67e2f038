"""Train one method, score it on the target, and record the run. Given again, the same command resumes."""

import argparse
from pathlib import Path
from typing import Any

from benchmarks import cli
from benchmarks.rendering.tables import Table
from benchmarks.reporting.comparison import comparison_tables
from benchmarks.runs.records import Record
from benchmarks.runs.request import Request
from benchmarks.runs.scoring import Scoring
from common.settings import flag
from methods import METHODS, REFERENCE_METHODS


def parse() -> tuple[argparse.Namespace, dict[str, Any]]:
    usage = "%(prog)s --method M [--source DIR [DIR ...]] [--target DIR] [options]"
    epilog = "Add --method M to --help to see that method's settings too."
    parser = cli.Parser("run", __doc__, usage=usage, epilog=epilog)
    parser.add_argument(
        "--method",
        required=True,
        metavar="M",
        help=f"the method to run: {', '.join(METHODS | REFERENCE_METHODS)}, or your own class as package.module:Class",
    )
    parser.add_pair()
    parser.add_argument("--both", action="store_true", help="also run with the source and the target swapped")
    parser.add_argument("--seed", type=int, default=0, metavar="S", help="the seed of all random numbers (default: 0)")
    parser.add_scoring()
    parser.add_out()
    parser.add_argument(
        "--warm-ups",
        type=Path,
        metavar="DIR",
        help="a folder through which runs that begin alike share their pre-training: the epochs before pseudo-labels",
    )
    parser.add_argument(
        "--print-config", action="store_true", help="show each setting's value and where it came from, and run nothing"
    )
    parser.add_json()
    return parser.parse_with_settings(cli.named_methods()[:1])


def describe_config(request: Request) -> list[dict[str, Any]]:
    """Return the value and the origin of every setting, for each direction."""
    directions = []
    for planner in request.planners():
        setup = planner.setup(request.method, request.chosen_recipe, request.settings)
        settings = {name: {"value": value, "origin": setup.origins[name]} for name, value in setup.values().items()}
        source = planner.source.name if planner.source and setup.takes_source else None
        directions.append({"method": setup.name, "source": source, "target": planner.target.name, "settings": settings})
    return directions


def print_config(request: Request, as_json: bool) -> None:
    directions = describe_config(request)
    if as_json:
        cli.print_json({"runs": directions})
        return
    for direction in directions:
        title = f"{direction['method']}, {' to '.join(filter(None, [direction['source'], direction['target']]))}"
        rows = [[flag(name), _words(about["value"]), about["origin"]] for name, about in direction["settings"].items()]
        print(Table(title, ["Setting", "Value", "Origin"], rows).text(), end="\n\n")


def _words(value: Any) -> str:
    if value is None or value == []:
        return "not set"
    return " ".join(map(str, value)) if isinstance(value, list) else str(value)


def print_results(records: dict[Path, Record], as_json: bool) -> None:
    if as_json:
        runs = [{"folder": str(folder)} | record.model_dump(mode="json") for folder, record in records.items()]
        cli.print_json({"runs": runs})
        return
    for table in comparison_tables(records.values()):
        print(table.text(), end="\n\n")
    for folder, record in records.items():
        remark = "" if record.metrics else f"Nothing to score: {record.target} has no labelled test split. "
        kind, file = ("Model", "checkpoint.pt") if record.steps else ("Predictions", "predictions.npz")
        print(f"{remark}{kind}: {folder / file}")


def main() -> None:
    arguments, settings = parse()
    request = Request(
        method=arguments.method,
        sources=arguments.source or [],
        target=arguments.target,
        recipe=arguments.recipe,
        both=arguments.both or arguments.target is None,
        seed=arguments.seed,
        settings=settings,
        scoring=Scoring(arguments.protocol, arguments.true_boxes, arguments.cbgm),
    )
    if arguments.print_config:
        print_config(request, arguments.json)
        return
    records = request.run(arguments.out, arguments.warm_ups)
    if cli.is_first_rank():
        print_results(records, arguments.json)


if __name__ == "__main__":
    cli.launch(main)
