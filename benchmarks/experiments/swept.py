"""What `sweep` leaves of an experiment file, so that `report` needs neither the file, its methods nor its data."""

from pathlib import Path
from typing import Any

from pydantic import AwareDatetime, BaseModel

from benchmarks.experiments.schema import Experiment
from benchmarks.experiments.variants import Variant
from benchmarks.runs.records import ScoredRecord, Stored

SUFFIX = ".experiment"  # it holds JSON, under a name that cannot be taken for a cost record's


class PlannedRow(BaseModel):
    """The runs that a sweep asked for, for one row in one direction."""

    variant: Variant
    config: dict[str, Any] | None  # every setting, as the records hold them; None if the row runs nothing
    identities: list[str]  # of its records


class SweptExperiment(Stored):
    kind = "record of an experiment file"

    name: str  # the file's, without .toml
    experiment: Experiment  # with the command line's flags in place of the file's values
    swept_at: AwareDatetime
    directions: list[list[PlannedRow]]
    predictions: list[ScoredRecord]  # the scores of its predictions files

    def path(self, out: Path) -> Path:
        return out / "experiments" / f"{self.name}{SUFFIX}"
