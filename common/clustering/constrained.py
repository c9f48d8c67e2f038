"""Clustering under the rule that two people in one image are strangers."""

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse

from common.clustering.neighbours import Backend, nearest

CANDIDATES = 10  # In each round a cluster may merge with one of so many nearest ones.
FEWEST_STRANGERS = 10  # Fewer pairs than this say too little about how alike strangers look.
UNCALIBRATED_COSINE = 0.7


def stranger_cosine(vectors: np.ndarray, images: np.ndarray, share: float) -> float:
    """Return the cosine that only this share of strangers exceeds, judging by the people who share an image.

    `vectors` (N, D) has a unit vector for each box, and `images` (N,) its image, in ascending order.
    """
    groups = np.split(vectors, np.flatnonzero(np.diff(images)) + 1)
    cosines = np.concatenate([(group @ group.T)[np.triu_indices(len(group), 1)] for group in groups])
    return float(np.quantile(cosines, 1 - share)) if len(cosines) >= FEWEST_STRANGERS else UNCALIBRATED_COSINE


def merge_groups(
    vectors: np.ndarray,
    images: np.ndarray,
    groups: np.ndarray,
    least_cosine: float,
    device: torch.device,
    backend: Backend = "torch",
) -> np.ndarray:
    """Merge groups of boxes by average linkage, but never two that appear in one image.

    In each round, every cluster merges with its most similar possible partner, if it is that partner's too.
    The rounds end when no two possible partners have a mean cosine of `least_cosine` between their boxes.

    Args:
        vectors: (N, D) unit vectors.
        images: (N,) each box's image.
        groups: (N,) equal numbers for the boxes that are known to show one person.
        least_cosine: How alike two clusters must be to merge.
        device: Where the nearest clusters are searched for.
        backend: The library that searches for them.

    Returns:
        Each box's cluster, numbered from 0 without gaps.
    """
    clusters = np.unique(groups, return_inverse=True)[1]
    while (count := clusters.max(initial=0) + 1) > 1:
        members = sparse.csr_array((np.ones(len(clusters), np.float32), (clusters, np.arange(len(clusters)))))
        means = members @ vectors / members.sum(1)[:, None]
        shown = sparse.csr_array((np.ones(len(clusters)), (clusters, images)))  # which cluster is in which image

        candidates = nearest(F.normalize(torch.from_numpy(means).to(device)), CANDIDATES + 1, backend)[:, 1:]
        cosines = np.stack([(means * means[column]).sum(1) for column in candidates.T], 1)
        meet = np.stack([shown.multiply(shown[column]).sum(1) > 0 for column in candidates.T], 1)
        cosines[meet] = -np.inf
        itself = np.arange(count)
        partners = np.where(cosines.max(1) >= least_cosine, candidates[itself, cosines.argmax(1)], itself)
        merged_into = np.where(partners[partners] == itself, np.minimum(partners, itself), itself)
        if (merged_into == itself).all():
            break
        clusters = np.unique(merged_into[clusters], return_inverse=True)[1]
    return clusters
