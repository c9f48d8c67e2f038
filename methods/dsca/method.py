from typing import Any

from common.network.config import NetworkConfig
from common.network.detector import Detector
from common.runtime.streams import Streams
from common.training.recipes import Recipe, Transfer
from methods.dsca.config import DSCAConfig, recipe_settings
from methods.dsca.proxies import ClusterProxies
from methods.dsca.shrinkage import Shrinkage


class DSCA(ClusterProxies[DSCAConfig]):
    """Cluster proxies, and a filter after the second block of each of the backbone's stages."""

    Config = DSCAConfig
    title = "DSCA"

    @classmethod
    def recipe(cls, recipe: Recipe, transfer: Transfer) -> dict[str, Any]:
        return super().recipe(recipe, transfer) | recipe_settings(recipe, transfer)

    @classmethod
    def build_detector(cls, config: DSCAConfig, network: NetworkConfig, streams: Streams) -> Detector:
        detector = super().build_detector(config, network, streams)
        if config.shrinkage:
            with streams.child("filters").initialising():
                for stage, channels in enumerate(detector.backbone.channels):
                    detector.backbone.insert(stage, 2, Shrinkage(channels))
        return detector
