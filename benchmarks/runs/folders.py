"""A run's folder: finding it, telling whether the run in it is finished, and locking it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.runs.job import Job
from benchmarks.runs.manifest import Manifest
from benchmarks.runs.records import Record
from common.runtime import distributed
from common.runtime.errors import UserError, writing
from common.runtime.locks import locked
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
    folder = _find_by_name(job, out, name) or _find_format_1(job, out)
    if folder and folder.record and _lacks_curve(job, folder.record):
        # Only training again can give the curve, and the finished run must stay as it is.
        name += f"-every{job.setup.execution.eval_every}"
        folder = _find_by_name(job, out, name)
    return folder or RunFolder(job.folder(out).with_name(name), None)


def sibling_folders(job: Job, out: Path) -> list[Path]:
    """Return the folders of all runs with the job's method and seed."""
    return sorted(out.glob(f"*/{job.folder_prefix}*/"))


def finished_with_other_code(job: Job, out: Path) -> list[Path]:
    """Return the folders of the finished runs that differ from the job in nothing but their code."""
    wanted = Manifest.of(job)
    return [
        path
        for path in sibling_folders(job, out)
        if (path / "record.json").exists()
        and (manifest := Manifest.read(path))
        and manifest.code != job.code
        and manifest.model_copy(update={"identity": job.identity, "code": job.code}) == wanted
    ]


def is_this_job(job: Job, identity: str | None, config: dict[str, Any]) -> bool:
    """Say whether a record or checkpoint with this identity and these settings is the job's.

    Format 1 knew no code, and fewer settings. One that it lacks means its default.
    """
    if identity == job.identity:
        return True
    old_settings = {name: job.settings.get(name) for name in config}
    return identity == job.identity_without_code(old_settings) and with_defaults(job, old_settings) == job.settings


def with_defaults(job: Job, config: dict[str, Any]) -> dict[str, Any]:
    """Return an earlier run's settings, with the default of each setting that has been added since."""
    return shared_defaults() | defaults(job.setup.method.Config) | config


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Create `folder` and hold its lock on the first rank. Every rank is refused if another process holds it."""
    with ExitStack() as stack:

        def acquire() -> None:
            with writing(folder):
                folder.mkdir(parents=True, exist_ok=True)
                try:
                    stack.enter_context(locked(folder / ".lock", wait=False))
                except TimeoutError as error:
                    raise UserError(f"{folder}: another process is running this job") from error

        distributed.on_first_rank(acquire)
        yield


def _find_by_name(job: Job, out: Path, name: str) -> RunFolder | None:
    """Look under every pair of dataset names, and prefer the run that has got furthest."""
    folders = [RunFolder(path, _record_of(job, path)) for path in sorted(out.glob(f"*/{name}/"))]
    return max(folders, key=lambda folder: (folder.finished, (folder.path / "checkpoint.pt").exists()), default=None)


def _find_format_1(job: Job, out: Path) -> RunFolder | None:
    """Find a run that began before runs knew their code. It is tied to the code of the day when it is first found."""
    # The package's methods still give the results that they gave then. Of anyone else's, that is not known.
    results_hold = job.setup.name in METHODS
    for path in sibling_folders(job, out):
        if manifest := Manifest.read(path):
            if manifest.identity == job.identity:
                return RunFolder(path, _record_of(job, path))
        elif results_hold and (record := _record_of(job, path)):
            with suppress(UserError):  # A run in a folder that cannot be written to is finished all the same.
                Manifest.of(job).write(path)
            return RunFolder(path, record)
        else:
            saved = Checkpoint.peek(path / "checkpoint.pt")
            if saved and is_this_job(job, saved.identity, saved.config) and (results_hold or not saved.finished):
                return RunFolder(path, None)
    return None


def _record_of(job: Job, folder: Path) -> Record | None:
    with suppress(UserError):
        record = Record.load(folder / "record.json")
        if is_this_job(job, record.identity, record.config) and record.data == job.data:
            return record
    return None


def _lacks_curve(job: Job, record: Record) -> bool:
    """Say whether --eval-every asks for points that the record lacks.

    A run that got the flag only when it was resumed has no points before then, which is not held against it.
    """
    if job.validation is None or (every := job.setup.execution.eval_every) is None:
        return False
    epochs = {point.epoch for point in record.validation}
    return not epochs or any(epoch % every == 0 and epoch not in epochs for epoch in range(min(epochs), max(epochs)))
