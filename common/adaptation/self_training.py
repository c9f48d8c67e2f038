"""Alignment from the first epoch, then training on the target's pseudo-boxes."""

from abc import abstractmethod
from typing import Any, TypeVar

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
from common.network.norm import Domain
from common.runtime.progress import log
from common.runtime.streams import Streams
from common.settings import early_settings
from common.training.method import Epoch, Pretraining, PseudoAnnotations
from common.training.recipes import Recipe, Transfer

ConfigT = TypeVar("ConfigT", bound=SelfTrainingConfig)


class SelfTraining(SourceTraining[ConfigT]):
    """A subclass says how pseudo-boxes get identities, and what the re-ID loss on them is.

    A target RoI's label is the position of its pseudo-box.
    """

    Config = SelfTrainingConfig
    needs = "target images"

    def __init__(self, config: ConfigT, network: NetworkConfig, streams: Streams) -> None:
        super().__init__(config, network, streams)
        self.alignment = Alignment(self.detector.channels, config, streams.child("alignment"))
        self.pseudo_boxes = PseudoBoxes()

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

    @property
    def lowest_score(self) -> float:
        """Labelling looks at no detection below this, apart from each image's best."""
        return self.config.confidence

    @abstractmethod
    def box_features(self) -> Tensor:
        """The feature that each stored pseudo-box brings into the next labelling."""

    @abstractmethod
    def assign_labels(self, features: Tensor, detections: list[People], epoch: Epoch) -> dict[str, int]:
        """Rebuild the target's memories from the pseudo-boxes' unit vectors. Returns counts for the log."""

    @abstractmethod
    def target_reid(self, found: HeadOutputs) -> dict[str, Tensor]:
        """The target's re-ID losses, unweighted."""

    def box_clusters(self) -> Tensor | None:
        """The identity that each pseudo-box was just given, for the diagnostics."""
        return None

    def joint_losses(self, source: HeadOutputs, target: HeadOutputs) -> dict[str, Tensor]:
        """Losses that need both domains' RoIs."""
        return {}

    def prepare_epoch(self, epoch: Epoch) -> PseudoAnnotations | None:
        config = self.config
        if epoch.index == 0 and config.start_epoch >= epoch.count:
            log.warning("This run ends before --start-epoch %d, so it uses no pseudo-labels.", config.start_epoch)
        super().prepare_epoch(epoch)
        if epoch.index < config.start_epoch:
            return None
        if epoch.index == config.start_epoch:
            for detector in self.all_detectors():
                detector.start_target_branch()
        detections = epoch.inference.detect(epoch.target, self.lowest_score - 1e-6, "labelling the target")
        old = self.box_features() if config.box_memory else None
        features = F.normalize(self.pseudo_boxes.update(detections, config.confidence, old))
        counts = {"boxes": len(features), **self.assign_labels(features, detections, epoch)}
        stored = self.pseudo_boxes
        forced = sum(int((people.scores[:1] < config.confidence).sum()) for people in detections)
        labels = torch.arange(len(features))
        return PseudoAnnotations(stored.images, stored.boxes, labels, counts, self.box_clusters(), forced)

    def forward(self, source: Batch | None, target: Batch | None, streams: Streams) -> dict[str, Tensor]:
        batches: dict[Domain, Batch | None] = {"source": source, "target": target}
        losses: dict[str, Tensor] = {}
        passes = []
        for domain, batch in batches.items():
            if batch is None:
                continue
            own = streams.child(domain)
            features = self.detector.features(batch)
            proposals = self.detector.rpn.propose(features)
            if domain == "source":
                passes.append(self.supervise_source(features, proposals, batch.truth, own))
                losses |= named(domain, passes[-1].losses)
            elif batch.truth is not None:
                passes.append(self.detector.supervise(features, proposals, batch.truth, domain, own))
                losses |= named(domain, passes[-1].losses, self.config.target_detection_weight)
                losses |= named(domain, self.target_reid(passes[-1]), self.config.target_reid_weight)
            if source is not None:  # with one domain there is nothing to align
                losses |= named(
                    domain, self.alignment(self.detector, features, proposals, domain, own.child("alignment"))
                )
        return losses | self.joint_losses(*passes) if len(passes) == 2 else losses
