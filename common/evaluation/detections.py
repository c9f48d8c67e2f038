"""Predictions lined up with a protocol's images."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from common.data.scenes import Scene
from common.evaluation.predictions import Predictions
from common.runtime.errors import UserError, some


@dataclass(frozen=True)
class Detections:
    """Sorted by image: those of image i are rows `starts[i]` to `starts[i + 1]`."""

    images: np.ndarray
    starts: np.ndarray
    boxes: np.ndarray
    scores: np.ndarray
    embeddings: np.ndarray

    def pairs(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each entry of `images` with every detection of that image: the entries, and the rows."""
        counts = np.diff(self.starts)[images]
        entries = np.repeat(np.arange(len(images)), counts)
        return entries, np.arange(len(entries)) + (self.starts[images] - counts.cumsum() + counts)[entries]


def line_up(predictions: Predictions, scenes: list[Scene], min_score: float) -> Detections:
    position = {scene.frame.name: index for index, scene in enumerate(scenes)}
    names = predictions.image_names.tolist()
    for fault, culprits in (
        ("holds what is not a test image", [name for name in names if name not in position]),
        ("repeats", [name for name, count in Counter(names).items() if count > 1]),
        ("lacks the test images", sorted(position.keys() - set(names))),
    ):
        if culprits:
            raise UserError(f"{predictions.origin}: image_names {fault}: {some(culprits)}")
    images = np.array([position[name] for name in names], np.int64)[predictions.image_index]
    rows = np.flatnonzero(predictions.scores >= min_score)
    rows = rows[np.argsort(images[rows], kind="stable")]
    return Detections(
        images[rows],
        np.searchsorted(images[rows], np.arange(len(scenes) + 1)),
        predictions.boxes[rows],
        predictions.scores[rows],
        predictions.embeddings[rows],
    )


def best_of_each(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The position of each group's largest value; of its first, in a tie."""
    order = np.lexsort((-values, groups))
    return order[np.flatnonzero(np.diff(groups[order], prepend=-1))]
