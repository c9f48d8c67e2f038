"""Identities for pseudo-boxes, from clustering their features by density (Ge et al., NeurIPS 2020)."""

import math

import numpy as np
import torch
from torch import Tensor

from common.adaptation.config import ClusteringConfig
from common.clustering.clusterers import HDBSCANClusterer, SelfPacedClusterer
from common.runtime.distributed import on_first_rank


def unset_threshold() -> Tensor:
    """Return the independence threshold of a run that has not clustered yet. The method keeps it as a buffer."""
    return torch.tensor(math.inf, dtype=torch.float64)


def density_clusters(features: Tensor, config: ClusteringConfig, independence_threshold: Tensor) -> np.ndarray:
    """Return the (N,) cluster of each of the (N, D) features, or -1 for a singleton, alike in every process.

    The first clustering that finds a cluster writes `independence_threshold`, and all later ones are held to it.
    """
    if config.clusterer == "hdbscan":
        hdbscan = HDBSCANClusterer(config.neighbours, config.expansion, backend=config.neighbour_search)
        return on_first_rank(lambda: hdbscan(features))
    dbscan = SelfPacedClusterer(
        config.neighbours,
        config.expansion,
        backend=config.neighbour_search,
        radius=config.radius,
        reliable_only=config.reliable_only,
        independence_threshold=float(independence_threshold) if independence_threshold.isfinite() else None,
    )
    clusters, threshold = on_first_rank(lambda: (dbscan(features), dbscan.independence_threshold))
    if threshold is not None:
        independence_threshold.fill_(threshold)
    return clusters
