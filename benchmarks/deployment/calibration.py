"""How similar a stranger can be, in one gallery and under one model. It needs no label.

Two people who are in the same picture are strangers. Their cosines, under Fisher's transformation, are close to
normal. The fitted curve gives the chance that one stranger reaches a similarity, and from that follows the chance
that any of the gallery's appearances does.

Some queries have more look-alikes than others, as in a uniform. If two people in one picture both look like the
query, one of them is such a look-alike, and the curve is moved up for that query.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtri, stdtr, stdtrit

from benchmarks.deployment.gallery import Gallery
from benchmarks.rendering.pictures import spread
from common.data.scenes import box_intersection

MAX_PICTURES, MAX_PAIRS, MAX_FRAMES = 2000, 3000, 64  # of the samples from a large gallery or a long appearance
MIN_PAIRS = 10
MIN_DEVIATION = 0.1  # a gallery that shows the same two people again and again says too little about others
# Look-alikes need not share a picture, so before a match is accepted each appearance counts twice.
TRIALS_PER_APPEARANCE = 2
LINKING_QUANTILE = 0.9
# These stand in where a gallery has too few strangers to learn from.
FIXED_THRESHOLD, FIXED_LINKING_COSINE = 0.7, 0.6


def stranger_pairs(gallery: Gallery) -> np.ndarray:
    """Return (N, 2) rows of people who share a picture. Boxes that touch may show one person, and are left out."""
    pairs = [np.zeros((0, 2), int)]
    for picture in spread(np.flatnonzero(np.diff(gallery.starts) > 1).tolist(), MAX_PICTURES):
        boxes = gallery.people.boxes[gallery.rows(picture)]
        apart = np.argwhere(np.triu(box_intersection(boxes[:, None], boxes) == 0, 1))
        pairs.append(gallery.starts[picture] + apart)
    return np.concatenate(pairs)


def linking_cosine(gallery: Gallery, pairs: np.ndarray) -> float:
    """Return a cosine that few strangers reach, and that two boxes of one appearance must."""
    if len(pairs) < MIN_PAIRS:
        return FIXED_LINKING_COSINE
    first, second = gallery.people.embeddings[pairs[spread(range(len(pairs)), MAX_PAIRS)].T]
    return float(np.quantile((first * second).sum(1), LINKING_QUANTILE))


@dataclass(frozen=True)
class Calibration:
    """The distribution of the best cosine between a query and the detections of one stranger's appearance."""

    mean: float  # this and the deviation are of the cosine's inverse hyperbolic tangent
    deviation: float
    pairs: int  # the number of pairs of appearances that share a picture
    trials: int  # how many chances strangers have: at first one for each of the gallery's appearances

    @classmethod
    def fit(cls, gallery: Gallery, appearances: np.ndarray, strangers: np.ndarray) -> Self | None:
        """Return the gallery's calibration, or None if it has too few strangers.

        Args:
            gallery: The detections.
            appearances: Each row's appearance.
            strangers: (N, 2) rows of people who share a picture.
        """
        pairs = np.unique(np.sort(appearances[strangers]), axis=0)
        if len(pairs) < MIN_PAIRS:
            return None
        order = np.argsort(appearances, kind="stable")
        names, starts = np.unique(appearances[order], return_index=True)
        rows_of = dict(zip(names.tolist(), np.split(order, starts[1:]), strict=True))
        embeddings = gallery.people.embeddings
        cosines = []
        for pair in spread(pairs.tolist(), MAX_PAIRS):
            for query, stranger in (pair, pair[::-1]):
                middle = rows_of[query][len(rows_of[query]) // 2]
                step = math.ceil(len(rows_of[stranger]) / MAX_FRAMES)
                cosines.append((embeddings[rows_of[stranger][::step]] @ embeddings[middle]).max())
        values, count = _fisher(np.array(cosines)), len(cosines) // 2
        # The mean is itself uncertain, so a new value strays further than the sample does.
        deviation = max(values.std(), MIN_DEVIATION) * (1 + 1 / count) ** 0.5
        return cls(float(values.mean()), float(deviation), len(pairs), len(names))

    def for_query(self, cosines: np.ndarray) -> Self:
        """Allow for one query's look-alikes, given its (N, 2) cosines with the people who share a picture."""
        surest_stranger = _fisher(cosines.min(1).max())
        # For a usual query, both people of one pair among them all reach this value.
        usual = self.mean + self.deviation * ndtri(1 - self.pairs**-0.5)
        rise = max(float(surest_stranger - usual), 0.0)
        return replace(self, mean=self.mean + rise, trials=TRIALS_PER_APPEARANCE * self.trials)

    def confidence(self, similarity: float) -> float:
        """Return the chance that no stranger in this gallery would be this similar to a query."""
        below = stdtr(self.pairs - 1, (_fisher(similarity) - self.mean) / self.deviation)  # Student's distribution
        return float(below**self.trials)

    def threshold(self, stranger_rate: float) -> float:
        """Return the similarity that some stranger reaches in this share of the searches for absent people."""
        deviations = stdtrit(self.pairs - 1, (1 - stranger_rate) ** (1 / self.trials))
        return float(np.tanh(self.mean + self.deviation * deviations))


def _fisher(cosines: np.ndarray | float) -> np.ndarray:
    return np.arctanh(np.clip(cosines, -0.999999, 0.999999, dtype=np.float64))
