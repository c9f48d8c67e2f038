"""The labelled, unlabelled and test images of a job: read, checked and fingerprinted."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from benchmarks.runs.fingerprints import fingerprint, frame_parts, ignored_fingerprint, protocol_parts, scene_parts
from benchmarks.runs.leaks import image_hash, images_among, refuse_scored_images
from benchmarks.runs.records import Data
from benchmarks.runs.scoring import Scoring
from common.data.accounting import announce
from common.data.dataset import Dataset
from common.data.images import check_boxes, check_images
from common.data.scenes import Frame, Protocol, Scene, renumber
from common.data.validation import VALIDATION
from common.runtime.errors import UserError
from common.runtime.streams import Streams


@dataclass(frozen=True)
class Splits:
    labelled: list[Scene]  # the source's training scenes, or for the oracle the target's
    target_frames: list[Frame]  # the share of the target's training images that the job may use
    protocol: Protocol | None  # None if the target has nothing to score on
    data: Data
    target_pool: str  # a fingerprint of the images from which that share was drawn

    @cached_property
    def labelled_images(self) -> frozenset[str]:
        """The hashes of the images in `labelled`."""
        return frozenset(image_hash(scene.frame) for scene in self.labelled)

    @cached_property
    def target_frames_with_labels(self) -> set[Frame]:
        """Those of `target_frames` that are also in `labelled`, byte for byte."""
        return set(images_among(self.target_frames, self.labelled_images))


class SplitReader:
    """Reads a source, if there is one, and a target. It keeps each result, since the jobs of a sweep share them."""

    def __init__(self, source: Dataset | None, target: Dataset) -> None:
        self.source, self.target = source, target
        self.for_training = cache(self._for_training)
        self.protocol = cache(self._checked_protocol)
        self._announce = cache(self._announce_datasets)

    @cached_property
    def source_scenes(self) -> list[Scene]:
        if self.source is None:
            return []
        if not (scenes := self.source.train_scenes()):
            raise UserError(f"{self.source.location}: its training split has no images")
        return scenes

    @cached_property
    def target_frames(self) -> list[Frame]:
        if not (frames := self.target.train_frames()):
            raise UserError(f"{self.target.location}: its training split has no images")
        return frames

    def for_scoring(self, scoring: Scoring) -> Splits:
        """Return the splits of a job that trains nothing, which are the test images alone."""
        protocol = self.protocol(scoring.protocol)
        announce("target", self.target, None, protocol)
        return Splits([], [], protocol, self._fingerprints([], None, protocol), fingerprint([]))

    def _for_training(self, scoring: Scoring, fraction: float, seed: int, oracle: bool) -> Splits:
        """Return the splits of a job that uses a `fraction` of the target's training images, drawn by `seed`."""
        protocol = self._announce(scoring)
        held_out = set(protocol.frames) if protocol and protocol.name == VALIDATION else set()
        usable = np.flatnonzero([frame not in held_out for frame in self.target_frames])
        count = max(round(fraction * len(usable)), 1)
        drawn = np.sort(Streams(seed, "target fraction").numpy().permutation(usable)[:count])
        pool, frames = ([self.target_frames[index] for index in indices] for indices in (usable, drawn))
        labelled = self._target_scenes(drawn) if oracle else self.source_scenes

        check_images([*(scene.frame for scene in self.source_scenes), *pool])
        check_boxes(labelled)
        if protocol:
            refuse_scored_images((scene.frame for scene in labelled), protocol)
        data = self._fingerprints(frames, labelled if oracle else None, protocol)
        return Splits(renumber(labelled), frames, protocol, data, fingerprint(frame_parts(pool)))

    def _checked_protocol(self, name: str | None) -> Protocol:
        protocol = self.target.protocol(name)
        check_images(protocol.frames)
        check_boxes([*protocol.scenes, *protocol.queries])
        return protocol

    def _announce_datasets(self, scoring: Scoring) -> Protocol | None:
        """Log what was read, and return the protocol. A target needs none unless the user has said how to score it."""
        protocol = self.protocol(scoring.protocol) if self.target.scorable or scoring != Scoring() else None
        if self.source:
            announce("source", self.source, self.source_scenes)
        announce("target", self.target, self.target_frames, protocol)
        return protocol

    def _target_scenes(self, indices: np.ndarray) -> list[Scene]:
        """Return these of the target's training images with their labels, which only the oracle may learn from."""
        all_scenes = self.target.train_scenes()
        announce("labelled target", self.target, all_scenes)
        scenes = [all_scenes[index] for index in indices]
        if not any((scene.identities >= 0).any() for scene in scenes):
            raise UserError(f"{self.target.location}: no person in its training split has an identity")
        return scenes

    def _fingerprints(self, frames: list[Frame], target_scenes: list[Scene] | None, protocol: Protocol | None) -> Data:
        return Data(
            source=fingerprint(scene_parts(self.source_scenes)) if self.source else None,
            target_images=fingerprint(frame_parts(frames)),
            target_labels=fingerprint(scene_parts(target_scenes)) if target_scenes else None,
            test=fingerprint(protocol_parts(protocol)) if protocol else None,
            source_image_count=len(self.source_scenes),
            target_image_count=len(frames),
            synthetic=any(dataset.synthetic for dataset in (self.source, self.target) if dataset),
            ignored=ignored_fingerprint(protocol) if protocol else None,
        )
