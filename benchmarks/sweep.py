"""Make every run behind the named experiments, in both directions. Finished runs are skipped."""

import argparse
import shutil
from pathlib import Path
from typing import Any

from benchmarks import cli
from benchmarks.experiments.catalogue import EXPERIMENTS, STUDY
from benchmarks.experiments.variants import Variant
from benchmarks.runs.scoring import Scoring
from benchmarks.sweeps.launchers import run_locally, visible_gpus
from benchmarks.sweeps.planning import PlannedRun, estimate_seconds, plan_sweep, pretraining_folder
from benchmarks.sweeps.slurm import run_on_slurm
from common.runtime.errors import UserError
from common.runtime.progress import log
from common.settings import flag
from methods import METHODS


def sweep(runs: list[PlannedRun], out: Path, slurm: dict[str, Any] | None = None) -> dict[Path, str]:
    """Make the unfinished runs. One that fails stops no other. Returns each failure by the run's folder."""
    todo = [run for run in runs if not run.finished]
    log.info("%d runs, of which %d are finished", len(runs), len(runs) - len(todo))
    failures: list[str | None] = []
    commands = [run.command for run in todo]
    if todo and slurm is None:
        failures = run_locally(commands, [run.folder / "output.txt" for run in todo], visible_gpus())
    elif todo and slurm is not None:
        failures = run_on_slurm(commands, out / "slurm", slurm)
    if not any(failures):
        for shared in {run.pretraining for run in runs if run.pretraining}:
            shutil.rmtree(pretraining_folder(out, shared), ignore_errors=True)
    return {run.folder: failure for run, failure in zip(todo, failures, strict=True) if failure}


def _option(text: str) -> tuple[str, int | str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected KEY=VALUE, got '{text}'")
    return key, int(value) if value.isdecimal() else value


def parse(command: str = "sweep", description: str | None = __doc__) -> tuple[argparse.Namespace, dict[str, Any]]:
    epilog = "A method's own settings, as `run --method M --help` lists them, apply to each method that has them."
    parser = cli.Parser(command, description, epilog=epilog)
    parser.add_argument(
        "experiments",
        nargs="*",
        metavar="EXPERIMENT",
        help=f"{', '.join(EXPERIMENTS)}, or study for all but the tuning (default: main)",
    )
    parser.add_argument(
        "--method", nargs="+", default=[], metavar="M", help="these methods, instead of or beside those"
    )
    parser.add_pair()
    parser.add_argument("--seeds", type=int, default=1, metavar="N", help="seeds 0 to N-1 (default: 1)")
    parser.add_scoring()
    parser.add_argument("--dry-run", action="store_true", help="only list the unfinished runs, and estimate their time")
    parser.add_argument(
        "--slurm",
        nargs="*",
        type=_option,
        metavar="KEY=VALUE",
        help="submit to Slurm, with submitit's parameters, such as slurm_partition=gpu timeout_min=600",
    )
    parser.add_out()
    parser.add_json()
    arguments, settings = parser.parse_with_settings(cli.named_methods(), unless_help=METHODS)
    if unknown := [name for name in arguments.experiments if name not in (*EXPERIMENTS, "study")]:
        raise UserError(f"unknown experiment '{unknown[0]}'. Choose from {', '.join(EXPERIMENTS)}, study.")
    if arguments.seeds < 1:
        raise UserError("--seeds must be at least 1")
    names = arguments.experiments or ([] if arguments.method else ["main"])
    names = [own for name in names for own in (STUDY if name == "study" else [name])]
    arguments.variants = [variant for name in names for variant in EXPERIMENTS[name].variants]
    arguments.variants += map(Variant, arguments.method)
    usable = {name for variant in arguments.variants for name in variant.given(settings).settings}
    if idle := settings.keys() - usable:
        raise UserError(f"none of these methods has the setting {flag(min(idle))}")
    return arguments, settings


def execute(arguments: argparse.Namespace, settings: dict[str, Any]) -> int:
    scoring = Scoring(arguments.protocol, arguments.true_boxes, arguments.cbgm)
    pair, recipe = cli.pair_and_recipe(arguments)
    runs = plan_sweep(arguments.variants, pair, recipe, arguments.seeds, settings, scoring, arguments.out)
    slurm = None if arguments.slurm is None else dict(arguments.slurm)
    failures = {} if arguments.dry_run else sweep(runs, arguments.out, slurm)
    seconds = estimate_seconds(runs) if arguments.dry_run else None
    if arguments.json:
        listed = [
            {
                "command": str(run),
                "folder": str(run.folder),
                "finished": run.finished,
                "failure": failures.get(run.folder),
            }
            for run in runs
        ]
        cli.print_json({"runs": listed, "estimated_seconds": seconds})
    elif arguments.dry_run:
        print(*(run for run in runs if not run.finished), sep="\n")
    else:
        print(f"{len(runs) - len(failures)} of {len(runs)} runs finished")
        for run in runs:
            if run.folder in failures:
                print(f"failed ({failures[run.folder]}): {run}")
    return 1 if failures else 0


if __name__ == "__main__":
    cli.launch(lambda: execute(*parse()))
