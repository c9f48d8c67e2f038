"""Make every run behind built-in experiments or experiment files. Finished runs are skipped."""

import argparse
import sys
from pathlib import Path
from typing import Any

from benchmarks import cli
from benchmarks.experiments.catalogue import EXPERIMENTS, STUDY
from benchmarks.experiments.files import suggestion
from benchmarks.experiments.schema import MAX_SEEDS, Experiment, RowEntry
from benchmarks.experiments.variants import settings_of
from benchmarks.rendering.tables import Table
from benchmarks.reporting.loading import load_records
from benchmarks.reporting.reports import write_file_reports
from benchmarks.sweeps.experiment_files import open_experiment_file
from benchmarks.sweeps.planning import Plan, plan_sweep
from benchmarks.sweeps.preparation import prepare_launch
from benchmarks.sweeps.request import SweepRequest
from benchmarks.sweeps.running import run_sweep
from benchmarks.sweeps.slurm_options import parse_options
from common.runtime.errors import UserError
from common.runtime.progress import log
from common.settings import flag
from methods import METHODS

# Each of these flags replaces the experiment's key of the same name.
OPTIONS = ("source", "target", "both", "recipe", "seeds", "protocol", "true_boxes", "cbgm")


def _parser(command: str, description: str | None) -> cli.Parser:
    epilog = (
        "Flags override what an experiment file says. A method's own settings, as `run --method M --help` lists them, "
        "apply to each method that has them."
    )
    parser = cli.Parser(command, description, epilog=epilog)
    parser.add_argument(
        "experiments",
        nargs="*",
        metavar="EXPERIMENT",
        help=f"an experiment file (FILE.toml), or a built-in experiment: {', '.join(EXPERIMENTS)}, "
        "or study for all that are scored on the test split (default: main)",
    )
    parser.add_argument(
        "--method",
        nargs="+",
        default=[],
        metavar="M",
        help="run these methods with their defaults, in place of the experiment main or beside the named experiments",
    )
    parser.add_pair()
    parser.add_argument(
        "--both",
        action=argparse.BooleanOptionalAction,
        help="also run with source and target swapped (default: yes, unless an experiment file names its data)",
    )
    parser.add_argument("--seeds", type=int, metavar="N", help="run each row with the seeds 0 to N-1 (default: 1)")
    parser.add_scoring()
    parser.add_argument(
        "--dry-run",
        action="store_true",
        help="start nothing: check the data and the settings, list the unfinished runs, "
        "and estimate their time and disk space",
    )
    parser.add_argument(
        "--slurm",
        nargs="*",
        metavar="KEY=VALUE",
        help="submit each run to Slurm. The pairs are submitit's parameters, such as slurm_partition=gpu "
        "timeout_min=600 'slurm_setup=module load cuda'",
    )
    parser.add_out()
    parser.add_json()
    return parser


def parse(command: str = "sweep", description: str | None = __doc__) -> tuple[argparse.Namespace, list[SweepRequest]]:
    """Return the command's arguments, and each experiment that it asks for."""
    files = _open_files()  # first, because their methods' settings become flags
    in_files = [entry.method for request in files.values() for entry in request.experiment.rows if entry.method]
    parser = _parser(command, description)
    arguments, settings = parser.parse_with_settings([*cli.named_methods(), *in_files], unless_help=METHODS)
    if arguments.seeds is not None and not 1 <= arguments.seeds <= MAX_SEEDS:
        raise UserError(f"--seeds must be at least 1 and at most {MAX_SEEDS}")
    if swallowed := [word for word in files if word not in arguments.experiments]:
        raise UserError(f"{swallowed[0]} was read as the value of a flag. Put it before all flags.")

    requests = _requests(arguments.experiments, arguments.method, files)
    usable = {name for request in requests for variant in request.variants() for name in settings_of(variant.method)}
    if unusable := settings.keys() - usable:
        raise UserError(f"none of these methods has the setting {flag(min(unusable))}")
    options = {name: getattr(arguments, name) for name in OPTIONS if getattr(arguments, name)}
    if arguments.both is not None:
        options["both"] = arguments.both
    return arguments, [request.with_command_line(options, settings) for request in requests]


