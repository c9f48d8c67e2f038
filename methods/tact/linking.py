"""Clustering under the rule that two people in one image differ."""

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import DisjointSet
from torch import Tensor

from common.adaptation.config import ClusteringConfig
from common.clustering.clusterers import ROUNDING, Clusterer
from common.runtime.distributed import on_first_rank


def cannot_link_clusters(features: Tensor, images: Tensor, config: ClusteringConfig) -> np.ndarray:
    """Return the (N,) cluster of each of the (N, D) features, or -1 for a singleton, given each one's (N,) image."""
    clusterer = CannotLinkClusterer(
        config.neighbours,
        config.expansion,
        backend=config.neighbour_search,
        radius=config.radius,
        images=images.cpu().numpy(),
    )
    return on_first_rank(lambda: clusterer(features))


@dataclass
class CannotLinkClusterer(Clusterer):
    """Joins pairs within `radius`, nearest first, unless their clusters have boxes in the same image."""

    radius: float = 0.5
    images: np.ndarray = field(kw_only=True)  # the image that each point is from

    @property
    def reach(self) -> float:
        return self.radius + ROUNDING

    def label(self, graph: sparse.csr_array) -> np.ndarray:
        pairs = graph.tocoo()
        order = np.argsort(pairs.data, kind="stable")
        order = order[pairs.row[order] < pairs.col[order]]
        clusters = DisjointSet(range(len(self.images)))
        shown = [{image} for image in self.images.tolist()]  # each cluster's images, kept at its root
        for first, second in zip(pairs.row[order].tolist(), pairs.col[order].tolist(), strict=True):
            first, second = clusters[first], clusters[second]
            if first != second and shown[first].isdisjoint(shown[second]):
                clusters.merge(first, second)
                root = clusters[first]
                shown[root] |= shown[first + second - root]
        return np.array([clusters[point] for point in range(len(self.images))])
