"""The records that readers return. Boxes are x1, y1, x2, y2 in the image's own pixels."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from common.runtime.errors import UserError

UNLABELLED = -1
MAX_PEOPLE_PER_IMAGE = 2000


@dataclass(frozen=True)
class Frame:
    """An image and nothing else: all that an adaptive method gets of the target."""

    name: str
    path: Path


@dataclass(frozen=True)
class Scene:
    frame: Frame
    boxes: np.ndarray  # (N, 4) float32
    identities: np.ndarray  # (N,) int64, UNLABELLED for a bystander
    camera: str | None = None


@dataclass(frozen=True)
class Query:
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

    @cached_property
    def positions(self) -> dict[Frame, int]:
        return {scene.frame: index for index, scene in enumerate(self.scenes)}

    @property
    def frames(self) -> list[Frame]:
        """The test images, then any query image that is not among them."""
        scenes, queries = [scene.frame for scene in self.scenes], [query.frame for query in self.queries]
        return list(dict.fromkeys(scenes + queries))


def make_scene(
    frame: Frame, boxes: np.ndarray, identities: np.ndarray, origin: Path, camera: str | None = None
) -> Scene:
    """A scene from what the annotation file `origin` says. Boxes of no width or height are dropped."""
    if len(boxes) > MAX_PEOPLE_PER_IMAGE:
        raise UserError(f"{origin}: {frame.name} has {len(boxes):,} boxes, over the limit of {MAX_PEOPLE_PER_IMAGE:,}")
    if not np.isfinite(boxes).all():
        raise UserError(f"{origin}: a box of {frame.name} is not a finite number")
    keep = (boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])
    identities = np.maximum(identities[keep], UNLABELLED).astype(np.int64)
    return Scene(frame, boxes[keep].astype(np.float32), identities, camera)


def corners(boxes: np.ndarray) -> np.ndarray:
    """x, y, w, h to corners, in float64: MATLAB stores small boxes as uint8, which would overflow."""
    boxes = np.array(boxes, dtype=np.float64).reshape(-1, 4)
    boxes[:, 2:] += boxes[:, :2]
    return boxes


def renumber(scenes: list[Scene]) -> list[Scene]:
    """The same scenes with identities 0, 1, 2, ... in their old order."""
    known = np.unique(np.concatenate([[UNLABELLED], *(scene.identities for scene in scenes)]))
    return [replace(scene, identities=np.searchsorted(known, scene.identities) - 1) for scene in scenes]


def box_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union of two broadcastable (..., 4) arrays."""
    sides = np.minimum(first[..., 2:], second[..., 2:]) - np.maximum(first[..., :2], second[..., :2])
    shared = sides.clip(min=0).prod(-1)
    areas = (first[..., 2:] - first[..., :2]).prod(-1) + (second[..., 2:] - second[..., :2]).prod(-1)
    return shared / np.maximum(areas - shared, 1e-12)
