"""Finding the files of a finished run that have been lost or damaged."""

from collections.abc import Callable
from pathlib import Path

from benchmarks.runs.folders import RunFolder
from benchmarks.runs.job import Job
from benchmarks.runs.records import Record
from common.evaluation.predictions import Predictions
from common.runtime.errors import UserError
from common.training.checkpoint import Checkpoint


def find_damage(job: Job, folder: RunFolder) -> dict[str, str]:
    """Return a message for each file that is amiss, by the file's name. An unfinished run can only lack a record."""
    checks: dict[str, Callable[[Path], object]] = {}
    if folder.record is None and (folder.path / "record.json").exists():
        checks["record.json"] = Record.load
    if folder.record is not None and job.setup.trains:
        checks["checkpoint.pt"] = Checkpoint.verify
    if folder.record is not None and job.protocol:
        checks |= {"predictions.npz": Predictions.load, "queries.csv": Path.stat}
    damage = {}
    for name, check in checks.items():
        path = folder.path / name
        try:
            check(path)
        except (UserError, OSError) as error:
            damage[name] = str(error) if path.exists() else f"{path} is missing"
    return damage


def has_final_weights(folder: Path) -> bool:
    saved = Checkpoint.peek(folder / "checkpoint.pt")
    return saved is not None and saved.finished
