"""Make every run behind the named experiments, in both directions. Finished runs are skipped."""

import argparse
import itertools
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks import cli
from benchmarks.experiments import EXPERIMENTS, Variant
from benchmarks.launchers import Command, run_locally, run_on_slurm, visible_gpus
from benchmarks.scoring import Scoring
from common.data.formats import open_dataset
from common.errors import UserError
from common.progress import log
from common.training.recipes import Recipe
from methods import METHODS, find_method


@dataclass(frozen=True)
class PlannedRun:
    command: Command
    folder: Path

    @property
    def finished(self) -> bool:
        return (self.folder / "record.json").exists()

    def __str__(self) -> str:
        return shlex.join(["python", *self.command])


def plan_sweep(
    variants: Iterable[Variant],
    pair: tuple[str, str],
    recipe: Recipe,
    seeds: int,
    settings: dict[str, Any],
    scoring: Scoring,
    out: Path,
) -> list[PlannedRun]:
    """Every run's settings and data are checked here, before the first starts."""
    datasets = {location: open_dataset(location) for location in pair}

    from benchmarks.job import plan_job

    runs = {}
    directions = [pair, pair[::-1]]
    if not datasets[pair[1]].labelled:  # it can be no source, and has no oracle
        directions, variants = [pair], [v for v in variants if find_method(v.method).needs != "target labels"]
    marks = cli.as_flags({name: value for name, value in vars(scoring).items() if isinstance(value, str)})
    marks += [cli.flag(name) for name, value in vars(scoring).items() if value is True]
    for seed, (source, target), variant in itertools.product(range(seeds), directions, variants):
        own = variant.given(settings).settings
        folder = plan_job(variant.method, datasets[source], datasets[target], recipe, seed, own, scoring).folder(out)
        basics = {"method": variant.method, "source": source, "target": target, "recipe": recipe, "seed": seed}
        command = ["-m", "benchmarks.run", *cli.as_flags(basics | own | {"out": out}), *marks]
        runs[folder] = PlannedRun(command, folder)
    return list(runs.values())


def sweep(runs: list[PlannedRun], out: Path, slurm: dict[str, Any] | None = None) -> dict[Path, str]:
    """Make the unfinished runs. One that fails stops no other. Returns each failure by the run's folder."""
    todo = [run for run in runs if not run.finished]
    log.info("%d runs, of which %d are finished", len(runs), len(runs) - len(todo))
    if not todo:
        return {}
    commands = [run.command for run in todo]
    if slurm is None:
        failures = run_locally(commands, [run.folder / "output.txt" for run in todo], visible_gpus())
    else:
        failures = run_on_slurm(commands, out / "slurm", slurm)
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
        "experiments", nargs="*", metavar="EXPERIMENT", help=f"{', '.join(EXPERIMENTS)} (default: main)"
    )
    parser.add_argument(
        "--method", nargs="+", default=[], metavar="M", help="these methods, instead of or beside those"
    )
    parser.add_pair()
    parser.add_argument("--seeds", type=int, default=1, metavar="N", help="seeds 0 to N-1 (default: 1)")
    parser.add_scoring()
    parser.add_argument("--dry-run", action="store_true", help="only list the commands of the unfinished runs")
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
    if unknown := [name for name in arguments.experiments if name not in EXPERIMENTS]:
        raise UserError(f"unknown experiment '{unknown[0]}'. Choose from {', '.join(EXPERIMENTS)}.")
    if arguments.seeds < 1:
        raise UserError("--seeds must be at least 1")
    names = arguments.experiments or ([] if arguments.method else ["main"])
    arguments.variants = [variant for name in names for variant in EXPERIMENTS[name]] + list(
        map(Variant, arguments.method)
    )
    usable = {name for variant in arguments.variants for name in variant.given(settings).settings}
    if idle := settings.keys() - usable:
        raise UserError(f"none of these methods has the setting {cli.flag(min(idle))}")
    return arguments, settings


def execute(arguments: argparse.Namespace, settings: dict[str, Any]) -> int:
    scoring = Scoring(arguments.protocol, arguments.true_boxes, arguments.cbgm)
    pair, recipe = cli.pair_and_recipe(arguments)
    runs = plan_sweep(arguments.variants, pair, recipe, arguments.seeds, settings, scoring, arguments.out)
    slurm = None if arguments.slurm is None else dict(arguments.slurm)
    failures = {} if arguments.dry_run else sweep(runs, arguments.out, slurm)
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
        cli.print_json({"runs": listed})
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
