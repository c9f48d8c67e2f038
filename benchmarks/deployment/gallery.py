"""A gallery in memory: its pictures, and everyone who was detected in them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from common.inference.predictor import People


@dataclass(frozen=True)
class Picture:
    """An image file, or one frame of a video."""

    file: str  # relative to the gallery's folder
    seconds: float | None = None  # into a video
    checksum: int | None = None  # of a video frame's pixels, by which the frame is recognised again


@dataclass(frozen=True)
class Gallery:
    """The people of P pictures. A detection is known by its row in `people`, in which each picture's are together."""

    pictures: list[Picture]
    starts: np.ndarray  # (P + 1,) the row at which each picture's people start, and the number of rows
    people: People

    def rows(self, picture: int) -> slice:
        return slice(self.starts[picture], self.starts[picture + 1])

    @cached_property
    def picture_of(self) -> np.ndarray:
        """The picture of each row."""
        return np.repeat(np.arange(len(self.pictures)), np.diff(self.starts))

    def similarities(self, embeddings: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Compare (..., E) queries with these rows as evaluation does: by the cosine, times the detection's score."""
        return embeddings @ self.people.embeddings[rows].T * self.people.scores[rows]
