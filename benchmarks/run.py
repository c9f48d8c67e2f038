"""Train one method, evaluate it on the target, and record the run. Run again, it resumes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from benchmarks import cli
from benchmarks.reporting.comparison import comparison_tables
from benchmarks.runs.records import Record
from benchmarks.runs.scoring import Scoring
from common.data.dataset import Dataset
from common.data.formats.recognition import open_dataset
from common.runtime.progress import log
from common.training.recipes import Recipe
from methods import METHODS


def run(
    method: str,
    source: Dataset,
    target: Dataset,
    recipe: Recipe,
    *,
    both: bool = False,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    scoring: Scoring | None = None,
    out: Path = Path("runs"),
    warm_ups: Path | None = None,
) -> dict[Path, Record]:
    """Each direction's folder and record. Both are checked before either trains."""
    import torch

    from benchmarks.runs.execution import run_job
    from benchmarks.runs.planner import plan_job

    if recipe != "small" and not torch.cuda.is_available():
        log.warning("The %s recipe is meant for a GPU, and none was found. On a CPU use --recipe small.", recipe)
    directions = [(source, target), (target, source)][: 1 + both]
    jobs = [plan_job(method, *direction, recipe, seed, settings, scoring) for direction in directions]
    return {job.folder(out): run_job(job, out, warm_ups) for job in jobs}


def main() -> None:
    parser = cli.Parser("run", __doc__, epilog="Add --method M to --help to see that method's settings too.")
    parser.add_argument("--method", required=True, metavar="M", help=f"{', '.join(METHODS)}, or package.module:Class")
    parser.add_pair()
    parser.add_argument("--both", action="store_true", help="also run with source and target swapped")
    parser.add_argument("--seed", type=int, default=0, metavar="S", help="(default: 0)")
    parser.add_scoring()
    parser.add_out()
    parser.add_argument("--warm-ups", type=Path, metavar="DIR", help="share the warm-up with other runs through DIR")
    parser.add_json()
    arguments, settings = parser.parse_with_settings(cli.named_methods()[:1])
    pair, recipe = cli.pair_and_recipe(arguments)
    source, target = map(open_dataset, pair)  # before torch is imported, which takes seconds

    from common.runtime import distributed

    with distributed.process_group():
        records = run(
            arguments.method,
            source,
            target,
            recipe,
            both=arguments.both or arguments.source is None,
            seed=arguments.seed,
            settings=settings,
            scoring=Scoring(arguments.protocol, arguments.true_boxes, arguments.cbgm),
            out=arguments.out,
            warm_ups=arguments.warm_ups,
        )
        if distributed.rank() > 0:
            return
    if arguments.json:
        cli.print_json({"runs": [{"folder": str(folder)} | record.model_dump() for folder, record in records.items()]})
        return
    for table in comparison_tables(records.values()):
        print(table.text(), end="\n\n")
    for folder, record in records.items():
        remark = "" if record.metrics else f"Nothing to score: {record.target} has no labelled test split. "
        print(f"{remark}Model: {folder / 'checkpoint.pt'}")


if __name__ == "__main__":
    cli.launch(main)
