"""Where a run's data lies. It is kept in the run's folder, apart from the record, which is meant to be shared."""

from typing import Self

from benchmarks.runs.job import Job
from benchmarks.runs.manifest import _InFolder
from common.data import builtin
from common.data.dataset import Dataset


class Inputs(_InFolder):
    """What `benchmarks.diagnose` needs to open a run's datasets again."""

    kind = "inputs"

    sources: list[str]
    target: str

    @classmethod
    def of(cls, job: Job) -> Self:
        return cls(sources=[_location(source) for source in job.sources], target=_location(job.target))


def _location(dataset: Dataset) -> str:
    return dataset.name if dataset.synthetic and dataset.name in builtin.PAIR else str(dataset.location)
