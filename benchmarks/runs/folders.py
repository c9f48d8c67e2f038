"""Finding a job's folder, and whether the run in it is finished."""

from dataclasses import dataclass
from pathlib import Path

from benchmarks.runs.job import Job
from benchmarks.runs.records import Record
from common.runtime.errors import UserError


@dataclass(frozen=True)
class RunFolder:
    path: Path
    record: Record | None  # None unless the folder holds a valid record of this very job

    @property
    def finished(self) -> bool:
        return self.record is not None


def locate(job: Job, out: Path) -> RunFolder:
    """The folder under `out` in which the job ran, or will run."""
    path = job.folder(out)
    try:
        return RunFolder(path, Record.load(path / "record.json"))
    except UserError:
        return RunFolder(path, None)
