"""What a run's folder says about its job from the first step on, so that a stopped run can be recognised."""

from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from benchmarks.runs.job import Job
from benchmarks.runs.leaks import image_hash
from benchmarks.runs.records import Code, Data, Stored
from common.runtime import distributed
from common.runtime.errors import UserError


class _InFolder(Stored):
    """The file only helps to find and explain runs, so a damaged one counts as absent and is written again."""

    @classmethod
    def file(cls, folder: Path) -> Path:
        return folder / f"{cls.kind}.json"

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        with suppress(UserError):
            return cls.load(cls.file(folder))
        return None

    def write(self, folder: Path) -> None:
        self.save(self.file(folder))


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


class ImageList(_InFolder):
    """The hash of each image that a job reads, by its name."""

    kind = "images"

    labelled: dict[str, str]
    unlabelled: dict[str, str]
    test: dict[str, str]

    @classmethod
    def of(cls, job: Job) -> Self:
        splits = {
            "labelled": [scene.frame for scene in job.labelled],
            "unlabelled": job.unlabelled,
            "test": job.protocol.frames if job.protocol else [],
        }
        hashes = {split: {ascii(f.name)[1:-1]: image_hash(f) for f in frames} for split, frames in splits.items()}
        return cls.model_validate(hashes)
