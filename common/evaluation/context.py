"""Context bipartite graph matching (CBGM; Li and Miao, AAAI 2021)."""

import numpy as np

from common.evaluation.detections import Detections


def match_context(
    similarity: np.ndarray, in_gallery: np.ndarray, people: np.ndarray, found: Detections, k1: int, k2: int
) -> None:
    """Revise one query's `similarity` to every detection, in place.

    `people` are the query, then the others of its image. In the images of the `k1` most similar
    detections, the first `k2` of them are matched one-to-one to the detections, and the query's
    partner gets the largest similarity in the matching.
    """
    from scipy.optimize import linear_sum_assignment  # slow to import, and only needed here

    rows = np.flatnonzero(in_gallery)
    if len(rows) > k1:
        rows = rows[np.argpartition(similarity[rows], -k1)[-k1:]]
    for image in np.unique(found.images[rows]):
        first, last = found.starts[image : image + 2]
        pairs = people[:k2] @ found.embeddings[first:last].T
        matched, partners = linear_sum_assignment(pairs, maximize=True)
        if matched[0] == 0:
            similarity[first + partners[0]] = pairs[matched, partners].max()
