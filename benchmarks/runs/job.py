"""A run before it starts: its settings, its checked data, and the identity that they give it."""

import json
import re
import statistics
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.runs.fingerprints import fingerprint, frame_parts, protocol_parts, scene_parts
from benchmarks.runs.records import Data
from benchmarks.runs.scoring import Scoring
from benchmarks.runs.setup import Setup, resolve
from common.data.batches import resized
from common.data.dataset import Dataset
from common.data.images import check_boxes, check_images, image_info
from common.data.scenes import Frame, Protocol, Scene, renumber
from common.data.validation import VALIDATION
from common.runtime import distributed
from common.runtime.errors import UserError
from common.runtime.streams import Streams
from common.settings import field_names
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


class Planner:
    """Plans jobs in one direction. The data is read and checked once, however many there are."""

    def __init__(self, source: Dataset, target: Dataset) -> None:
        self.source, self.target = source, target
        self.scenes, self.frames = source.train_scenes(), target.train_frames()
        for dataset, items in ((source, self.scenes), (target, self.frames)):
            if not items:
                raise UserError(f"{dataset.root}: its training split has no images")
        self.transfer = Transfer(len(self.scenes), len(self.frames))
        self._protocol = cache(target.protocol)
        self._inputs = cache(self._read_inputs)

    def plan(self, method: str, recipe: Recipe, seed: int, overrides: Mapping[str, Any], scoring: Scoring) -> Job:
        """Everything that can be wrong with the settings or the data is found here."""
        setup = resolve(method, recipe, self.transfer, overrides)
        training, needs, ranks = setup.training, setup.method.needs, distributed.world_size()
        if training.batch_size % ranks:
            raise UserError(f"--batch-size {training.batch_size} cannot be shared by {ranks} processes")
        draw = seed if training.target_fraction < 1 else 0
        labelled, frames, protocol, data = self._inputs(
            scoring, training.target_fraction, draw, needs == "target labels"
        )
        steps = training.steps_per_epoch or max(min(len(self.scenes), len(frames)) // training.batch_size, 1)
        unlabelled, settings = frames if needs == "target images" else [], setup.recorded_settings()
        return Job(
            setup, seed, self.source, self.target, labelled, unlabelled, protocol, scoring, steps, data, settings
        )

    def _read_inputs(
        self, scoring: Scoring, fraction: float, seed: int, oracle: bool
    ) -> tuple[list[Scene], list[Frame], Protocol | None, Data]:
        source, target, scenes = self.source, self.target, self.scenes
        protocol = self._protocol(scoring.protocol) if target.scorable or scoring != Scoring() else None
        held_out = set(protocol.frames) if protocol and protocol.name == VALIDATION else set()
        usable = np.flatnonzero([frame not in held_out for frame in self.frames])
        count = max(round(fraction * len(usable)), 1)
        used = np.sort(Streams(seed, "target fraction").numpy().permutation(usable)[:count])
        frames = [self.frames[index] for index in used]
        labelled, owner = scenes, source
        if oracle:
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
        return renumber(labelled), frames, protocol, data


def plan_job(
    method: str,
    source: Dataset,
    target: Dataset,
    recipe: Recipe,
    seed: int = 0,
    overrides: Mapping[str, Any] | None = None,
    scoring: Scoring | None = None,
) -> Job:
    return Planner(source, target).plan(method, recipe, seed, overrides or {}, scoring or Scoring())
