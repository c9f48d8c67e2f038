"""DAPS's settings, and how it puts the shared parts together. The shared schedule is its own."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from common.adaptation.config import ClusteringConfig, clustering_settings
from common.adaptation.density_labeller import density_clusters, unset_threshold
from common.adaptation.hybrid_memory import HybridMemory
from common.adaptation.memory import Memory
from common.adaptation.self_training import SelfTraining
from common.clustering.neighbours import require_backend
from common.inference.predictor import People
from common.network.config import NetworkConfig
from common.network.detector import HeadOutputs
from common.runtime.streams import Streams
from common.training.method import Epoch
from common.training.recipes import Recipe, Transfer


@dataclass(frozen=True)
class DAPSConfig(ClusteringConfig):
    """DAPS has the settings of the shared parts, whose defaults are its paper's."""


class DAPS[ConfigT: ClusteringConfig](SelfTraining[ConfigT]):
    """Pseudo-boxes are clustered before each epoch, and both domains are classified in one hybrid memory."""

    Config = DAPSConfig
    title = "DAPS"
    independence_threshold: Tensor

    def __init__(self, config: ConfigT, network: NetworkConfig, streams: Streams) -> None:
        require_backend(config.neighbour_search)
        super().__init__(config, network, streams)
        self.register_buffer("independence_threshold", unset_threshold())
        self.target_memory = Memory()
        self.hybrid_memory = HybridMemory(self.source_memory, self.target_memory, config.temperature)

    @classmethod
    def recipe(cls, recipe: Recipe, transfer: Transfer) -> dict[str, Any]:
        return super().recipe(recipe, transfer) | clustering_settings(recipe, transfer)

    def box_features(self) -> Tensor:
        return self.target_memory.rows[: len(self.pseudo_boxes)]

    def assign_labels(self, features: Tensor, detections: list[People], epoch: Epoch) -> dict[str, int]:
        config = self.config
        clusters = self.cluster(features, epoch)
        doubtful = (config.lowest_score, config.confidence)
        negatives = self.pseudo_boxes.hard_negatives(detections, doubtful, config.negative_overlap)
        return self.hybrid_memory.rebuild(features, clusters, negatives)

    def cluster(self, features: Tensor, epoch: Epoch) -> np.ndarray:
        """Return the (N,) cluster of each pseudo-box, or -1 for a singleton, given their (N, D) features."""
        return density_clusters(features, self.config, self.independence_threshold)

    def box_clusters(self) -> Tensor:
        return self.target_memory.classes[: len(self.pseudo_boxes)]

    def source_reid(self, outputs: HeadOutputs) -> Tensor:
        return self.hybrid_memory.source_loss(outputs.embeddings, outputs.labels)

    def target_reid(self, outputs: HeadOutputs) -> dict[str, Tensor]:
        self.after_step(lambda: self.hybrid_memory.update_target(outputs.embeddings, outputs.labels))
        return {"reid": self.hybrid_memory.target_loss(outputs.embeddings, outputs.labels)}
