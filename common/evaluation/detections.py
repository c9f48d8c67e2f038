"""Predictions lined up with a protocol's images, and their overlaps with annotated boxes."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from common.data.scenes import NO_BOXES, Scene, box_area, box_intersection, box_iou
from common.evaluation.predictions import Predictions
from common.runtime.errors import UserError, some

MATCH_IOU = 0.5
PAIRS_AT_ONCE = 2**18


class Overlaps(NamedTuple):
    """Pairs of an annotated box and a detection in its image, in the order of the boxes."""

    boxes: np.ndarray  # each pair's position among the annotated boxes
    rows: np.ndarray  # its row among the detections
    amounts: np.ndarray  # how much they overlap


@dataclass(frozen=True)
class Detections:
    """Some of a file's detections, sorted by image. Those of image i are rows `starts[i]` to `starts[i + 1]`."""

    predictions: Predictions
    kept: np.ndarray  # (D,) each one's row in `predictions`
    images: np.ndarray  # (D,) positions among the protocol's scenes
    image_count: int

    @cached_property
    def starts(self) -> np.ndarray:
        return np.searchsorted(self.images, np.arange(self.image_count + 1))

    @cached_property
    def boxes(self) -> np.ndarray:
        return self.predictions.boxes[self.kept]

    @cached_property
    def scores(self) -> np.ndarray:
        return self.predictions.scores[self.kept]

    @cached_property
    def embeddings(self) -> np.ndarray:
        embeddings = self.predictions.embeddings
        # They are most of a predictions file, so a copy that changes nothing is worth sparing.
        return embeddings if np.array_equal(self.kept, np.arange(len(embeddings))) else embeddings[self.kept]

    def overlaps(
        self, images: np.ndarray, boxes: np.ndarray, needed: np.ndarray | float, within: bool = False
    ) -> Overlaps:
        """Find the detections that overlap each box enough. Memory grows with the result, not with all the pairs.

        Args:
            images: (N,) the image of each box.
            boxes: (N, 4) annotated boxes.
            needed: The least overlap, for all boxes or for each. It must be above 0.
            within: Measure the share of the detection that lies within the box, in place of the IoU.
        """
        boxes, needed = boxes.astype(np.float64), np.broadcast_to(needed, len(boxes))
        counts = np.diff(self.starts)[images]
        cuts = np.flatnonzero(np.diff(counts.cumsum() // PAIRS_AT_ONCE)) + 1
        left, right = np.ascontiguousarray(self.boxes[:, ::2].T)
        parts = []
        for first, last in pairwise([0, *cuts, len(boxes)]):
            sizes = counts[first:last]
            owners = np.repeat(np.arange(first, last), sizes)
            rows = np.arange(len(owners)) + np.repeat(self.starts[images[first:last]] - sizes.cumsum() + sizes, sizes)
            # Most pairs are apart from left to right, which is far cheaper to see than their overlap.
            near = (left[rows] < boxes[owners, 2]) & (right[rows] > boxes[owners, 0])
            owners, rows = owners[near], rows[near]
            annotated, detected = boxes[owners], self.boxes[rows]
            if within:
                amounts = box_intersection(annotated, detected) / np.maximum(box_area(detected), 1e-12)
            else:
                amounts = box_iou(annotated, detected)
            enough = amounts >= needed[owners]
            parts.append((owners[enough], rows[enough], amounts[enough]))
        return Overlaps(*map(np.concatenate, zip(*parts, strict=True)))


def line_up(predictions: Predictions, scenes: list[Scene], min_score: float) -> Detections:
    """Return the detections that count: those that score enough, and are not of people whom the data ignores."""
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
    if any(len(scene.ignored) or len(scene.crowds) for scene in scenes):
        rows = rows[~_excused(Detections(predictions, rows, images[rows], len(scenes)), scenes)]
    return Detections(predictions, rows, images[rows], len(scenes))


def _excused(detections: Detections, scenes: list[Scene]) -> np.ndarray:
    """Mark the detections that fit an ignored person better than any other, or that fit nobody and lie in a crowd."""

    def best_overlap(overlaps: Overlaps) -> np.ndarray:
        best = np.zeros(len(detections.kept))
        np.maximum.at(best, overlaps.rows, overlaps.amounts)
        return best

    images, true_boxes = stacked([scene.boxes for scene in scenes])
    true = detections.overlaps(images, true_boxes, search_iou(true_boxes))
    ignored = detections.overlaps(*stacked([scene.ignored for scene in scenes]), MATCH_IOU)
    crowded = detections.overlaps(*stacked([scene.crowds for scene in scenes]), 0.5, within=True)
    with_true = best_overlap(true)
    excused = (best_overlap(ignored) > with_true) | ((best_overlap(crowded) > 0) & (with_true == 0))
    # A hidden person's box lies over the person who hides them, who must not lose their detection to it.
    excused[true.rows[best_of_each(true.boxes, true.amounts)]] = False
    return excused


def stacked(boxes_by_image: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the image of every box, and all the boxes in one array."""
    images = np.repeat(np.arange(len(boxes_by_image)), [len(boxes) for boxes in boxes_by_image])
    return images, np.concatenate([NO_BOXES, *boxes_by_image])


def search_iou(boxes: np.ndarray) -> np.ndarray:
    """Return the IoU at which a search takes a detection for each true box. Small people get some slack."""
    sides = boxes[:, 2:].astype(np.float64) - boxes[:, :2]
    return np.minimum(MATCH_IOU, sides.prod(1) / (sides + 10).prod(1))


def best_of_each(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the position of each group's largest value, or of the first of them in a tie."""
    order = np.lexsort((-values, groups))
    return order[np.flatnonzero(np.diff(groups[order], prepend=-1))]
