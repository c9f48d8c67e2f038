from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from common.adaptation.memory import Memory, memory_loss
from common.adaptation.self_training import SelfTraining
from common.inference.predictor import People
from common.network.config import NetworkConfig
from common.network.detector import Detector, HeadOutputs
from common.runtime.streams import Streams
from common.training.method import Epoch
from common.training.recipes import Recipe, Transfer
from methods.fous.attention import InteractiveAttention
from methods.fous.config import FOUSConfig, recipe_settings
from methods.fous.labelling import Prototypes, neighbour_loss
from methods.fous.rivals import RIVALS, WholeMap


class FOUS(SelfTraining[FOUSConfig]):
    """Attention on the backbone's map, and labels from two sets of prototypes in place of clustering."""

    Config = FOUSConfig
    title = "FOUS"
    # The paper can be read as dropping the source once labelling starts, so its cost is shown both ways.
    cost_variants = ({"keep_source": False},)

    def __init__(self, config: FOUSConfig, network: NetworkConfig, streams: Streams) -> None:
        super().__init__(config, network, streams)
        self.source_guided = Prototypes()
        self.random_guided = Prototypes()
        self.instance_memory = Memory()

    @classmethod
    def recipe(cls, recipe: Recipe, transfer: Transfer) -> dict[str, Any]:
        return super().recipe(recipe, transfer) | recipe_settings(recipe, transfer)

    @classmethod
    def build_detector(cls, config: FOUSConfig, network: NetworkConfig, streams: Streams) -> Detector:
        detector = super().build_detector(config, network, streams)
        with streams.child("attention").initialising():
            if config.attention == "fous":
                detector.transform = InteractiveAttention(detector.channels[0])
            elif config.attention != "none":
                detector.transform = WholeMap(RIVALS[config.attention](detector.channels[0]))
        return detector

    @property
    def wants_source(self) -> bool:
        return self.config.keep_source or not len(self.instance_memory)

    def box_features(self) -> Tensor:
        return self.instance_memory.rows

    def box_clusters(self) -> Tensor | None:
        sets = (self.random_guided, self.source_guided)
        return next((prototypes.labels for prototypes in sets if len(prototypes.vectors)), None)

    def assign_labels(self, features: Tensor, detections: list[People], epoch: Epoch) -> dict[str, int]:
        config = self.config
        if config.source_prototypes and epoch.index == config.start_epoch:
            identities = 1 + max(scene.identities.max(initial=-1) for scene in epoch.source)
            self.source_guided.vectors = F.normalize(self.source_means(epoch)[:identities]).to(features)
        drawn = epoch.streams.child("prototypes").numpy().permutation(len(features))[: config.random_prototypes]
        self.random_guided.vectors = features[torch.from_numpy(drawn)]
        self.instance_memory.reset(features)
        counts = {}
        for name, prototypes in (("source-guided", self.source_guided), ("random-guided", self.random_guided)):
            prototypes.assign(features)
            counts[f"{name} clusters"] = len(prototypes.labels.unique())
        return counts

    def target_reid(self, found: HeadOutputs) -> dict[str, Tensor]:
        config, embeddings = self.config, found.embeddings
        losses: dict[str, Tensor] = {}
        if not len(self.instance_memory):
            return losses
        written = [(self.instance_memory, found.labels)]
        for name, prototypes in (("source_guided", self.source_guided), ("random_guided", self.random_guided)):
            if len(prototypes.vectors):
                labels = prototypes.labels_of(found.labels)
                losses[name] = memory_loss(embeddings, prototypes.memory.rows, labels, config.temperature, floor=0)
                written.append((prototypes.memory, labels))
        if config.label_flexible:
            options = (config.temperature, config.neighbour_similarity, config.neighbour_weight)
            losses["neighbours"] = neighbour_loss(embeddings, self.instance_memory.rows, found.labels, *options)
            for memory, rows in written:
                self.after_step(partial(memory.update, embeddings, rows))
        return losses
