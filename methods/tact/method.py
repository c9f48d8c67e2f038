"""TACT's settings, and how it puts its parts together."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from common.adaptation.config import ProxyConfig, clustering_settings
from common.adaptation.density_labeller import density_clusters, unset_threshold
from common.adaptation.hybrid_memory import HybridMemory
from common.adaptation.memory import Memory
from common.adaptation.self_training import SelfTraining
from common.clustering.neighbours import require_backend
from common.data.batches import Batch
from common.inference.predictor import People
from common.network.config import NetworkConfig
from common.network.detector import HeadOutputs
from common.runtime.streams import Streams
from common.settings import setting
from common.training.method import Epoch, PseudoAnnotations
from common.training.recipes import Recipe, Transfer
from methods.tact.inversion import inverted
from methods.tact.linking import cannot_link_clusters


@dataclass(frozen=True)
class TACTConfig(ProxyConfig):
    image_alignment: bool = setting(False, "train the backbone's map to fool a domain discriminator")
    instance_alignment: bool = setting(False, "train the RoIs' vectors and embeddings to fool domain discriminators")
    inversion: bool = setting(True, "show a quarter of the source's images as colour negatives, without identities")
    target_statistics: bool = setting(
        True, "estimate the backbone's BN statistics on the target before each labelling and at the end", late=True
    )
    cannot_link: bool = setting(
        True, "in place of --clusterer, link the nearest boxes, but never two of one image", late=True
    )


class TACT(SelfTraining[TACTConfig]):
    """The target's own BN statistics in place of alignment, and proxies for clusters that no image contradicts."""

    Config = TACTConfig
    title = "TACT (ours)"
    independence_threshold: Tensor

    def __init__(self, config: TACTConfig, network: NetworkConfig, streams: Streams) -> None:
        require_backend(config.neighbour_search)
        super().__init__(config, network, streams)
        self.register_buffer("independence_threshold", unset_threshold())
        self.target_memory = Memory()
        self.proxies = Memory()
        proxies = self.proxies if config.cluster_proxies else None
        self.hybrid_memory = HybridMemory(
            self.source_memory, self.target_memory, config.temperature, floor=0, proxies=proxies
        )

    @classmethod
    def recipe(cls, recipe: Recipe, transfer: Transfer) -> dict[str, Any]:
        return super().recipe(recipe, transfer) | clustering_settings(recipe, transfer)

    def estimate_target_statistics(self, epoch: Epoch) -> None:
        """Training normalises each domain by its own batch, but leaves running statistics that blend the two."""
        if self.config.target_statistics:
            epoch.inference.estimate_statistics(epoch.target, epoch.streams)

    def prepare_epoch(self, epoch: Epoch) -> PseudoAnnotations | None:
        if epoch.index >= self.config.start_epoch:
            self.estimate_target_statistics(epoch)
        return super().prepare_epoch(epoch)

    def box_features(self) -> Tensor:
        return self.target_memory.rows[: len(self.pseudo_boxes)]

    def assign_labels(self, features: Tensor, detections: list[People], epoch: Epoch) -> dict[str, int]:
        config = self.config
        if config.cannot_link:
            clusters = cannot_link_clusters(features, self.pseudo_boxes.images, config)
        else:
            clusters = density_clusters(features, config, self.independence_threshold)
        doubtful = (config.lowest_score, config.confidence)
        negatives = self.pseudo_boxes.hard_negatives(detections, doubtful, config.negative_overlap)
        return self.hybrid_memory.rebuild(features, clusters, negatives)

    def box_clusters(self) -> Tensor:
        return self.target_memory.classes[: len(self.pseudo_boxes)]

    @property
    def wants_target(self) -> bool:
        """Without alignment, target images are of no use until they have pseudo-boxes."""
        return self.config.image_alignment or self.config.instance_alignment or len(self.pseudo_boxes) > 0

    def forward(self, source: Batch | None, target: Batch | None, streams: Streams) -> dict[str, Tensor]:
        if source is not None and self.config.inversion:
            source = inverted(source, streams.child("inversion"))
        return super().forward(source, target, streams)

    def source_reid(self, outputs: HeadOutputs) -> Tensor:
        return self.hybrid_memory.source_loss(outputs.embeddings, outputs.labels)

    def target_reid(self, outputs: HeadOutputs) -> dict[str, Tensor]:
        self.after_step(lambda: self.hybrid_memory.update_target(outputs.embeddings, outputs.labels))
        return {"reid": self.hybrid_memory.target_loss(outputs.embeddings, outputs.labels)}

    def finish(self, epoch: Epoch) -> None:
        self.estimate_target_statistics(epoch)
