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
from methods import METHODS, UNTRAINED_METHODS


def parse() -> tuple[argparse.Namespace, dict[str, Any]]:
    parser = cli.Parser("run", __doc__, epilog="Add --method M to --help to see that method's settings too.")
    parser.add_argument(
        "--method",
        required=True,
        metavar="M",
        help=f"the method to run: {', '.join(METHODS | UNTRAINED_METHODS)}, or your own class as package.module:Class",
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
        help="a folder through which runs that begin alike share the epochs before pseudo-labels start",
    )
    parser.add_argument(
        "--print-config", action="store_true", help="show each setting's value and where it came from, and run nothing"
    )
    parser.add_json()
    return parser.parse_with_settings(cli.named_methods()[:1])


def print_config(request: Request, as_json: bool) -> None:
    directions = []
    for planner in request.planners():
        setup = planner.setup(request.method, request.chosen_recipe, request.settings)
        origins = setup.origins | dict.fromkeys(request.settings, "command line")
        settings = {name: {"value": value, "origin": origins[name]} for name, value in setup.values().items()}
        source, target = planner.source.name if planner.source and setup.trains else None, planner.target.name
        directions.append({"method": setup.name, "source": source, "target": target, "settings": settings})
        if not as_json:
            title = f"{setup.title}, {source} to {target}" if source else f"{setup.title} on {target}"
            rows: list[list[Any]] = [
                [flag(name), _words(value), origins[name]] for name, value in setup.values().items()
            ]
            print(Table(title, ["Setting", "Value", "Origin"], rows).text(), end="\n\n")
    if as_json:
        cli.print_json({"runs": directions})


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

    from benchmarks.runs.execution import run_job
    from benchmarks.runs.folders import locate
    from common.runtime import distributed

    records = {}
    with distributed.process_group():
        for job in request.jobs():
            record = run_job(job, arguments.out, arguments.warm_ups)
            if distributed.rank() == 0:
                records[locate(job, arguments.out).path] = record
    if records:
        print_results(records, arguments.json)


if __name__ == "__main__":
    cli.launch(main)
