"""A run before it starts: its settings, its checked data, and the identity that they give it."""

import json
import re
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.runs.fingerprints import fingerprint
from benchmarks.runs.records import Data
from benchmarks.runs.scoring import Scoring
from benchmarks.runs.setup import Setup
from common.data.dataset import Dataset
from common.data.images import image_info
from common.data.scenes import Frame, Protocol, Scene
from common.data.views import resized
from common.runtime import distributed
from common.settings import field_names


@dataclass(frozen=True)
class Job:
    setup: Setup
    seed: int
    source: Dataset
    target: Dataset
    labelled: list[Scene]
    unlabelled: list[Frame]
    protocol: Protocol | None  # None if the target has nothing to score on
    scoring: Scoring
    steps_per_epoch: int
    data: Data
    settings: dict[str, Any]

    @property
    def identity(self) -> str:
        options = [self.protocol and self.protocol.name, self.scoring.true_boxes, self.scoring.cbgm]
        parts = [self.setup.name, self.seed, self.settings, self.data.model_dump(), options, distributed.world_size()]
        return fingerprint([json.dumps(parts, sort_keys=True).encode()])

    @property
    def pretraining(self) -> tuple[int, str] | None:
        """The steps that it can share with other jobs, and a hash that is equal for those."""
        setup, data = self.setup, self.data
        if (shared := setup.method.pretraining(setup.config, setup.training.epochs)) is None:
            return None
        others = {name: value for name, value in self.settings.items() if name not in field_names(setup.config)}
        parts = [vars(shared), self.seed, others, self.steps_per_epoch, distributed.world_size()]
        parts += [data.source, data.target_images, data.target_labels]
        return shared.epochs * self.steps_per_epoch, fingerprint([json.dumps(parts, default=repr).encode()])

    @property
    def usual_size(self) -> tuple[int, int]:
        """The commonest height and width of a resized test image or, failing those, training image."""
        frames = self.protocol.frames if self.protocol else self.unlabelled or [s.frame for s in self.labelled]
        return statistics.mode(resized(size.height, size.width, self.setup.network) for size in map(image_info, frames))

    def folder(self, out: Path) -> Path:
        names = (f"{self.source.name}-to-{self.target.name}", f"{self.setup.name}-seed{self.seed}-{self.identity[:10]}")
        return out.joinpath(*(re.sub(r"[^\w.-]", "_", name) for name in names))
