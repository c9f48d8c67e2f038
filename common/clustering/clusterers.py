"""Clusterers, which give each of N features a cluster's number, counting from 0, or -1 if it is a singleton."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse

from common.clustering.jaccard import jaccard_graph
from common.clustering.neighbours import Backend, nearest

# Points that share four of their six nearest can lie at exactly 0.5. Rounding must not decide about them.
ROUNDING = 1e-6


@dataclass
class Clusterer(ABC):
    """Clusters features by their k-reciprocal Jaccard distance. A subclass writes `reach` and `label`.

    Args:
        neighbours: How many nearest neighbours the distance compares (k1).
        expansion: Over how many nearest neighbours it is smoothed (k2).
        min_samples: How many points make a region dense. With no more than this in all, each is a singleton.
        backend: The library that finds the nearest neighbours.
    """

    neighbours: int = 30
    expansion: int = 6
    min_samples: int = 4
    backend: Backend = "torch"

    def __call__(self, features: np.ndarray | torch.Tensor) -> np.ndarray:
        """Return the (N,) clusters of (N, D) features, whose lengths do not matter.

        If they are a CUDA tensor, the neighbour search runs on its GPU.
        """
        points = F.normalize(torch.as_tensor(features).float())
        if not points.isfinite().all():
            raise ValueError("cannot cluster features that hold NaN or infinity")
        if len(points) <= self.min_samples:
            return np.full(len(points), -1)
        neighbours = nearest(points, self.neighbours, self.backend)
        labels = self.label(jaccard_graph(points, neighbours, self.expansion, self.reach))
        return renumbered(labels)

    @property
    @abstractmethod
    def reach(self) -> float:
        """The largest distance that `label` looks at."""

    @abstractmethod
    def label(self, graph: sparse.csr_array) -> np.ndarray:
        """Return (N,) labels, given the (N, N) distances that are within `reach`. The labels may have gaps."""


@dataclass
class SelfPacedClusterer(Clusterer):
    """DBSCAN, keeping only what a tighter and a looser radius bear out (Ge et al., NeurIPS 2020).

    The first clustering that finds a cluster fixes `independence_threshold` for all later ones.
    """

    radius: float = 0.5
    margin: float = 0.02
    reliable_only: bool = True
    independence_threshold: float | None = None

    @property
    def reach(self) -> float:
        return self.radius + self.margin + ROUNDING

    def label(self, graph: sparse.csr_array) -> np.ndarray:
        labels = dbscan(graph, self.radius, self.min_samples)
        if not self.reliable_only or labels.max() < 0:
            return labels
        clusters = singletons_apart(labels)
        tight = singletons_apart(dbscan(graph, self.radius - self.margin, self.min_samples))
        loose = singletons_apart(dbscan(graph, self.radius + self.margin, self.min_samples))

        # A cluster is independent if the looser radius adds little to it. Nine in ten pass at the first clustering.
        growth = _least(clusters, _disagreement(clusters, loose))
        if self.independence_threshold is None:
            ranked = np.sort(growth[np.bincount(clusters) > 1])
            self.independence_threshold = float(ranked[min(len(ranked) - 1, round(0.9 * len(ranked)))])
        independent = growth[clusters] <= self.independence_threshold

        # Where the tighter radius splits a cluster, only the piece that is most like the whole is compact.
        shrinkage = _disagreement(clusters, tight)
        compact = shrinkage == _least(clusters, shrinkage)[clusters]
        return np.where(independent & compact, labels, -1)


@dataclass
class HDBSCANClusterer(Clusterer):
    """HDBSCAN on the same distance. Pairs beyond `reach` count as 1, the largest distance."""

    @property
    def reach(self) -> float:
        return 0.8

    def label(self, graph: sparse.csr_array) -> np.ndarray:
        from sklearn.cluster import HDBSCAN

        # It wants a connected graph, with enough neighbours for every point, and reads 0 as no edge.
        near = sparse.csr_array((np.maximum(graph.data, 1e-9, dtype=np.float64), graph.indices, graph.indptr))
        steps = [way * step for way in (1, -1) for step in range(1, self.min_samples + 1)]
        chain = sparse.diags_array([1.0] * len(steps), offsets=steps, shape=graph.shape).tocsr()
        connected = near + chain - chain.multiply(near > 0)
        return HDBSCAN(self.min_samples, metric="precomputed", copy=False).fit_predict(connected)


def dbscan(graph: sparse.csr_array, radius: float, min_samples: int) -> np.ndarray:
    """Return DBSCAN's (N,) labels for a sparse (N, N) matrix of distances."""
    from sklearn.cluster import DBSCAN  # slow to import

    # Sort each row by distance, which scikit-learn would otherwise do in a Python loop.
    order = np.lexsort((graph.data, np.repeat(np.arange(graph.shape[0]), np.diff(graph.indptr))))
    ordered = sparse.csr_array((graph.data[order], graph.indices[order], graph.indptr), shape=graph.shape)
    return DBSCAN(radius + ROUNDING, min_samples=min_samples, metric="precomputed").fit_predict(ordered)


def singletons_apart(labels: np.ndarray) -> np.ndarray:
    """Return the labels with each -1 replaced by a new number, after those of the clusters."""
    return np.where(labels < 0, labels.max(initial=-1) + np.cumsum(labels < 0), labels)


def renumbered(labels: np.ndarray) -> np.ndarray:
    """Return the labels with -1 for each cluster of one point, and the others numbered from 0 without gaps."""
    alone = np.bincount(labels + 1)[labels + 1] == 1
    labels = np.where(alone, -1, labels)
    return np.where(labels < 0, -1, np.unique(labels[labels >= 0]).searchsorted(labels))


def _disagreement(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return, for each point, 1 minus the IoU of the two clusters that it has in two labellings."""
    _, cell, overlaps = np.unique(first * len(first) + second, return_inverse=True, return_counts=True)
    return 1 - overlaps[cell] / (np.bincount(first)[first] + np.bincount(second)[second] - overlaps[cell])


def _least(labels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the smallest of the values in each cluster."""
    least = np.full(labels.max() + 1, np.inf)
    np.minimum.at(least, labels, values)
    return least
