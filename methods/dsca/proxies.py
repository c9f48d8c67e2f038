from typing import TypeVar

import torch
from torch import Tensor

from common.adaptation.memory import Memory
from common.inference.predictor import People
from common.network.config import NetworkConfig
from common.network.detector import HeadOutputs
from common.runtime.streams import Streams
from common.training.method import Epoch
from methods.daps import DAPS
from methods.dsca.config import ProxyConfig

ConfigT = TypeVar("ConfigT", bound=ProxyConfig)


class ClusterProxies(DAPS[ConfigT]):
    """DAPS with plain cross-entropy, and one trained row for each cluster, singleton and hard negative.

    The boxes' own rows keep the features that were extracted, for the next labelling.
    """

    Config = ProxyConfig
    floor = 0.0

    def __init__(self, config: ConfigT, network: NetworkConfig, streams: Streams) -> None:
        super().__init__(config, network, streams)
        self.proxies = Memory()

    def assign_labels(self, features: Tensor, detections: list[People], epoch: Epoch) -> dict[str, int]:
        counts = super().assign_labels(features, detections, epoch)
        self.start_proxies()
        return counts

    def start_proxies(self) -> None:
        means = self.target_memory.means()
        self.proxies.reset(means)
        self.proxies.rows = means  # as in the release, a row has unit length only from its first update

    def source_classes(self) -> Tensor:
        if not self.config.cluster_proxies:
            return super().source_classes()
        return torch.cat([self.source_memory.rows, self.proxies.rows])

    def target_reid(self, found: HeadOutputs) -> dict[str, Tensor]:
        if not self.config.cluster_proxies:
            return super().target_reid(found)
        self.after_step(lambda: self.proxies.update(found.embeddings, self.target_memory.classes_of(found.labels)))
        return {"reid": self.reid_loss(found.embeddings, self.target_classes(found))}
