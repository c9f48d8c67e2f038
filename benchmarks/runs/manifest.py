"""The two files, `job.json` and `inputs.json`, that describe a run from its first step on, before it has a record."""

from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from benchmarks.runs.job import Job
from benchmarks.runs.leaks import image_hash
from benchmarks.runs.records import Code, Data, Stored
from common.data import builtin
from common.data.dataset import Dataset
from common.data.scenes import Frame
from common.runtime import distributed
from common.runtime.errors import UserError


class _InFolder(Stored):
    """The file only helps to find and explain runs, so a damaged one counts as absent and is written again."""

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        with suppress(UserError):
            return cls.load(folder / f"{cls.kind}.json")
        return None

    def write(self, folder: Path) -> None:
        self.save(folder / f"{self.kind}.json")


class Manifest(_InFolder):
    """The parts of a job's identity."""

    kind = "job"

    identity: str
    recipe: str
    changes: dict[str, Any]
    settings: dict[str, Any]
    data: Data
    scoring: tuple[str | None, bool, bool]
    world_size: int
    code: Code

    @classmethod
    def of(cls, job: Job) -> Self:
        return cls(
            identity=job.identity,
            recipe=job.setup.recipe,
            changes=job.setup.changes(job.settings),
            settings=job.settings,
            data=job.data,
            scoring=job.scoring_options,
            world_size=distributed.world_size(),
            code=job.code,
        )


class Inputs(_InFolder):
    """Where a job's datasets lie, and the hash of each image that it reads, by the image's name.

    It holds the user's paths, so it stands apart from the record, which is meant to be shared.
    """

    kind = "inputs"

    sources: list[str]
    target: str
    labelled: dict[str, str]
    unlabelled: dict[str, str]
    test: dict[str, str]

    @classmethod
    def of(cls, job: Job) -> Self:
        return cls(
            sources=[_location(source) for source in job.sources],
            target=_location(job.target),
            labelled=_hashes([scene.frame for scene in job.labelled]),
            unlabelled=_hashes(job.unlabelled),
            test=_hashes(job.protocol.frames if job.protocol else []),
        )


def _location(dataset: Dataset) -> str:
    return dataset.name if dataset.synthetic and dataset.name in builtin.PAIR else str(dataset.location)


def _hashes(frames: list[Frame]) -> dict[str, str]:
    """A file's name may hold bytes that are not UTF-8, which a JSON key cannot."""
    return {frame.name.encode(errors="backslashreplace").decode(): image_hash(frame) for frame in frames}
