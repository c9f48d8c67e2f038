"""A public detector teaches the boxes, and TACT's tracks and clusters teach the embedding."""

from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor

from common.adaptation.config import SourceTrainingConfig
from common.adaptation.identities import IdentityConfig, centred, find_identities
from common.adaptation.memory import Memory, memory_loss
from common.adaptation.pseudo_boxes import PseudoBoxes
from common.adaptation.source_training import named
from common.adaptation.state import Resizable
from common.clustering.clusterers import singletons_apart
from common.data.batches import Batch
from common.inference.config import LOWEST_SCORE, PublicDetectorConfig
from common.inference.public_detector import recorded_name
from common.network.config import NetworkConfig
from common.network.detector import Detector
from common.network.whitening import Whitening
from common.runtime.errors import UserError
from common.runtime.streams import Streams
from common.settings import setting
from common.training.method import Epoch, Method, PseudoAnnotations
from common.training.recipes import Recipe, Transfer
from methods.label_free.finishing import best_scoring, fit_whitening, match_count

# How it differs from `medium`. The light backbone indexes faster than the teacher, and affords more steps.
# It trains on the footage that it will search, so single crops and scales near 1 suit it.
ON_A_CPU: dict[str, Any] = {
    "backbone": "mobilenet",
    "steps_per_epoch": 500,
    "crop_size": (288, 352),
    "mosaic_share": 0.5,
    "scale_range": (0.35, 1.25),
    "colour_share": 0.65,
    "score_bias": 0.0,  # It sets its scores by the public detector's count.
}


@dataclass(frozen=True)
class LabelFreeConfig(IdentityConfig, PublicDetectorConfig, SourceTrainingConfig):
    confidence: float = setting(
        0.9,
        "the score from which the public detector's box is taught; the loss skips weaker ones",
        gt=0,
        le=1,
    )


class LabelFree(Method[LabelFreeConfig], Resizable):
    """The boxes and their identities are found once. `finishing` has what follows the last step."""

    Config = LabelFreeConfig
    title = "Label-free"
    reference = "is taught by a detector that has learnt from COCO's labels"
    needs = "target images alone"
    identities: Tensor  # (N,) each pseudo-box's identity, numbered from 0 without gaps

    def __init__(self, config: LabelFreeConfig, network: NetworkConfig, streams: Streams) -> None:
        super().__init__(config, network, streams)
        self.pseudo_boxes, self.doubtful_boxes = PseudoBoxes(), PseudoBoxes()
        self.register_buffer("identities", torch.zeros(0, dtype=torch.int64))
        self.proxies = Memory()  # a vector for each identity
        self.uses_frame_order = config.frame_order

    @classmethod
    def recipe(cls, recipe: Recipe, transfer: Transfer) -> dict[str, Any]:
        return dict(ON_A_CPU) if recipe == "medium" else {}

    @classmethod
    def recorded_settings(cls, config: LabelFreeConfig) -> dict[str, Any]:
        return asdict(config) | {"detector": recorded_name(config.detector)}

    @classmethod
    def first_labelled_epoch(cls, config: LabelFreeConfig) -> int:
        return 0

    @classmethod
    def build_detector(cls, config: LabelFreeConfig, network: NetworkConfig, streams: Streams) -> Detector:
        detector = Detector(network, streams)
        detector.whitening = Whitening(detector.search_size)
        return detector

    def prepare_epoch(self, epoch: Epoch) -> PseudoAnnotations:
        if epoch.index == 0:
            self.detector.start_target_branch()
            self._find_people(epoch)
            self._find_identities(epoch)
        boxes, sizes = self.pseudo_boxes, self.identities.bincount()
        return PseudoAnnotations(
            boxes.images,
            boxes.boxes,
            labels=self.identities,
            counts={"boxes": len(boxes), "clusters": int((sizes > 1).sum()), "singletons": int((sizes == 1).sum())},
            clusters=self.identities,
            doubtful=(self.doubtful_boxes.images, self.doubtful_boxes.boxes),
        )

    def _find_people(self, epoch: Epoch) -> None:
        confidence = self.config.confidence
        detections = epoch.inference.detect_publicly(epoch.target, self.config)
        self.pseudo_boxes.store([found.boxes[found.scores >= confidence] for found in detections])
        self.doubtful_boxes.store([found.boxes[found.scores < confidence] for found in detections])
        if not len(self.pseudo_boxes):
            raise UserError(
                f"{self.config.detector} is sure of no person in the target's {len(epoch.target):,} frames, so there "
                "is nothing to learn from. For small people raise --detector-short-side, or lower --confidence."
            )

    def _find_identities(self, epoch: Epoch) -> None:
        """The embedding knows nothing yet, so colours alone say who looks alike."""
        boxes = self.pseudo_boxes
        histograms = centred(epoch.inference.colour_histograms(boxes.scenes(epoch.target)).to(boxes.boxes))
        classes = singletons_apart(find_identities(boxes, histograms, epoch.target, self.config))
        self.identities = torch.from_numpy(classes).to(self.identities)
        # A proxy takes its place when its identity is first seen.
        self.proxies.reset(torch.zeros(classes.max() + 1, self.detector.embedding_size))

    def forward(self, source: Batch | None, target: Batch | None, streams: Streams) -> dict[str, Tensor]:
        assert target is not None and target.truth is not None
        detector = self.detector
        features = detector.features(target)
        outputs = detector.supervise(features, detector.rpn.propose(features), target.truth, "target", streams)
        reid = memory_loss(outputs.embeddings, self.proxies.rows, outputs.labels, self.config.temperature, floor=0)
        self.after_step(lambda: self.proxies.update(outputs.embeddings, outputs.labels))
        return named("target", outputs.losses | {"reid": reid})

    def finish(self, epoch: Epoch) -> None:
        """Run the trained detector over the footage, and fit its scores and its whitening to what it finds."""
        detections = epoch.inference.detect(epoch.target, LOWEST_SCORE)
        match_count(self.detector, detections, len(self.pseudo_boxes) + len(self.doubtful_boxes))
        fit_whitening(self.detector, best_scoring(detections, len(self.pseudo_boxes)), epoch, self.config)
