"""TACT's settings, and how it puts its parts together."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from torch import Tensor

from common.adaptation.config import ProxyConfig
from common.adaptation.identities import IdentityConfig, appearance_vectors, find_identities
from common.adaptation.memory import Memory
from common.inference.predictor import People
from common.network.config import NetworkConfig
from common.runtime.streams import Streams
from common.settings import setting
from common.training.method import Epoch
from common.training.recipes import Recipe, Transfer
from methods.daps import DAPS, DAPSConfig
from methods.tact.fixtures import without_fixtures


@dataclass(frozen=True)
class TACTConfig(IdentityConfig, ProxyConfig, DAPSConfig):
    cannot_link: bool = setting(
        True, "in place of --clusterer, merge the most similar clusters, but never two that share an image", late=True
    )
    drop_fixtures: bool = setting(True, "with --frame-order, teach boxes that never move as background", late=True)
    early_statistics: bool = setting(True, "with --target-statistics, follow the target from the first epoch")


class TACT(DAPS[TACTConfig]):
    """Self-training on a teacher's boxes, whose identities come from tracks and constrained clustering."""

    Config = TACTConfig
    title = "TACT (ours)"

    def __init__(self, config: TACTConfig, network: NetworkConfig, streams: Streams) -> None:
        super().__init__(config, network, streams)
        self.proxies = Memory()
        proxies = self.proxies if config.cluster_proxies else None
        self.hybrid_memory = replace(self.hybrid_memory, floor=0, proxies=proxies)
        self.uses_frame_order = config.frame_order and (config.cannot_link or config.drop_fixtures)

    @classmethod
    def recipe(cls, recipe: Recipe, transfer: Transfer) -> dict[str, Any]:
        return super().recipe(recipe, transfer) | {
            "image_alignment": False,
            "instance_alignment": False,
            "hard_negatives": False,
            "box_memory": False,
            "mean_teacher": True,
            "target_statistics": True,
            # Until there are pseudo-boxes, the target's mosaics show mostly background, unlike the source's.
            "early_statistics": recipe != "medium",
            "doubtful_score": 0.5,
            "target_box_losses": False,
            "target_detection_weight": 1.0,
            "target_reid_weight": 1.0,
        }

    def detect_target(self, epoch: Epoch) -> list[People]:
        config, detections = self.config, super().detect_target(epoch)
        # An image whose best detection is not even doubtful stays empty.
        detections = [people[people.scores >= min(config.doubtful_score, config.confidence)] for people in detections]
        return without_fixtures(detections, epoch.target) if config.frame_order and config.drop_fixtures else detections

    def cluster(self, features: Tensor, epoch: Epoch) -> np.ndarray:
        config = self.config
        if not config.cannot_link:
            return super().cluster(features, epoch)
        histograms = epoch.inference.colour_histograms(self.pseudo_boxes.scenes(epoch.target))
        appearances = appearance_vectors(features, histograms, config.colour_vote)
        return find_identities(self.pseudo_boxes, appearances, epoch.target, config, config.neighbour_search)

    @property
    def wants_target(self) -> bool:
        """Without alignment, target images are of use only for their statistics until they have pseudo-boxes."""
        config = self.config
        return config.aligns or (config.target_statistics and config.early_statistics) or len(self.pseudo_boxes) > 0
