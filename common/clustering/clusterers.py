"""Clusterers: (N, D) features to N labels from 0, with -1 for a singleton."""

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
    neighbours: int = 30
    expansion: int = 6
    min_samples: int = 4
    backend: Backend = "torch"

    def __call__(self, features: np.ndarray | torch.Tensor) -> np.ndarray:
        """Features are compared by direction. Given a CUDA tensor, the neighbour search runs there."""
        points = F.normalize(torch.as_tensor(features).float())
        if not points.isfinite().all():
            raise ValueError("cannot cluster features that hold NaN or infinity")
        if len(points) <= self.min_samples:
            return np.full(len(points), -1)
        neighbours = nearest(points, self.neighbours, self.backend)
        labels = self.label(jaccard_graph(points, neighbours, self.expansion, self.reach))
        labels[np.bincount(labels + 1)[labels + 1] == 1] = -1
        return np.unique(np.append(labels, -1), return_inverse=True)[1][:-1] - 1

    @property
    @abstractmethod
    def reach(self) -> float:
        """The largest distance that `label` looks at."""

    @abstractmethod
    def label(self, graph: sparse.csr_array) -> np.ndarray: ...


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
        own, tight, loose = (
            singletons_apart(found)
            for found in (
                labels,
                dbscan(graph, self.radius - self.margin, self.min_samples),
                dbscan(graph, self.radius + self.margin, self.min_samples),
            )
        )
        compactness = _disagreement(own, tight)
        independence = _least(own, _disagreement(own, loose))
        if self.independence_threshold is None:
            scores = np.sort(independence[np.bincount(own) > 1])
            self.independence_threshold = float(scores[min(len(scores) - 1, round(0.9 * len(scores)))])
        reliable = (independence[own] <= self.independence_threshold) & (compactness == _least(own, compactness)[own])
        return np.where(reliable, labels, -1)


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
    from sklearn.cluster import DBSCAN  # slow to import

    # Each row sorted by distance, which scikit-learn would otherwise do in a Python loop.
    order = np.lexsort((graph.data, np.repeat(np.arange(graph.shape[0]), np.diff(graph.indptr))))
    ordered = sparse.csr_array((graph.data[order], graph.indices[order], graph.indptr), shape=graph.shape)
    return DBSCAN(radius + ROUNDING, min_samples=min_samples, metric="precomputed").fit_predict(ordered)


def singletons_apart(labels: np.ndarray) -> np.ndarray:
    """Each -1 becomes a label of its own, after the clusters'."""
    return np.where(labels < 0, labels.max(initial=-1) + np.cumsum(labels < 0), labels)


def _disagreement(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each point, 1 - IoU of its clusters in two labellings."""
    _, cell, overlaps = np.unique(first * len(first) + second, return_inverse=True, return_counts=True)
    return 1 - overlaps[cell] / (np.bincount(first)[first] + np.bincount(second)[second] - overlaps[cell])


def _least(labels: np.ndarray, values: np.ndarray) -> np.ndarray:
    least = np.full(labels.max() + 1, np.inf)
    np.minimum.at(least, labels, values)
    return least
