"""Reading everything that the commands have left under a folder of runs."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.experiments.swept import SUFFIX, SweptExperiment
from benchmarks.profiling.cost_records import CostRecord
from benchmarks.runs.records import Record, Stored
from common.runtime.errors import UserError, some
from common.runtime.progress import log


@dataclass(frozen=True)
class Loaded:
    records: dict[Path, Record]  # by the run's folder
    costs: list[CostRecord]
    experiments: list[SweptExperiment]
    damaged: list[str]  # each file that could not be read, relative to the folder, and why

    @property
    def notes(self) -> list[str]:
        """What every table of measured figures has to say about the folder."""
        return [f"Damaged, and so left out: {some(self.damaged)}."] if self.damaged else []

    def under(self, protocol: str) -> "Loaded":
        """Return the same with every run's scores under this protocol. Runs that have none are left out."""
        records = {folder: scored for folder, record in self.records.items() if (scored := _under(protocol, record))}
        if not records:
            known = {record.evaluation.protocol for record in self.records.values() if record.evaluation}
            known |= {name for record in self.records.values() for name in record.other_protocols}
            raise UserError(f"no run has scores under '{protocol}'. They have {some(sorted(known), 20) or 'none'}.")
        if lacking := [folder for folder in self.records if folder not in records]:
            log.info("Left out, since they have no scores under %s: %s", protocol, some(lacking))
        experiments = []
        for swept in self.experiments:
            predictions = [scored for record in swept.predictions if (scored := _under(protocol, record))]
            experiments.append(swept.model_copy(update={"predictions": predictions}))
        return replace(self, records=records, experiments=experiments)


def _under(protocol: str, record: Record) -> Record | None:
    if record.evaluation and record.evaluation.protocol == protocol:
        return record
    if (scores := record.other_protocols.get(protocol)) is None:
        return None
    data = record.data.model_copy(update={"test": scores.test})
    return record.model_copy(update={"metrics": scores.metrics, "evaluation": scores.evaluation, "data": data})


def load_records(folder: Path) -> Loaded:
    """Return all that lies below `folder`. A damaged file is named in the log and stops nothing."""
    if not folder.is_dir():
        raise UserError(f"{folder}: no such folder. Make some runs first, with benchmarks.run or benchmarks.sweep.")
    damaged = []

    def load[StoredT: Stored](kind: type[StoredT], pattern: str) -> dict[Path, StoredT]:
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
