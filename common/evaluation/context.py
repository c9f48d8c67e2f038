"""Context bipartite graph matching (CBGM; Li and Miao, AAAI 2021)."""

import numpy as np

from common.evaluation.detections import Detections


class Context:
    """The people around one query, who make a gallery image likelier if it shows them too.

    Args:
        people: (P, E) embeddings of the query, then of the others in its image, the most confident first.
        detections: All the detections of the test split.
        k1: Matching is done in the images of this many of the most similar detections.
        k2: The number of people who take part, the query included.
    """

    def __init__(self, people: np.ndarray, detections: Detections, k1: int, k2: int) -> None:
        self.people, self.detections, self.k1 = people[:k2], detections, k1
        self._partners: dict[int, tuple[int, float] | None] = {}  # by image, as galleries of several sizes share them

    def revised(self, similarity: np.ndarray, gallery_rows: np.ndarray) -> np.ndarray:
        """Return the query's `similarity` to every detection, as revised for a gallery of these detections."""
        if len(gallery_rows) > self.k1:
            gallery_rows = gallery_rows[np.argpartition(similarity[gallery_rows], -self.k1)[-self.k1 :]]
        similarity = similarity.copy()
        for image in set(self.detections.images[gallery_rows].tolist()):
            if image not in self._partners:
                self._partners[image] = self._partner(image)
            if partner := self._partners[image]:
                similarity[partner[0]] = partner[1]
        return similarity

    def _partner(self, image: int) -> tuple[int, float] | None:
        """Match the people one-to-one to an image's detections. The query's partner gets the largest similarity."""
        from scipy.optimize import linear_sum_assignment  # slow to import, and only needed here

        first, last = self.detections.starts[image : image + 2]
        pairs = self.people @ self.detections.embeddings[first:last].T
        matched, partners = linear_sum_assignment(pairs, maximize=True)
        return (first + partners[0], pairs[matched, partners].max()) if matched[0] == 0 else None
