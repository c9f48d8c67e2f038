"""A run before it starts: its settings, its checked data, and the identity that they give it."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.configuration import Setup, resolve
from benchmarks.fingerprints import fingerprint, frame_parts, protocol_parts, scene_parts
from benchmarks.records import Data
from benchmarks.scoring import Scoring
from common.data.dataset import Dataset
from common.data.images import check_boxes, check_images
from common.data.scenes import Frame, Protocol, Scene, renumber
from common.errors import UserError
from common.streams import Streams
from common.training import distributed
from common.training.recipes import Recipe, Transfer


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

    def folder(self, out: Path) -> Path:
        names = (f"{self.source.name}-to-{self.target.name}", f"{self.setup.name}-seed{self.seed}-{self.identity[:10]}")
        return out.joinpath(*(re.sub(r"[^\w.-]", "_", name) for name in names))


def plan_job(
    method: str,
    source: Dataset,
    target: Dataset,
    recipe: Recipe,
    seed: int = 0,
    overrides: Mapping[str, Any] | None = None,
    scoring: Scoring | None = None,
) -> Job:
    """Everything that can be wrong with the settings or the data is found here."""
    scoring = scoring or Scoring()
    scenes, frames = source.train_scenes(), target.train_frames()
    for dataset, items in ((source, scenes), (target, frames)):
        if not items:
            raise UserError(f"{dataset.root}: its training split has no images")
    setup = resolve(method, recipe, Transfer(len(scenes), len(frames)), overrides or {})
    training, needs = setup.training, setup.method.needs
    if training.batch_size % distributed.world_size():
        raise UserError(f"--batch-size {training.batch_size} cannot be shared by {distributed.world_size()} processes")
    protocol = target.protocol(scoring.protocol) if target.scorable or scoring != Scoring() else None

    count = max(round(training.target_fraction * len(frames)), 1)
    used = np.sort(Streams(seed, "target fraction").numpy().permutation(len(frames))[:count])
    frames = [frames[index] for index in used]
    labelled, owner = scenes, source
    if needs == "target labels":
        every = target.train_scenes()
        labelled, owner = [every[index] for index in used], target
    if not any((scene.identities >= 0).any() for scene in labelled):
        raise UserError(f"{owner.root}: no person in its training split has an identity")

    check_images([*(scene.frame for scene in scenes), *frames, *(protocol.frames if protocol else [])])
    check_boxes([*labelled, *protocol.scenes, *protocol.queries] if protocol else labelled)
    data = Data(
        source=fingerprint(scene_parts(scenes)),
        target_images=fingerprint(frame_parts(frames)),
        target_labels=fingerprint(scene_parts(labelled)) if owner is not source else None,
        test=fingerprint(protocol_parts(protocol)) if protocol else None,
        source_image_count=len(scenes),
        target_image_count=len(frames),
        synthetic=source.synthetic or target.synthetic,
    )
    steps = training.steps_per_epoch or max(min(len(scenes), len(frames)) // training.batch_size, 1)
    settings = setup.recorded_settings()
    unlabelled = frames if needs == "target images" else []
    return Job(setup, seed, source, target, renumber(labelled), unlabelled, protocol, scoring, steps, data, settings)
