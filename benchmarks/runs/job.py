"""A job is a run that is planned and checked. Its settings, data and code give it an identity and a folder name."""

import json
import re
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.runs.fingerprints import fingerprint
from benchmarks.runs.initial_weights import InitialWeights
from benchmarks.runs.records import Code, Data
from benchmarks.runs.scoring import Scoring
from benchmarks.runs.setup import Setup
from common.data import builtin
from common.data.dataset import Dataset
from common.data.images import image_info
from common.data.pooling import Pool
from common.data.scenes import Frame, Protocol, Scene
from common.data.views import resized
from common.runtime import distributed
from common.settings import field_names

MAX_NAME_BYTES = 100  # file systems allow 255 for a folder, which holds two names


@dataclass(frozen=True)
class Job:
    setup: Setup
    seed: int
    source: Dataset | None  # None for a method that takes none
    target: Dataset
    labelled: list[Scene]  # the source's training scenes, or for the oracle the target's
    unlabelled: list[Frame]  # the target's training images, if the method uses them
    protocol: Protocol | None  # None if the target has nothing to score on
    scoring: Scoring
    steps_per_epoch: int
    data: Data
    settings: dict[str, Any]  # those that decide the result
    code: Code
    labelled_images: frozenset[str]  # hashes of all images whose labels the model learns from, also through --init
    target_pool: str | None = None  # a fingerprint of the images from which --target-fraction draws
    init: InitialWeights | None = None
    validation: Protocol | None = None  # what --eval-every scores on
    reference: str | None = None  # why the run lies outside the papers' setting

    @property
    def identity(self) -> str:
        """A hash of all that decides the result. The names and places of the datasets are not part of it."""
        return _hash([self.identity_without_code(self.settings), self.data.ignored, self.code.shared, self.code.method])

    def identity_without_code(self, settings: dict[str, Any]) -> str:
        """Return the identity that format 1 gave to this job, had it these settings."""
        parts = [self.setup.name, self.seed, settings, self.data.model_dump(exclude={"ignored"}), self.scoring_options]
        return _hash([*parts, distributed.world_size()])

    @property
    def scoring_options(self) -> tuple[str | None, bool, bool]:
        return (self.protocol.name if self.protocol else None, self.scoring.true_boxes, self.scoring.cbgm)

    @property
    def steps(self) -> int:
        return self.setup.training.epochs * self.steps_per_epoch

    @property
    def pretraining(self) -> tuple[int, str] | None:
        """The number of first steps that it can share with other jobs, and a hash that is equal for those jobs."""
        setup, data = self.setup, self.data
        if (shared := setup.method.pretraining(setup.config, setup.training.epochs)) is None:
            return None
        others = {name: value for name, value in self.settings.items() if name not in field_names(setup.config)}
        parts = [vars(shared), self.seed, others, self.steps_per_epoch, distributed.world_size(), self.code]
        if shared.sees_target or self.validation:
            parts += [data.source, data.target_images, data.target_labels]
        else:
            parts += [data.target_labels or data.source]
        if self.validation:  # The curve so far is part of what is shared.
            parts += [setup.execution.eval_every, self.scoring]
        return shared.epochs * self.steps_per_epoch, _hash(parts)

    @property
    def usual_size(self) -> tuple[int, int]:
        """The commonest height and width of a resized test image or, failing those, training image."""
        frames = self.protocol.frames if self.protocol else self.unlabelled or [s.frame for s in self.labelled]
        return statistics.mode(resized(size.height, size.width, self.setup.network) for size in map(image_info, frames))

    @property
    def sources(self) -> list[Dataset]:
        if isinstance(self.source, Pool):
            return self.source.members
        return [self.source] if self.source else []

    @property
    def dataset_names(self) -> list[str]:
        """The source's name, if there is a source, and the target's."""
        return [dataset.name for dataset in (self.source, self.target) if dataset]

    @property
    def source_place(self) -> str | None:
        return "+".join(map(place_of, self.sources)) or None

    @property
    def target_place(self) -> str:
        return place_of(self.target)

    @property
    def folder_prefix(self) -> str:
        """How the folder of each run of this method and seed begins."""
        return f"{_file_name(self.setup.name)}-seed{self.seed}-"

    def folder(self, out: Path) -> Path:
        """Return the folder that a new run gets. `folders.locate` also finds a run that began under other names."""
        direction = "-to-".join(map(_file_name, self.dataset_names))
        return out / direction / f"{self.folder_prefix}{self.identity[:10]}"


def _hash(parts: list[Any]) -> str:
    return fingerprint([json.dumps(parts, sort_keys=True, default=repr).encode()])


def _file_name(name: str) -> str:
    """Return a name that every file system takes. One that is too long is cut, and ends in a hash of the whole."""
    encoded = re.sub(r"[^\w.+-]|^\.", "_", name).encode()
    if len(encoded) <= MAX_NAME_BYTES:
        return encoded.decode()
    return f"{encoded[: MAX_NAME_BYTES - 7].decode(errors='ignore')}-{_hash([name])[:6]}"


def place_of(dataset: Dataset) -> str:
    """Return a text that tells apart datasets of one name, without putting the user's whole path into a record."""
    path = dataset.location
    if dataset.name in builtin.PAIR and dataset.synthetic:
        return dataset.name
    return f"{path.parent.name}/{path.name}@{_hash([str(path)])[:8]}"
