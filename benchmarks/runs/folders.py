"""Finding a job's folder, and whether the run in it is finished."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.runs.job import Job
from benchmarks.runs.manifest import Manifest
from benchmarks.runs.records import Record
from common.runtime.errors import UserError
from common.settings import defaults
from common.training.checkpoint import Checkpoint
from common.training.config import shared_defaults
from methods import METHODS


@dataclass(frozen=True)
class RunFolder:
    path: Path
    record: Record | None  # None unless the folder holds a valid record of this very job

    @property
    def finished(self) -> bool:
        return self.record is not None


def locate(job: Job, out: Path) -> RunFolder:
    """Return the folder under `out` in which the job ran, or will run. The datasets may have been renamed since."""
    name = job.folder(out).name
    folder = _named(job, out, name) or _of_format_1(job, out)
    if folder and folder.record and job.validation and not folder.record.validation:
        name += "-validated"  # only training again can give a curve, and the finished run must stay as it is
        folder = _named(job, out, name)
    return folder or RunFolder(job.folder(out).with_name(name), None)


def sibling_folders(job: Job, out: Path) -> list[Path]:
    """Return the folders of all runs with the job's method and seed."""
    return sorted(out.glob(f"*/{job.folder_prefix}*/"))


def is_this_job(job: Job, identity: str | None, config: dict[str, Any]) -> bool:
    """Whether a record or checkpoint with this identity and these settings is the job's.

    Format 1 knew no code, and fewer settings. One that it lacks means its default.
    """
    if identity == job.identity:
        return True
    then = {name: job.settings.get(name) for name in config}
    return identity == job.identity_without_code(then) and with_defaults(job, then) == job.settings


def with_defaults(job: Job, config: dict[str, Any]) -> dict[str, Any]:
    """Return an earlier run's settings, with the default of each setting that has been added since."""
    return shared_defaults() | defaults(job.setup.method.Config) | config


def _named(job: Job, out: Path, name: str) -> RunFolder | None:
    folders = [RunFolder(path, _record(job, path)) for path in sorted(out.glob(f"*/{name}/"))]
    return max(folders, key=lambda folder: (folder.finished, (folder.path / "checkpoint.pt").exists()), default=None)


def _record(job: Job, folder: Path) -> Record | None:
    with suppress(UserError):
        record = Record.load(folder / "record.json")
        if is_this_job(job, record.identity, record.config) and record.data == job.data:
            return record
    return None


def _of_format_1(job: Job, out: Path) -> RunFolder | None:
    """Find a run that began before runs knew their code. It is tied to the code of the day when it is first found."""
    # The package's methods still give the results that they gave then. Of anyone else's, that is not known.
    results_hold = job.setup.name in METHODS
    for path in sibling_folders(job, out):
        if manifest := Manifest.read(path):
            if manifest.identity == job.identity:
                return RunFolder(path, _record(job, path))
        elif results_hold and (record := _record(job, path)):
            with suppress(UserError):  # a run in a folder that cannot be written to is finished all the same
                Manifest.of(job).write(path)
            return RunFolder(path, record)
        else:
            saved = Checkpoint.peek(path / "checkpoint.pt")
            if saved and is_this_job(job, saved.identity, saved.config) and (results_hold or not saved.finished):
                return RunFolder(path, None)
    return None
