from dataclasses import replace

import numpy as np
from torch import Tensor

from common.data.batches import Batch, GroundTruth
from common.data.scenes import UNLABELLED
from common.runtime.streams import Streams
from common.training.method import Epoch, PseudoAnnotations
from methods.dsca.proxies import ClusterProxies
from methods.tact.config import TACTConfig
from methods.tact.linking import CannotLinkClusterer

INVERTED_SHARE = 0.25


class TACT(ClusterProxies[TACTConfig]):
    """The target's own BN statistics in place of alignment, and proxies for clusters that no image contradicts."""

    Config = TACTConfig
    title = "TACT (ours)"

    @property
    def wants_target(self) -> bool:
        return self.config.image_alignment or self.config.instance_alignment or self.detector.tested_with == "target"

    def prepare_epoch(self, epoch: Epoch) -> PseudoAnnotations | None:
        if epoch.index >= self.config.start_epoch:
            self.finish(epoch)
        return super().prepare_epoch(epoch)

    def finish(self, epoch: Epoch) -> None:
        """Training normalises each domain by its own batch, but leaves running statistics that blend the two."""
        if self.config.target_statistics:
            epoch.inference.estimate_statistics(epoch.target, epoch.streams)

    def cluster(self, features: Tensor) -> tuple[np.ndarray, float | None]:
        config = self.config
        if not config.cannot_link:
            return super().cluster(features)
        clusterer = CannotLinkClusterer(
            config.neighbours,
            config.expansion,
            backend=config.neighbour_search,
            radius=config.radius,
            images=self.pseudo_boxes.images.cpu().numpy(),
        )
        return clusterer(features), None

    def forward(self, source: Batch | None, target: Batch | None, streams: Streams) -> dict[str, Tensor]:
        if source is not None and self.config.inversion:
            source = inverted(source, streams.child("inversion"))
        return super().forward(source, target, streams)


def inverted(batch: Batch, streams: Streams) -> Batch:
    """Some images become their negatives, so that detection cannot rest on the source's colours.

    Their people lose their identities. The count is rounded at random, which keeps the share in a batch of any size.
    """
    assert batch.truth is not None
    count = int(INVERTED_SHARE * len(batch.images) + streams.numpy().random())
    images, labels = batch.images.clone(), batch.truth.labels.clone()
    images[:count].neg_()
    labels[:count].clamp_(max=UNLABELLED)
    return replace(batch, images=images, truth=GroundTruth(batch.truth.boxes, labels))
