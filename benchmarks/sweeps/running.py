"""Carrying out a sweep's plan."""

import shutil
from pathlib import Path
from typing import Any

from benchmarks.sweeps.launchers import run_locally, visible_gpus
from benchmarks.sweeps.planning import PlannedRun, pretraining_folder
from benchmarks.sweeps.slurm import run_on_slurm
from common.runtime.progress import log

CHANGED = "its data or its code changed during the sweep, so it ran as another run; start the sweep again"


def run_sweep(runs: list[PlannedRun], out: Path, slurm: dict[str, Any] | None = None) -> list[str | None]:
    """Make the unfinished runs, and return for each run why it is still unfinished, or None.

    A run that fails stops no other. One that ends well but leaves no record of the planned job has failed too.
    """
    unfinished = [index for index, run in enumerate(runs) if not run.finished]
    log.info("%d runs, of which %d are finished", len(runs), len(runs) - len(unfinished))
    commands = [runs[index].command for index in unfinished]
    failures: list[str | None] = []
    if commands and slurm is None:
        failures = run_locally(commands, [runs[index].folder / "output.txt" for index in unfinished], visible_gpus())
    elif commands and slurm is not None:
        failures = run_on_slurm(commands, out / "slurm", slurm)
    causes = dict(zip(unfinished, failures, strict=True))
    outcomes = [causes.get(index) or (None if run.finished else CHANGED) for index, run in enumerate(runs)]
    if not any(outcomes):
        for pretraining in {run.pretraining for run in runs if run.pretraining}:
            shutil.rmtree(pretraining_folder(out, pretraining), ignore_errors=True)
    return outcomes
