import math
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from common.adaptation.memory import Memory
from common.adaptation.self_training import SelfTraining
from common.clustering.clusterers import HDBSCANClusterer, SelfPacedClusterer, singletons_apart
from common.clustering.neighbours import require_backend
from common.inference.predictor import People
from common.network.config import NetworkConfig
from common.network.detector import HeadOutputs
from common.runtime.distributed import on_first_rank
from common.runtime.streams import Streams
from common.training.method import Epoch
from common.training.recipes import Recipe, Transfer
from methods.daps.config import DAPSConfig, recipe_settings

ConfigT = TypeVar("ConfigT", bound=DAPSConfig)


class DAPS(SelfTraining[ConfigT]):
    """Clustered pseudo-boxes, and one hybrid memory (Ge et al., NeurIPS 2020) that both domains read.

    Its classes are source identities, target clusters, target singletons and hard negatives.
    """

    Config = DAPSConfig
    title = "DAPS"
    independence_threshold: Tensor  # infinite until a clustering has fixed it

    def __init__(self, config: ConfigT, network: NetworkConfig, streams: Streams) -> None:
        require_backend(config.neighbour_search)
        super().__init__(config, network, streams)
        self.target_memory = Memory()  # a row for each pseudo-box, then for each hard negative
        self.register_buffer("independence_threshold", torch.tensor(math.inf, dtype=torch.float64))

    @classmethod
    def recipe(cls, recipe: Recipe, transfer: Transfer) -> dict[str, Any]:
        return super().recipe(recipe, transfer) | recipe_settings(recipe, transfer)

    @property
    def lowest_score(self) -> float:
        return min(self.config.confidence, self.config.negative_score if self.config.hard_negatives else 1)

    def box_features(self) -> Tensor:
        return self.target_memory.rows[: len(self.pseudo_boxes.boxes)]

    def box_clusters(self) -> Tensor:
        return self.target_memory.classes[: len(self.pseudo_boxes.boxes)]

    def assign_labels(self, features: Tensor, detections: list[People], epoch: Epoch) -> dict[str, int]:
        config = self.config
        scores = (self.lowest_score, config.confidence)
        negatives = self.pseudo_boxes.hard_negatives(detections, scores, config.negative_overlap)
        labels, threshold = on_first_rank(lambda: self.cluster(features))
        self.independence_threshold.fill_(math.inf if threshold is None else threshold)
        classes = singletons_apart(np.concatenate([labels, np.full(len(negatives), -1)]))
        self.target_memory.reset(torch.cat([features, negatives]), torch.from_numpy(classes))
        return {
            "clusters": int(labels.max(initial=-1)) + 1,
            "singletons": int((labels < 0).sum()),
            "hard negatives": len(negatives),
        }

    def cluster(self, features: Tensor) -> tuple[np.ndarray, float | None]:
        """Each pseudo-box's cluster or -1, and the independence threshold once there is one."""
        config = self.config
        if config.clusterer == "hdbscan":
            hdbscan = HDBSCANClusterer(config.neighbours, config.expansion, backend=config.neighbour_search)
            return hdbscan(features), None
        clusterer = SelfPacedClusterer(
            config.neighbours,
            config.expansion,
            backend=config.neighbour_search,
            radius=config.radius,
            reliable_only=config.reliable_only,
            independence_threshold=float(self.independence_threshold)
            if self.independence_threshold < math.inf
            else None,
        )
        return clusterer(features), clusterer.independence_threshold

    def source_classes(self) -> Tensor:
        return torch.cat([self.source_memory.rows, self.target_memory.means()])

    def target_classes(self, found: HeadOutputs) -> Tensor:
        """Each target RoI's place among `source_classes`; negative for the background."""
        classes = self.target_memory.classes_of(found.labels)
        return torch.where(classes >= 0, classes + len(self.source_memory), classes)

    def target_reid(self, found: HeadOutputs) -> dict[str, Tensor]:
        self.after_step(lambda: self.target_memory.update(found.embeddings, found.labels))
        return {"reid": self.reid_loss(found.embeddings, self.target_classes(found))}