def _open_files() -> dict[str, SweepRequest]:
    """Return each experiment file on the command line, under the word that names it."""
    if {"-h", "--help"} & set(sys.argv):
        return {}
    words = {word: Path(word) for word in sys.argv[1:] if word.lower().endswith(".toml") and not word.startswith("-")}
    if len({path.stem for path in words.values()}) < len(words):
        raise UserError("two of the experiment files have one name, and so would their tables. Rename one.")
    return {word: open_experiment_file(path) for word, path in words.items()}


def _requests(names: list[str], methods: list[str], files: dict[str, SweepRequest]) -> list[SweepRequest]:
    requests = []
    for name in dict.fromkeys(names if names or methods else ["main"]):
        if name in files:
            requests.append(files[name])
        elif name in EXPERIMENTS:
            requests.append(SweepRequest(EXPERIMENTS[name]))
        elif name == "study":
            requests += [SweepRequest(EXPERIMENTS[part]) for part in STUDY]
        else:
            hint = suggestion(name, [*EXPERIMENTS, "study"])
            raise UserError(f"unknown experiment '{name}'. {hint} An experiment file's name ends in .toml.")
    if methods:
        requests.append(SweepRequest(Experiment(rows=[RowEntry(method=method) for method in methods])))
    return requests


def execute(arguments: argparse.Namespace, requests: list[SweepRequest], write_tables: bool = True) -> int:
    """Plan the sweep and run it, or only list it, and return the exit status."""
    slurm = None if arguments.slurm is None else parse_options(arguments.slurm)
    plan = plan_sweep(requests, arguments.out, slurm)
    if arguments.dry_run:
        _list(plan, slurm, arguments.json)
        return 0
    _prepare(plan, requests, slurm)
    for swept in plan.experiments:  # before the runs, so that `report` can show a sweep that is under way
        swept.save(swept.path(arguments.out))
    failures = run_sweep(plan.runs, arguments.out, slurm)
    tables = []
    if plan.experiments and write_tables:
        tables = write_file_reports(load_records(arguments.out), plan.experiments, arguments.out / "tables")
        log.info("Wrote the tables and figures to %s", arguments.out / "tables")
    if arguments.json:
        _print_json(plan, failures)
    else:
        _print_summary(plan, failures, tables)
    return 1 if any(failures) else 0


def _prepare(plan: Plan, requests: list[SweepRequest], slurm: dict[str, Any] | None) -> None:
    """Check the hardware and fetch the weights for the unfinished runs of each recipe."""
    setups = [run.job.setup for run in plan.runs if not run.finished]
    for recipe in dict.fromkeys(request.recipe for request in requests):
        was_named = all(request.experiment.recipe for request in requests if request.recipe == recipe)
        prepare_launch([setup for setup in setups if setup.recipe == recipe], recipe, was_named, slurm)


def _print_summary(plan: Plan, failures: list[str | None], tables: list[Table]) -> None:
    for table in tables:
        print(table.text(), end="\n\n")
    print(f"{failures.count(None)} of {len(plan.runs)} runs finished")
    for run, failure in zip(plan.runs, failures, strict=True):
        if failure:
            print(f"failed ({failure}): {run}")


def _list(plan: Plan, slurm: dict[str, Any] | None, as_json: bool) -> None:
    from benchmarks.sweeps.estimate import estimate_sweep  # it imports torch

    estimate = estimate_sweep(plan.runs, slurm)
    if as_json:
        _print_json(plan, [None] * len(plan.runs), estimate.seconds, estimate.disk_bytes)
    else:
        print(*(run for run in plan.runs if not run.finished), sep="\n")


def _print_json(
    plan: Plan, failures: list[str | None], seconds: float | None = None, disk_bytes: float | None = None
) -> None:
    runs: list[dict[str, Any]] = [
        {"command": str(run), "folder": str(run.folder), "finished": run.finished, "failure": failure}
        for run, failure in zip(plan.runs, failures, strict=True)
    ]
    cli.print_json({"runs": runs, "estimated_seconds": seconds, "estimated_disk_bytes": disk_bytes})


if __name__ == "__main__":
    cli.launch(lambda: execute(*parse()))
