"""A public detector teaches the boxes, and TACT's tracks and clusters teach the embedding."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from common.adaptation.config import SourceTrainingConfig
from common.adaptation.hybrid_memory import HybridMemory
from common.adaptation.identities import IdentityConfig, appearance_vectors, find_identities
from common.adaptation.memory import Memory
from common.adaptation.pseudo_boxes import PseudoBoxes
from common.adaptation.source_training import named
from common.data.batches import Batch
from common.inference.config import PublicDetectorConfig
from common.inference.public_detector import recorded_name
from common.network.config import NetworkConfig
from common.runtime.errors import UserError
from common.runtime.streams import Streams
from common.settings import setting
from common.training.method import Epoch, Method, PseudoAnnotations
from common.training.recipes import Recipe, Transfer


@dataclass(frozen=True)
class LabelFreeConfig(IdentityConfig, PublicDetectorConfig, SourceTrainingConfig):
    confidence: float = setting(
        0.9,
        "the score from which the public detector's box is taught; the loss skips weaker ones",
        gt=0,
        le=1,
    )


class LabelFree(Method[LabelFreeConfig]):
    """The boxes are found once. Before each epoch they are embedded and given identities again."""

    Config = LabelFreeConfig
    title = "Label-free"
    reference = "is taught by a detector that has learnt from COCO's labels"
    needs = "target images alone"

    def __init__(self, config: LabelFreeConfig, network: NetworkConfig, streams: Streams) -> None:
        super().__init__(config, network, streams)
        self.pseudo_boxes, self.doubtful_boxes = PseudoBoxes(), PseudoBoxes()
        self.target_memory, self.proxies = Memory(), Memory()
        self.memory = HybridMemory(Memory(), self.target_memory, config.temperature, floor=0, proxies=self.proxies)
        self.uses_frame_order = config.frame_order

    @classmethod
    def recipe(cls, recipe: Recipe, transfer: Transfer) -> dict[str, Any]:
        # It takes as many steps as any method, in fewer epochs, since each epoch starts with a pass over all frames.
        return {"epochs": 3, "steps_per_epoch": 400, "warmup_epochs": 0.125} if recipe == "medium" else {}

    @classmethod
    def recorded_settings(cls, config: LabelFreeConfig) -> dict[str, Any]:
        return asdict(config) | {"detector": recorded_name(config.detector)}

    @classmethod
    def first_labelled_epoch(cls, config: LabelFreeConfig) -> int:
        return 0

    def prepare_epoch(self, epoch: Epoch) -> PseudoAnnotations:
        config, boxes = self.config, self.pseudo_boxes
        if epoch.index == 0:
            self.detector.start_target_branch()
            self._find_people(epoch)
        scenes = boxes.scenes(epoch.target)
        embeddings = torch.from_numpy(np.concatenate(epoch.inference.embed(scenes, "target"))).to(boxes.boxes)
        colour_vote = config.colour_vote if epoch.index else 1.0  # At first the embedding knows nothing.
        appearances = appearance_vectors(embeddings, epoch.inference.colour_histograms(scenes), colour_vote)
        clusters = find_identities(boxes, appearances, epoch.target, config)
        counts = self.memory.rebuild(embeddings, clusters, negatives=embeddings[:0])
        return PseudoAnnotations(
            boxes.images,
            boxes.boxes,
            labels=torch.arange(len(boxes)),
            counts={"boxes": len(boxes), "clusters": counts["clusters"], "singletons": counts["singletons"]},
            clusters=self.target_memory.classes,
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

    def forward(self, source: Batch | None, target: Batch | None, streams: Streams) -> dict[str, Tensor]:
        assert target is not None and target.truth is not None
        detector = self.detector
        features = detector.features(target)
        outputs = detector.supervise(features, detector.rpn.propose(features), target.truth, "target", streams)
        self.after_step(lambda: self.memory.update_target(outputs.embeddings, outputs.labels))
        return named("target", outputs.losses | {"reid": self.memory.target_loss(outputs.embeddings, outputs.labels)})
