"""Supervised training on the source, which every method includes."""

import numpy as np
import torch
from torch import Tensor

from common.adaptation.config import SourceTrainingConfig
from common.adaptation.memory import SPCL_FLOOR, Memory, class_means, memory_loss
from common.data.batches import Batch
from common.data.scenes import UNLABELLED
from common.network.boxes import BoxSet
from common.network.config import NetworkConfig
from common.network.detector import HeadOutputs
from common.network.pooling import FeatureMap
from common.runtime.streams import Streams
from common.training.method import Epoch, Method, PseudoAnnotations


class SourceTraining[ConfigT: SourceTrainingConfig](Method[ConfigT]):
    """The detection losses, and a re-ID loss against a memory with a row for each source identity.

    All people without an identity share one more row, the last. It acts as a negative, and they give no loss.
    """

    Config = SourceTrainingConfig

    def __init__(self, config: ConfigT, network: NetworkConfig, streams: Streams) -> None:
        super().__init__(config, network, streams)
        self.source_memory = Memory()

    def prepare_epoch(self, epoch: Epoch) -> PseudoAnnotations | None:
        if epoch.index == 0:
            self.source_memory.reset(source_means(epoch))
        return None

    def forward(self, source: Batch | None, target: Batch | None, streams: Streams) -> dict[str, Tensor]:
        assert source is not None
        features = self.detector.features(source)
        proposals = self.detector.rpn.propose(features)
        return named("source", self.supervise_source(source, features, proposals, streams.child("source")).losses)

    def supervise_source(self, batch: Batch, features: FeatureMap, proposals: BoxSet, streams: Streams) -> HeadOutputs:
        """Run the heads on a source batch, add the re-ID loss to their losses, and queue the memory's update."""
        assert batch.truth is not None
        outputs = self.detector.supervise(features, proposals, batch.truth, "source", streams)
        outputs.losses["reid"] = self.source_reid(outputs)
        rows = outputs.labels.masked_fill(outputs.labels == UNLABELLED, len(self.source_memory) - 1)
        self.after_step(lambda: self.source_memory.update(outputs.embeddings, rows))
        return outputs

    def source_reid(self, outputs: HeadOutputs) -> Tensor:
        """Return the source's re-ID loss, a scalar.

        `outputs.embeddings` (R, D) has a unit vector for each RoI, and `outputs.labels` (R,) its identity, which is
        negative for the background and for people without one.
        """
        rows = self.source_memory.rows
        return memory_loss(outputs.embeddings, rows, outputs.labels, self.config.temperature, SPCL_FLOOR)


def source_means(epoch: Epoch) -> Tensor:
    """Return each source identity's mean embedding over its true boxes, then that of the unlabelled people, if any."""
    embeddings = np.concatenate(epoch.inference.embed(epoch.source, "source", "embedding the source"))
    identities = np.concatenate([scene.identities for scene in epoch.source])
    rows = np.where(identities == UNLABELLED, identities.max() + 1, identities)
    return class_means(torch.from_numpy(embeddings), torch.from_numpy(rows))


def named(prefix: str, losses: dict[str, Tensor], weight: float = 1.0) -> dict[str, Tensor]:
    """Return the losses multiplied by `weight`, under the names `prefix/name`."""
    return {f"{prefix}/{name}": loss if weight == 1 else weight * loss for name, loss in losses.items()}
