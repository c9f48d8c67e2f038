"""Planning jobs: every fault in the settings or the data is found here, before any training."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from benchmarks.runs.code.version import code_of
from benchmarks.runs.fingerprints import fingerprint, frame_parts, ignored_fingerprint, protocol_parts, scene_parts
from benchmarks.runs.initial_weights import InitialWeights
from benchmarks.runs.job import Job
from benchmarks.runs.leaks import image_hash, images_among, refuse_scored_images
from benchmarks.runs.loggers import find_logger
from benchmarks.runs.records import Data
from benchmarks.runs.scoring import Scoring
from benchmarks.runs.setup import Setup, named_method, resolve
from common.data.accounting import announce
from common.data.dataset import Dataset
from common.data.images import check_boxes, check_images
from common.data.scenes import Frame, Protocol, Scene, renumber
from common.data.validation import VALIDATION
from common.network.classifiers import check_backbone
from common.runtime import distributed
from common.runtime.errors import UserError
from common.runtime.progress import log
from common.runtime.streams import Streams
from common.training.method import Method
from common.training.recipes import Recipe, Transfer
from common.training.untrained import UntrainedMethod


@dataclass(frozen=True)
class _Inputs:
    labelled: list[Scene]
    target_frames: list[Frame]
    protocol: Protocol | None
    data: Data
    target_pool: str


class Planner:
    """Plans jobs in one direction. The data is read and checked once, however many jobs there are."""

    def __init__(self, source: Dataset | None, target: Dataset) -> None:
        self.source, self.target = source, target
        self._protocol = cache(target.protocol)
        self._inputs = cache(self._read_inputs)
        self._announce = cache(self._announce_data)
        self._code = cache(code_of)
        self._initial_weights = cache(InitialWeights.open)

    @cached_property
    def scenes(self) -> list[Scene]:
        """The source's training split."""
        if self.source is None:
            raise UserError("this method needs labelled data: give both --source and --target")
        if not (scenes := self.source.train_scenes()):
            raise UserError(f"{self.source.location}: its training split has no images")
        return scenes

    @cached_property
    def frames(self) -> list[Frame]:
        """The target's training split."""
        if not (frames := self.target.train_frames()):
            raise UserError(f"{self.target.location}: its training split has no images")
        return frames

    @property
    def transfer(self) -> Transfer:
        return Transfer(len(self.scenes), len(self.frames))

    def setup(self, method: str | type[Method], recipe: Recipe, overrides: Mapping[str, Any]) -> Setup:
        """Resolve the settings. This reads annotations, but no image."""
        trains = not issubclass(named_method(method)[1], UntrainedMethod)
        return resolve(method, recipe, self.transfer if trains else Transfer(1, 1), overrides)

    def plan(
        self, method: str | type[Method], recipe: Recipe, seed: int, overrides: Mapping[str, Any], scoring: Scoring
    ) -> Job:
        setup = self.setup(method, recipe, overrides)
        for name in setup.execution.logger:
            find_logger(name)
        if not setup.trains:
            return self._plan_untrained(setup, scoring)
        training, needs, ranks = setup.training, setup.method.needs, distributed.world_size()
        if training.batch_size % ranks:
            raise UserError(f"--batch-size {training.batch_size} cannot be shared by {ranks} processes")
        check_backbone(setup.network.backbone, setup.network.weights, setup.network.roi_size)
        settings = setup.recorded_settings()
        draw = seed if training.target_fraction < 1 else 0
        inputs = self._inputs(scoring, training.target_fraction, draw, needs == "target labels")
        one_pass = max(min(len(self.scenes), len(self.frames)) // training.batch_size, 1)
        job = Job(
            setup=setup,
            seed=seed,
            source=self.source,
            target=self.target,
            labelled=inputs.labelled,
            unlabelled=inputs.target_frames if needs == "target images" else [],
            protocol=inputs.protocol,
            scoring=scoring,
            steps_per_epoch=training.steps_per_epoch or one_pass,
            data=inputs.data,
            settings=settings,
            code=self._code(setup.method),
            target_pool=inputs.target_pool,
            reference=getattr(setup.method, "reference", None),
        )
        labelled_images = {image_hash(scene.frame) for scene in inputs.labelled}
        known = set(images_among(inputs.target_frames, labelled_images))
        if known and needs != "target labels":
            job = replace(job, reference=f"its source has the labels of {len(known):,} of the target's training images")
        if training.init is not None:
            init = self._initial_weights(training.init)
            init.refuse_leaks(self.target, [f for f in inputs.target_frames if f not in known], inputs.protocol)
            init.detector_state(setup, seed)  # weights that do not fit are refused now
            job = replace(job, init=init, settings=settings | {"init": init.label})
            labelled_images |= init.labelled_images
        if setup.execution.eval_every:
            job = replace(job, validation=self._validation(setup, labelled_images))
        return job

    def _plan_untrained(self, setup: Setup, scoring: Scoring) -> Job:
        """There is one such run for a target, whatever the source, the seed and the recipe."""
        if not self.target.scorable and scoring.protocol != VALIDATION:
            raise UserError(
                f"{self.target.location}: it has no labelled test split, and {setup.name} trains nothing, so there "
                "is nothing to run. benchmarks.search can search it as it is."
            )
        protocol = self._protocol(scoring.protocol)
        announce("target", self.target, None, protocol)  # type: ignore[arg-type]
        check_images(protocol.frames)
        check_boxes([*protocol.scenes, *protocol.queries])
        data = Data(
            source=None,
            target_images=fingerprint([]),
            target_labels=None,
            test=fingerprint(protocol_parts(protocol)),
            source_image_count=0,
            target_image_count=0,
            synthetic=self.target.synthetic,
            ignored=ignored_fingerprint(protocol),
        )
        settings, code = setup.recorded_settings(), self._code(setup.method)
        job = Job(setup, 0, None, self.target, [], [], protocol, scoring, 0, data, settings, code)
        return replace(job, reference=getattr(setup.method, "reference", None))

    def _validation(self, setup: Setup, labelled_images: set[str]) -> Protocol | None:
        """Return the split for --eval-every, unless the run learns from its labels and so could only look too good."""
        if not self.target.labelled:
            raise UserError(f"{self.target.location}: --eval-every needs labels on the target's training images")
        validation = self._protocol(VALIDATION)
        check_images(validation.frames)
        check_boxes([*validation.scenes, *validation.queries])
        if images_among(validation.frames, labelled_images):
            log.warning(
                "%s gets no validation curve, because it trains on the labels of the validation images. "
                "--protocol validation keeps them out of the target's training split.",
                setup.title,
            )
            return None
        return validation

    def _announce_data(self, scoring: Scoring) -> Protocol | None:
        assert self.source is not None
        protocol = self._protocol(scoring.protocol) if self.target.scorable or scoring != Scoring() else None
        announce("source", self.source, self.scenes)
        announce("target", self.target, self.frames, protocol)
        return protocol

    def _read_inputs(self, scoring: Scoring, fraction: float, seed: int, oracle: bool) -> _Inputs:
        source, target, scenes, protocol = self.source, self.target, self.scenes, self._announce(scoring)
        assert source is not None
        held_out = set(protocol.frames) if protocol and protocol.name == VALIDATION else set()
        usable = np.flatnonzero([frame not in held_out for frame in self.frames])
        count = max(round(fraction * len(usable)), 1)
        used = np.sort(Streams(seed, "target fraction").numpy().permutation(usable)[:count])
        pool, frames = [self.frames[index] for index in usable], [self.frames[index] for index in used]
        labelled = scenes
        if oracle:
            target_scenes = target.train_scenes()
            labelled = [target_scenes[index] for index in used]
            announce("labelled target", target, target_scenes)
            if not any((scene.identities >= 0).any() for scene in labelled):
                raise UserError(f"{target.location}: no person in its training split has an identity")

        check_images([*(scene.frame for scene in scenes), *pool, *(protocol.frames if protocol else [])])
        check_boxes([*labelled, *protocol.scenes, *protocol.queries] if protocol else labelled)
        if protocol:
            refuse_scored_images((scene.frame for scene in labelled), protocol)
        data = Data(
            source=fingerprint(scene_parts(scenes)),
            target_images=fingerprint(frame_parts(frames)),
            target_labels=fingerprint(scene_parts(labelled)) if oracle else None,
            test=fingerprint(protocol_parts(protocol)) if protocol else None,
            source_image_count=len(scenes),
            target_image_count=len(frames),
            synthetic=source.synthetic or target.synthetic,
            ignored=ignored_fingerprint(protocol) if protocol else None,
        )
        return _Inputs(renumber(labelled), frames, protocol, data, fingerprint(frame_parts(pool)))


def plan_job(
    method: str | type[Method],
    source: Dataset | None,
    target: Dataset,
    recipe: Recipe,
    seed: int = 0,
    overrides: Mapping[str, Any] | None = None,
    scoring: Scoring | None = None,
) -> Job:
    return Planner(source, target).plan(method, recipe, seed, overrides or {}, scoring or Scoring())
