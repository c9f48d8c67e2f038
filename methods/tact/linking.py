"""Clustering under the rule that two people in one image differ."""

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import DisjointSet

from common.clustering.clusterers import ROUNDING, Clusterer


@dataclass
class CannotLinkClusterer(Clusterer):
    """Joins pairs within `radius`, nearest first, unless their clusters have boxes in the same image."""

    radius: float = 0.5
    images: np.ndarray = field(kw_only=True)  # each point's

    @property
    def reach(self) -> float:
        return self.radius + ROUNDING

    def label(self, graph: sparse.csr_array) -> np.ndarray:
        pairs = graph.tocoo()
        order = np.argsort(pairs.data, kind="stable")
        order = order[pairs.row[order] < pairs.col[order]]
        clusters = DisjointSet(range(len(self.images)))
        shown = [{image} for image in self.images.tolist()]  # for each cluster, at its root
        for first, second in zip(pairs.row[order].tolist(), pairs.col[order].tolist(), strict=True):
            first, second = clusters[first], clusters[second]
            if first != second and shown[first].isdisjoint(shown[second]):
                clusters.merge(first, second)
                root = clusters[first]
                shown[root] |= shown[first + second - root]
        return np.array([clusters[point] for point in range(len(self.images))])
