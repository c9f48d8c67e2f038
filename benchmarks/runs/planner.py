"""Planning jobs: every fault in the settings or the data is found here, before any training."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from benchmarks.runs.fingerprints import fingerprint, frame_parts, protocol_parts, scene_parts
from benchmarks.runs.job import Job
from benchmarks.runs.records import Data
from benchmarks.runs.scoring import Scoring
from benchmarks.runs.setup import resolve
from common.data.dataset import Dataset
from common.data.images import check_boxes, check_images
from common.data.scenes import Frame, Protocol, Scene, renumber
from common.data.validation import VALIDATION
from common.runtime import distributed
from common.runtime.errors import UserError
from common.runtime.streams import Streams
from common.training.recipes import Recipe, Transfer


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
