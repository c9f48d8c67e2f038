"""Supervised training on the source, which every method includes."""

from typing import ClassVar, TypeVar

import numpy as np
import torch
from torch import Tensor

from common.adaptation.config import SourceTrainingConfig
from common.adaptation.memory import Memory, class_means, memory_loss
from common.data.batches import Batch, GroundTruth
from common.data.scenes import UNLABELLED
from common.network.boxes import BoxSet
from common.network.config import NetworkConfig
from common.network.detector import HeadOutputs
from common.network.pooling import FeatureMap
from common.runtime.streams import Streams
from common.training.method import Epoch, Method, PseudoAnnotations

ConfigT = TypeVar("ConfigT", bound=SourceTrainingConfig)


class SourceTraining(Method[ConfigT]):
    """Detection losses, and a re-ID loss against a memory with a row for each source identity.

    All unlabelled people share one more row, the last. It acts as a negative and gives no loss.
    """

    Config = SourceTrainingConfig
    floor: ClassVar[float] = 1e-6  # of the probability in `memory_loss`

    def __init__(self, config: ConfigT, network: NetworkConfig, streams: Streams) -> None:
        super().__init__(config, network, streams)
        self.source_memory = Memory()

    def prepare_epoch(self, epoch: Epoch) -> PseudoAnnotations | None:
        if epoch.index == 0:
            self.source_memory.reset(self.source_means(epoch))
        return None

    def source_means(self, epoch: Epoch) -> Tensor:
        """Each identity's mean embedding over its true boxes, then that of the unlabelled, if there are any."""
        embeddings = np.concatenate(epoch.inference.embed(epoch.source, "source", "embedding the source"))
        identities = np.concatenate([scene.identities for scene in epoch.source])
        rows = np.where(identities == UNLABELLED, identities.max() + 1, identities)
        return class_means(torch.from_numpy(embeddings), torch.from_numpy(rows))

    def source_classes(self) -> Tensor:
        """The (K, 256) means that a source embedding is classified among, the source's rows first."""
        return self.source_memory.rows

    def reid_loss(self, embeddings: Tensor, classes: Tensor) -> Tensor:
        return memory_loss(embeddings, self.source_classes(), classes, self.config.temperature, self.floor)

    def supervise_source(
        self, features: FeatureMap, proposals: BoxSet, truth: GroundTruth | None, streams: Streams
    ) -> HeadOutputs:
        assert truth is not None
        found = self.detector.supervise(features, proposals, truth, "source", streams)
        embeddings, labels = found.embeddings, found.labels
        found.losses["reid"] = self.reid_loss(embeddings, labels)
        rows = labels.masked_fill(labels == UNLABELLED, len(self.source_memory) - 1)
        self.after_step(lambda: self.source_memory.update(embeddings, rows))
        return found

    def forward(self, source: Batch | None, target: Batch | None, streams: Streams) -> dict[str, Tensor]:
        assert source is not None
        features = self.detector.features(source)
        proposals = self.detector.rpn.propose(features)
        return named("source", self.supervise_source(features, proposals, source.truth, streams.child("source")).losses)


def named(prefix: str, losses: dict[str, Tensor], weight: float = 1.0) -> dict[str, Tensor]:
    return {f"{prefix}/{name}": loss if weight == 1 else weight * loss for name, loss in losses.items()}
