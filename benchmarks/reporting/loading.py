"""Reading everything that the commands have left under a folder of runs."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

from benchmarks.experiments.swept import SUFFIX, SweptExperiment
from benchmarks.profiling.cost_records import CostRecord
from benchmarks.runs.records import Record, Stored
from common.runtime.errors import UserError
from common.runtime.progress import log

StoredT = TypeVar("StoredT", bound=Stored)


@dataclass(frozen=True)
class Loaded:
    records: dict[Path, Record]  # by the run's folder
    costs: list[CostRecord]
    experiments: list[SweptExperiment]
    damaged: list[str]  # each file that could not be read, relative to the folder, and why


def load_records(folder: Path) -> Loaded:
    """Return all that lies below `folder`. A damaged file is named in the log and stops nothing."""
    if not folder.is_dir():
        raise UserError(f"{folder}: no such folder. Make some runs first, with benchmarks.run or benchmarks.sweep.")
    damaged = []

    def load(kind: type[StoredT], pattern: str) -> dict[Path, StoredT]:
        files = {}
        for path in sorted(folder.rglob(pattern)):
            try:
                files[path] = kind.load(path)
            except UserError as error:
                log.warning("Left out: %s", error)
                damaged.append(str(error).replace(str(path), path.relative_to(folder).as_posix()))
        return files

    records = {path.parent: _dated(record, path) for path, record in load(Record, "record.json").items()}
    costs, experiments = load(CostRecord, "cost-*.json"), load(SweptExperiment, f"*{SUFFIX}")
    return Loaded(records, list(costs.values()), list(experiments.values()), damaged)


def _dated(record: Record, path: Path) -> Record:
    """Format 1 does not say when a run finished, so the time of its file stands in."""
    finished_at = record.finished_at or datetime.fromtimestamp(path.stat().st_mtime, UTC)
    return record.model_copy(update={"finished_at": finished_at})
