"""DSCA's settings and schedule, and what it changes in DAPS."""

from dataclasses import dataclass, replace
from typing import Any

from common.adaptation.config import ProxyConfig
from common.adaptation.memory import Memory
from common.network.config import NetworkConfig
from common.network.detector import Detector
from common.runtime.streams import Streams
from common.settings import setting
from common.training.recipes import Recipe, Transfer
from methods.daps import DAPS, DAPSConfig
from methods.dsca.shrinkage import Shrinkage


@dataclass(frozen=True)
class DSCAConfig(ProxyConfig, DAPSConfig):
    shrinkage: bool = setting(True, "put a filter that shrinks weak activations into each stage of the backbone")


class DSCA(DAPS[DSCAConfig]):
    """DAPS with a filter in each stage of the backbone, and with plain cross-entropy over cluster proxies."""

    Config = DSCAConfig
    title = "DSCA"

    def __init__(self, config: DSCAConfig, network: NetworkConfig, streams: Streams) -> None:
        super().__init__(config, network, streams)
        self.proxies = Memory()
        proxies = self.proxies if config.cluster_proxies else None
        self.hybrid_memory = replace(self.hybrid_memory, floor=0, proxies=proxies)

    @classmethod
    def recipe(cls, recipe: Recipe, transfer: Transfer) -> dict[str, Any]:
        settings = super().recipe(recipe, transfer)
        if recipe == "paper":
            settings |= {"epochs": transfer.choose(24, 14), "start_epoch": transfer.choose(8, 3)}
        return settings

    @classmethod
    def build_detector(cls, config: DSCAConfig, network: NetworkConfig, streams: Streams) -> Detector:
        detector = super().build_detector(config, network, streams)
        if config.shrinkage:
            with streams.child("filters").initialising():
                for stage, channels in enumerate(detector.backbone.channels):
                    detector.backbone.insert(stage, 2, Shrinkage(channels))
        return detector
