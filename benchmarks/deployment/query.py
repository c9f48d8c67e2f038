"""Reading a query, and deciding which person in it is meant."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from benchmarks.deployment.gallery_files import read_still
from common.data.listing import VIDEO_SUFFIXES
from common.data.scenes import box_area, box_intersection
from common.data.video import Video
from common.runtime.errors import UserError
from common.runtime.progress import log

if TYPE_CHECKING:
    from benchmarks.deployment.search_models import SearchModel

CUT_OUT_RATIO = 1.9  # an image this much taller than wide shows one person


@dataclass(frozen=True)
class QueryPicture:
    """An image or a video frame that shows the person to search for."""

    path: Path
    seconds: float | None  # into a video
    pixels: np.ndarray
    box: tuple[float, ...] | None  # as the user gave it

    @classmethod
    def read(cls, path: str | Path, box: Sequence[float] | None = None, at: float | None = None) -> Self:
        """Read an image or, with `at`, a video's frame at that many seconds. A box must lie in the picture."""
        path, corners = Path(path).expanduser(), None if box is None else tuple(float(value) for value in box)
        if at is None:
            if path.suffix.lower() in VIDEO_SUFFIXES:
                raise UserError(f"{path}: the query is a video, so --at must give the time of a frame in seconds")
            query = cls(path, None, read_still(path), corners)
        elif 0 <= at < np.inf:
            frame = Video(path).frame_at(at)
            query = cls(path, frame.seconds, frame.pixels, corners)
        else:
            raise UserError("--at must be a number of seconds, from 0 on")
        if corners is not None:
            query._check(corners)
        return query

    def embed(self, model: "SearchModel") -> tuple[tuple[float, ...], np.ndarray]:
        """Return the person's box and embedding. Without a given box, it is a cut-out or the largest person."""
        height, width, _ = self.pixels.shape
        if self.box is None and self.seconds is None and height >= CUT_OUT_RATIO * width:
            whole = (0.0, 0.0, float(width), float(height))
            return whole, model.embed(self.pixels, whole, cut_out=True)
        box = self.box or self._largest_person(model)
        return box, model.embed(self.pixels, box, cut_out=False)

    def _largest_person(self, model: "SearchModel") -> tuple[float, ...]:
        boxes = model.detect([self.pixels])[0].boxes
        if not len(boxes):
            raise UserError(f"{self.path}: no person was detected in it. Give one with --box X1 Y1 X2 Y2.")
        if len(boxes) > 1:
            log.info("Taking the largest of the query's %d people. --box picks another.", len(boxes))
        return tuple(boxes[box_area(boxes).argmax()].tolist())

    def _check(self, box: tuple[float, ...]) -> None:
        height, width, _ = self.pixels.shape
        if not (len(box) == 4 and np.isfinite(box).all() and box[2] > box[0] and box[3] > box[1]):
            raise UserError(f"the box {box} is empty: it must be x1, y1, x2, y2, not a width and height")
        if not box_intersection(np.array(box), np.array([0, 0, width, height])) > 0:
            raise UserError(f"{self.path}: the box {box} (x1, y1, x2, y2) covers none of this {width}x{height} image")
