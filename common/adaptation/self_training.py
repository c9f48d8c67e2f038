"""Alignment of the domains from the first epoch, and later training on the target's pseudo-boxes."""

from abc import abstractmethod
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from common.adaptation.alignment import Alignment
from common.adaptation.config import SelfTrainingConfig, self_training_settings
from common.adaptation.pseudo_boxes import PseudoBoxes
from common.adaptation.source_training import SourceTraining, named
from common.data.batches import Batch
from common.inference.predictor import People
from common.network.config import NetworkConfig
from common.network.detector import HeadOutputs
from common.network.norm import statistics_kept
from common.network.pooling import FeatureMap
from common.runtime.progress import log
from common.runtime.streams import Streams
from common.settings import early_settings
from common.training.method import Epoch, Pretraining, PseudoAnnotations
from common.training.recipes import Recipe, Transfer
from common.training.teacher import Teacher


class SelfTraining[ConfigT: SelfTrainingConfig](SourceTraining[ConfigT]):
    """The scheme that all the published methods follow. It adds `alignment` and `pseudo_boxes` to source training.

    A subclass says how the pseudo-boxes get identities (`assign_labels`), what the re-ID loss on them is
    (`target_reid`), and which features they bring into the next labelling (`box_features`).
    """

    Config = SelfTrainingConfig
    needs = "target images"

    def __init__(self, config: ConfigT, network: NetworkConfig, streams: Streams) -> None:
        super().__init__(config, network, streams)
        self.alignment = Alignment(self.detector, config, streams.child("alignment"))
        self.pseudo_boxes = PseudoBoxes()
        if config.mean_teacher:
            self.teacher = Teacher(self.detector)

    @classmethod
    def recipe(cls, recipe: Recipe, transfer: Transfer) -> dict[str, Any]:
        return self_training_settings(recipe, transfer)

    @classmethod
    def first_labelled_epoch(cls, config: ConfigT) -> int | None:
        return config.start_epoch

    @classmethod
    def pretraining(cls, config: ConfigT, epochs: int) -> Pretraining | None:
        description = {"class": f"{cls.__module__}:{cls.__qualname__}", **early_settings(config)}
        return Pretraining(config.start_epoch, description) if 0 < config.start_epoch < epochs else None

    # Before each epoch

    def prepare_epoch(self, epoch: Epoch) -> PseudoAnnotations | None:
        config, pseudo_boxes = self.config, self.pseudo_boxes
        if epoch.index == 0 and config.start_epoch >= epoch.count:
            log.warning("This run ends before --start-epoch %d, so it uses no pseudo-labels.", config.start_epoch)
        super().prepare_epoch(epoch)
        if epoch.index < config.start_epoch:
            return None
        if epoch.index == config.start_epoch:
            for detector in self.all_detectors():
                detector.start_target_branch()

        detections = self.detect_target(epoch)
        old_features = self.box_features() if config.box_memory else None
        features = F.normalize(pseudo_boxes.update(detections, config.confidence, old_features))
        counts = self.assign_labels(features, detections, epoch)
        return PseudoAnnotations(
            pseudo_boxes.images,
            pseudo_boxes.boxes,
            labels=torch.arange(len(pseudo_boxes)),
            counts={"boxes": len(pseudo_boxes), **counts},
            clusters=self.box_clusters(),
            forced=sum(int((people.scores[:1] < config.confidence).sum()) for people in detections),
            doubtful=self._doubtful_boxes(detections),
        )

    def detect_target(self, epoch: Epoch) -> list[People]:
        """Return each target image's detections, best first, down to the lowest score that labelling looks at."""
        config = self.config
        lowest_score = min(config.lowest_score, config.doubtful_score) - 1e-6
        return epoch.inference.detect(epoch.target, lowest_score, "labelling the target")

    def _doubtful_boxes(self, detections: list[People]) -> tuple[Tensor, Tensor] | None:
        lowest, highest = self.config.doubtful_score, self.config.confidence
        if lowest >= highest:
            return None
        doubtful = PseudoBoxes()
        doubtful.store([people.boxes[(people.scores >= lowest) & (people.scores < highest)] for people in detections])
        return doubtful.images, doubtful.boxes

    @abstractmethod
    def box_features(self) -> Tensor:
        """Return the (N, D) features that the N pseudo-boxes of the last epoch bring into the next labelling."""

    @abstractmethod
    def assign_labels(self, features: Tensor, detections: list[People], epoch: Epoch) -> dict[str, int]:
        """Give the new pseudo-boxes identities, rebuild the target's memories, and return counts for the log.

        `features` (N, D) has a unit vector for each box in `self.pseudo_boxes`. `detections` has all that was
        detected in each target image, best first, down to the score `config.lowest_score`.
        """

    def box_clusters(self) -> Tensor | None:
        """Return the (N,) identity that each pseudo-box was just given, for the diagnostics, or None."""
        return None

    # In each step

    def forward(self, source: Batch | None, target: Batch | None, streams: Streams) -> dict[str, Tensor]:
        detector = self.detector
        losses: dict[str, Tensor] = {}
        source_outputs = target_outputs = None
        if source is not None:
            draws = streams.child("source")
            with self._target_statistics_kept(target):
                features = detector.features(source)
                proposals = detector.rpn.propose(features)
                source_outputs = self.supervise_source(source, features, proposals, draws)
                losses |= named("source", source_outputs.losses)
                losses |= named("source", self.alignment(detector, features, proposals, "source", draws))
        if target is not None and target.truth is None and not self.config.aligns:
            with torch.no_grad():
                detector.features(target)  # It has no loss yet, and only moves BN's statistics.
        elif target is not None:
            draws = streams.child("target")
            features = detector.features(target)
            proposals = detector.rpn.propose(features)
            if target.truth is not None:
                target_outputs = detector.supervise(features, proposals, target.truth, "target", draws)
                losses |= self.target_losses(target, features, target_outputs)
            if source is not None:  # With one domain there is nothing to align.
                losses |= named("target", self.alignment(detector, features, proposals, "target", draws))
        if source_outputs is not None and target_outputs is not None:
            losses |= self.joint_losses(source_outputs, target_outputs)
        return losses

    def _target_statistics_kept(self, target: Batch | None) -> AbstractContextManager[None]:
        """With --target-statistics, keep the source from moving the BN statistics that `target` will move."""
        if target is None or not self.config.target_statistics:
            return nullcontext()
        return statistics_kept(self.detector.backbone if target.truth is None else self.detector)

    def target_losses(self, batch: Batch, features: FeatureMap, outputs: HeadOutputs) -> dict[str, Tensor]:
        """Return the weighted losses on a target batch that has pseudo-boxes, by name.

        `features.values` (B, C, H, W) is the detector's map of the batch, and `outputs` is as in `target_reid`.
        """
        losses = outputs.losses
        if not self.config.target_box_losses:
            losses = {name: loss for name, loss in losses.items() if not name.endswith("_box")}
        detection = named("target", losses, self.config.target_detection_weight)
        return detection | named("target", self.target_reid(outputs), self.config.target_reid_weight)

    @abstractmethod
    def target_reid(self, outputs: HeadOutputs) -> dict[str, Tensor]:
        """Return the target's re-ID losses by name. `--target-reid-weight` is applied to them afterwards.

        `outputs.embeddings` (R, D) has a unit vector for each RoI. `outputs.labels` (R,) has the number of the
        pseudo-box that the RoI lies on, which is negative for the background.
        """

    def joint_losses(self, source: HeadOutputs, target: HeadOutputs) -> dict[str, Tensor]:
        """Return the weighted losses that need the RoIs of both domains, by name."""
        return {}
