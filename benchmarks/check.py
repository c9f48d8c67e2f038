"""Check whether this machine can train, and how fast. It needs no dataset, and exits with 1 if anything is off."""

import logging
import tempfile
import typing
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import cli
from benchmarks.checking.findings import CheckRecord, Finding, attempt
from common.runtime.errors import UserError, writing
from common.runtime.progress import log
from common.training.recipes import Recipe
from methods import METHODS, find_method

TIMED_METHOD = "daps"
NETWORK_RECIPES: tuple[Recipe, ...] = ("medium", "paper")


def check_machine(methods: list[str], recipe: Recipe, settings: dict[str, Any], out: Path) -> CheckRecord:
    """Run every check. Without `methods` all are compared. `recipe` and `settings` describe the timed step."""
    from benchmarks.checking.agreement import check_method
    from benchmarks.checking.machine import check_device, check_speed
    from benchmarks.checking.resuming import check_resuming
    from benchmarks.checking.two_devices import check_two_devices
    from benchmarks.profiling.workload import sizes_for
    from benchmarks.runs import provenance
    from benchmarks.runs.setup import resolve
    from benchmarks.sweeps.launchers import visible_gpus

    if untrained := [name for name in methods if find_method(name).needs == "nothing"]:
        raise UserError(f"{untrained[0]} trains nothing, so it has no step to check")
    timed = resolve(methods[0] if methods else TIMED_METHOD, recipe, sizes_for(recipe).transfer, settings)
    with writing(out):
        out.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(prefix=".check-", dir=out, ignore_cleanup_errors=True)

    checks: dict[str, Callable[[], Finding]] = {"device": check_device}
    checks |= {name: partial(check_method, name) for name in methods or METHODS}
    if not methods:  # The methods were compared on the network of `small`, which lacks parts of these two.
        checks |= {f"{name} network": partial(check_method, "source-only", name) for name in NETWORK_RECIPES}
    checks["stop and resume"] = partial(check_resuming, Path(scratch.name))
    if len(visible_gpus()) > 1:
        checks["two GPUs"] = partial(check_two_devices, timed.name)
    checks[f"{recipe} step"] = partial(check_speed, timed, whole_batch="batch_size" in settings)

    findings = []
    with scratch:
        for name, check in checks.items():
            log.info("Checking: %s", name)
            logging.disable(logging.INFO)  # the short runs' own progress would only confuse
            try:
                findings.append(attempt(name, check))
            finally:
                logging.disable(logging.NOTSET)
    return CheckRecord(
        ok=all(finding.ok for finding in findings),
        hardware=timed.runtime.hardware,
        versions=provenance.versions(),
        commit=provenance.commit(),
        checks=findings,
    )


def main() -> int:
    parser = cli.Parser("check", __doc__, epilog="The settings apply to the timed step alone.")
    parser.add_argument(
        "--method",
        nargs="+",
        metavar="M",
        help=f"the methods to check, of which the first is timed (default: check all, and time {TIMED_METHOD})",
    )
    parser.add_argument(
        "--recipe", choices=typing.get_args(Recipe), default="paper", help="the timed step's recipe (default: paper)"
    )
    parser.add_out()
    parser.add_json()
    methods = cli.named_methods()
    arguments, settings = parser.parse_with_settings(methods[:1], unless_help=[] if methods else [TIMED_METHOD])
    record = check_machine(methods, arguments.recipe, settings, arguments.out)
    path = arguments.out / "check.json"
    record.save(path)
    if arguments.json:
        cli.print_json(record.model_dump(mode="json"))
    else:
        width = max(len(finding.name) for finding in record.checks)
        for finding in record.checks:
            print(f"{'ok' if finding.ok else 'FAILED':6}  {finding.name:{width}}  {finding.summary}")
        print(f"\n{'All is well' if record.ok else 'Something is off'}. The record is in {path}.")
    return 0 if record.ok else 1


if __name__ == "__main__":
    cli.launch(main)
