"""DDAM-PS's settings and schedule, and what it adds to DAPS."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from common.adaptation.source_training import named
from common.network.config import NetworkConfig
from common.network.detector import Detector, HeadOutputs
from common.network.heads import NormAwareEmbedding
from common.network.norm import statistics_kept
from common.runtime.streams import Streams
from common.settings import setting
from common.training.method import Pretraining
from common.training.recipes import Recipe, Transfer
from methods.daps import DAPS, DAPSConfig
from methods.ddam.mixer import Mixer, disparity, feature_bridge, memory_bridge, mix


@dataclass(frozen=True)
class DDAMConfig(DAPSConfig):
    memory_bridge: bool = setting(True, "classify each mixed RoI as both of its people (DDAM-PS, Eq. 4)", late=True)
    feature_bridge: bool = setting(True, "draw each mixed embedding to both of its own (DDAM-PS, Eq. 5)", late=True)
    disparity: bool = setting(True, "reward a wide spread of the mixing weights (DDAM-PS, Eq. 6)", late=True)
    decoupled_nae: bool = setting(True, "give the person score a norm-aware embedding (NAE) of its own")
    memory_bridge_weight: float = setting(0.3, "the weight of the memory bridge loss", late=True, ge=0)
    feature_bridge_weight: float = setting(0.5, "the weight of the feature bridge loss", late=True, ge=0)
    disparity_weight: float = setting(1.0, "the weight of the disparity loss", late=True, ge=0)
    bridge_temperature: float = setting(1.0, "the temperature of the memory bridge's softmax", late=True, gt=0)

    @property
    def mixes(self) -> bool:
        return self.memory_bridge or self.feature_bridge or self.disparity


class DecoupledEmbedding(nn.Module):
    """One NAE gives the embedding, and another the person logit."""

    def __init__(self, reid: nn.Module, detection: nn.Module) -> None:
        super().__init__()
        self.reid = reid
        self.detection = detection

    def forward(self, shallow: Tensor, deep: Tensor) -> tuple[Tensor, Tensor]:
        return self.reid(shallow, deep)[0], self.detection(shallow, deep)[1]


class DDAM(DAPS[DDAMConfig]):
    """DAPS, plus a domain between the two, mixed from pairs of their RoIs."""

    Config = DDAMConfig
    title = "DDAM-PS"

    def __init__(self, config: DDAMConfig, network: NetworkConfig, streams: Streams) -> None:
        super().__init__(config, network, streams)
        if config.mixes:
            with streams.child("mixer").initialising():
                self.mixer = Mixer(self.detector.channels[0])

    @classmethod
    def recipe(cls, recipe: Recipe, transfer: Transfer) -> dict[str, Any]:
        settings = super().recipe(recipe, transfer)
        if recipe == "paper":
            settings["epochs"] = transfer.choose(20, 10)
            settings["start_epoch"] = transfer.choose(12, 1)
            settings["batch_size"] = transfer.choose(6, 4)
        return settings

    @classmethod
    def pretraining(cls, config: DDAMConfig, epochs: int) -> Pretraining | None:
        shared = super().pretraining(config, epochs)
        return shared and Pretraining(shared.epochs, shared.description | {"has a mixer": config.mixes})

    @classmethod
    def build_detector(cls, config: DDAMConfig, network: NetworkConfig, streams: Streams) -> Detector:
        detector = super().build_detector(config, network, streams)
        if config.decoupled_nae:
            with streams.child("second NAE").initialising():
                second = NormAwareEmbedding(detector.embedding_inputs, network.quick_start)
            detector.embedding = DecoupledEmbedding(detector.embedding, second)
        return detector

    def joint_losses(self, source: HeadOutputs, target: HeadOutputs) -> dict[str, Tensor]:
        if not self.config.mixes:
            return {}
        config, memory = self.config, self.hybrid_memory
        # Labelled people pair up first. The background stays in, so that BN sees the usual blend.
        count = min(len(source.labels), len(target.labels))
        left, right = ((rois.labels < 0).byte().argsort(stable=True)[:count] for rois in (source, target))
        maps = take(source.pooled, left), take(target.pooled, right)
        shares = self.mixer(*maps)
        losses = {"disparity": config.disparity_weight * disparity(shares)} if config.disparity else {}
        if config.memory_bridge or config.feature_bridge:
            with statistics_kept(self.detector):
                mixed = self.detector.embed_pooled(mix(*maps, shares), "source")
        if config.memory_bridge:
            classes = torch.stack([source.labels[left], memory.classes_of(target.labels)[right]], 1)
            loss = memory_bridge(mixed, memory.class_vectors(), classes, shares, config.bridge_temperature)
            losses["memory_bridge"] = config.memory_bridge_weight * loss
        if config.feature_bridge:
            loss = feature_bridge(source.embeddings[left], target.embeddings[right], mixed, shares)
            losses["feature_bridge"] = config.feature_bridge_weight * loss
        return named("mixer", losses)


def take(maps: Tensor, index: Tensor) -> Tensor:
    """Return `maps[index]`. Copying whole rows of memory keeps both passes channels-last."""
    return maps.permute(0, 2, 3, 1).index_select(0, index).permute(0, 3, 1, 2)
