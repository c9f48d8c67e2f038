"""FOUS's settings and schedule, and how it puts its parts together."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from common.adaptation.config import FULL_SIZE, SelfTrainingConfig
from common.adaptation.memory import Memory, look_up, memory_loss
from common.adaptation.self_training import SelfTraining
from common.adaptation.source_training import source_means
from common.inference.predictor import People
from common.network.config import NetworkConfig
from common.network.detector import Detector, HeadOutputs
from common.runtime.streams import Streams
from common.settings import setting
from common.training.method import Epoch
from common.training.recipes import Recipe, Transfer
from methods.fous.attention import InteractiveAttention
from methods.fous.labelling import Prototypes, neighbour_loss
from methods.fous.rivals import RIVALS, WholeMap


@dataclass(frozen=True)
class FOUSConfig(SelfTrainingConfig):
    attention: Literal["fous", "cbam", "eca", "sge", "gct", "none"] = setting(
        "fous", "the attention module on the backbone's map"
    )
    source_prototypes: bool = setting(True, "label each pseudo-box by the nearest source identity", late=True)
    random_prototypes: int = setting(
        300, "also label it by the nearest of so many drawn target embeddings; 0 for none", late=True, ge=0
    )
    label_flexible: bool = setting(True, "add the neighbour loss, and update the memories in every step", late=True)
    neighbour_similarity: float = setting(
        0.55, "the cosine similarity above which a pseudo-box is an embedding's neighbour", late=True, ge=-1, le=1
    )
    neighbour_weight: float = setting(3.4, "the weight that an embedding's neighbours share", late=True, ge=0)
    keep_source: bool = setting(True, "go on with source images and alignment once labelling starts", late=True)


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
        settings = super().recipe(recipe, transfer)
        settings["random_prototypes"] = transfer.choose(300, 600) if recipe in FULL_SIZE else 200
        if recipe == "paper":
            settings["epochs"] = transfer.choose(18, 16)
            settings["start_epoch"] = transfer.choose(8, 2)
            settings["learning_rate"] = 0.003
        return settings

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
            self.source_guided.vectors = F.normalize(source_means(epoch)[:identities]).to(features)
        drawn = epoch.streams.child("prototypes").numpy().permutation(len(features))[: config.random_prototypes]
        self.random_guided.vectors = features[torch.from_numpy(drawn)]
        self.instance_memory.reset(features)
        counts = {}
        for name, prototypes in (("source-guided", self.source_guided), ("random-guided", self.random_guided)):
            prototypes.assign(features)
            counts[f"{name} clusters"] = len(prototypes.labels.unique())
        return counts

    def target_reid(self, outputs: HeadOutputs) -> dict[str, Tensor]:
        config, embeddings = self.config, outputs.embeddings
        losses: dict[str, Tensor] = {}
        if not len(self.instance_memory):
            return losses
        written = [(self.instance_memory, outputs.labels)]
        for name, prototypes in (("source_guided", self.source_guided), ("random_guided", self.random_guided)):
            if len(prototypes.vectors):
                labels = look_up(prototypes.labels, outputs.labels)
                losses[name] = memory_loss(embeddings, prototypes.memory.rows, labels, config.temperature, floor=0)
                written.append((prototypes.memory, labels))
        if config.label_flexible:
            options = (config.temperature, config.neighbour_similarity, config.neighbour_weight)
            losses["neighbours"] = neighbour_loss(embeddings, self.instance_memory.rows, outputs.labels, *options)
            for memory, rows in written:
                self.after_step(partial(memory.update, embeddings, rows))
        return losses
