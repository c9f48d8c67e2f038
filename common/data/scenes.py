"""The records that readers return. Boxes are x1, y1, x2, y2 in the image's own pixels."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from common.runtime.errors import UserError

UNLABELLED = -1
DOUBTFUL = -3  # in the place of an identity: a pseudo-box that may or may not show a person
MAX_PEOPLE_PER_IMAGE = 2000
NO_BOXES = np.zeros((0, 4), np.float32)


@dataclass(frozen=True)
class Frame:
    """An image, and where and when it was taken. This is all that an adaptive method gets of the target.

    The last four fields are None where the data does not give them, and take no part in comparisons.
    """

    name: str  # unique within its split; a predictions file calls the image by it
    path: Path
    camera: str | None = field(default=None, compare=False)
    sequence: str | None = field(default=None, compare=False)  # one unbroken recording from one camera
    number: int | None = field(default=None, compare=False)  # grows with time within the sequence, maybe in jumps
    seconds: float | None = field(default=None, compare=False)  # the time within the sequence


@dataclass(frozen=True)
class Scene:
    """A frame with the people in it."""

    frame: Frame
    boxes: np.ndarray  # (N, 4) float32
    identities: np.ndarray  # (N,) int64, UNLABELLED for a bystander
    # A detection of these people, or within these regions, is neither right nor wrong.
    ignored: np.ndarray = field(default_factory=lambda: NO_BOXES)  # (K, 4)
    crowds: np.ndarray = field(default_factory=lambda: NO_BOXES)  # (C, 4)
    stated_size: tuple[int, int] | None = None  # the width and height that the annotation gives the image


@dataclass(frozen=True)
class Query:
    """A person to search for."""

    frame: Frame
    box: tuple[float, ...]
    identity: int


@dataclass(frozen=True)
class Protocol:
    """Where each query is looked for, and where it truly is. Images are positions in `scenes`."""

    name: str
    scenes: list[Scene]
    queries: list[Query]
    gallery: Callable[[int], np.ndarray]  # a query's position to a mask over the images
    match_query: np.ndarray  # (M,) ascending; one entry per query and image that holds the person
    match_image: np.ndarray  # (M,)
    match_box: np.ndarray  # (M, 4)
    true_matches: np.ndarray  # (Q,) what recall divides by: an image listed twice counts twice
    context_sizes: tuple[int, int]  # k1 and k2 of context matching
    sampled: bool = False  # whether each gallery is a sample, which any other test image could join
    # A track that is never visible has no query, but a predictions file may have a row for it, at these positions.
    hidden_queries: tuple[int, ...] = ()

    @cached_property
    def positions(self) -> dict[Frame, int]:
        return {scene.frame: index for index, scene in enumerate(self.scenes)}

    @property
    def frames(self) -> list[Frame]:
        """All the images that scoring needs: the test images, then any query image that is not among them."""
        scenes, queries = [scene.frame for scene in self.scenes], [query.frame for query in self.queries]
        return list(dict.fromkeys(scenes + queries))


def make_scene(frame: Frame, boxes: np.ndarray, identities: np.ndarray, origin: Path) -> Scene:
    """Make a scene from what the annotation file `origin` says. Boxes of no width or height are dropped."""
    if len(boxes) > MAX_PEOPLE_PER_IMAGE:
        raise UserError(f"{origin}: {frame.name} has {len(boxes):,} boxes, over the limit of {MAX_PEOPLE_PER_IMAGE:,}")
    if identities.shape != (len(boxes),):
        raise UserError(f"{origin}: {frame.name} has {len(boxes):,} boxes but {identities.size:,} identities")
    if not (np.abs(boxes) <= np.finfo(np.float32).max).all():
        raise UserError(f"{origin}: a box of {frame.name} is not a finite number")
    keep = (boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])
    identities = np.maximum(identities[keep], UNLABELLED).astype(np.int64)
    return Scene(frame, boxes[keep].astype(np.float32), identities)


def corners(boxes: np.ndarray) -> np.ndarray:
    """Turn x, y, w, h into corners. MATLAB stores small boxes as uint8, which would overflow, so this is float64."""
    boxes = np.array(boxes, dtype=np.float64).reshape(-1, 4)
    boxes[:, 2:] += boxes[:, :2]
    return boxes


def renumber(scenes: list[Scene]) -> list[Scene]:
    """Return the same scenes with identities 0, 1, 2, ... in their old order."""
    known = np.unique(np.concatenate([[UNLABELLED], *(scene.identities for scene in scenes)]))
    return [replace(scene, identities=np.searchsorted(known, scene.identities) - 1) for scene in scenes]


def box_area(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def box_intersection(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    sides = (np.minimum(first[..., 2:], second[..., 2:]) - np.maximum(first[..., :2], second[..., :2])).clip(min=0)
    return sides[..., 0] * sides[..., 1]


def box_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the intersection over union of two broadcastable (..., 4) arrays."""
    shared = box_intersection(first, second)
    return shared / np.maximum(box_area(first) + box_area(second) - shared, 1e-12)
