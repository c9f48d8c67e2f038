"""Pictures of what a method taught itself: its pseudo-boxes on the frames, and the clusters that it made of them."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.inspection.matches import NothingToDrawError
from benchmarks.rendering import pictures
from common.adaptation.diagnostics import NOBODY, true_identities
from common.data.images import read_image
from common.data.scenes import UNLABELLED, Frame, Scene, box_iou
from common.evaluation.detections import MATCH_IOU

FRAMES, CLUSTERS, BOXES_PER_CLUSTER = 12, 8, 12


@dataclass(frozen=True)
class PseudoLabels:
    """The N pseudo-boxes of one epoch, on the target's training frames."""

    frames: list[Frame]
    images: np.ndarray  # (N,) each box's position in `frames`, in ascending order
    boxes: np.ndarray  # (N, 4)
    clusters: np.ndarray | None  # (N,) equal for boxes that are taken for one person; None if the method has none
    truth: list[Scene] | None  # the annotations of `frames`, if the target has any

    @cached_property
    def identities(self) -> np.ndarray | None:
        """Each box's true identity, which is UNLABELLED for a bystander and NOBODY for a false box."""
        return None if self.truth is None else true_identities(self.images, self.boxes, self.truth)


def draw_pseudo_boxes(labels: PseudoLabels, path: Path) -> None:
    """Draw frames from all over the target with their pseudo-boxes and, if it is annotated, the people they miss."""
    tiles = [_frame_tile(labels, image) for image in pictures.spread(range(len(labels.frames)), FRAMES)]
    heading = f"{len(labels.boxes):,} pseudo-boxes in {len(labels.frames):,} frames."
    if labels.truth is not None:
        heading += " Green boxes match a true one and red ones do not. Yellow marks a person without a pseudo-box."
    pictures.save_sheet(pictures.wrapped(tiles), path, heading)


def _frame_tile(labels: PseudoLabels, image: int) -> Image.Image:
    frame, rows = labels.frames[image], np.flatnonzero(labels.images == image)
    boxes = labels.boxes[rows]
    if labels.truth is None or labels.identities is None:
        drawn = [pictures.Box(box, pictures.MATCH) for box in boxes.tolist()]
        return pictures.tile(read_image(frame.path), drawn, f"{len(boxes)} boxes\n{frame.name}")
    true_boxes, right = labels.truth[image].boxes, labels.identities[rows] != NOBODY
    missed = true_boxes[(box_iou(true_boxes[:, None], boxes) < MATCH_IOU).all(1)]
    groups = ((missed, pictures.MISSED), (boxes[~right], pictures.WRONG), (boxes[right], pictures.RIGHT))
    drawn = [pictures.Box(box, colour) for group, colour in groups for box in group.tolist()]
    caption = f"{right.sum()} right, {(~right).sum()} false, {len(missed)} missed\n{frame.name}"
    return pictures.tile(read_image(frame.path), drawn, caption)


def draw_clusters(labels: PseudoLabels, path: Path) -> None:
    """Draw a row of boxes for each of some clusters, from the largest down to the smallest with two boxes."""
    if labels.clusters is None:
        raise NothingToDrawError(f"{path}: this method makes no clusters")
    sizes = Counter(cluster for cluster in labels.clusters.tolist() if cluster >= 0)
    clusters = [cluster for cluster, size in sizes.most_common() if size > 1]
    if not clusters:
        raise NothingToDrawError(f"{path}: no two pseudo-boxes share a cluster")
    rows = [_cluster_row(labels, np.flatnonzero(labels.clusters == c)) for c in pictures.spread(clusters, CLUSTERS)]
    alone = len(labels.boxes) - sum(sizes[cluster] for cluster in clusters)
    heading = f"{len(rows)} of {len(clusters):,} clusters, one to a row. Another {alone:,} boxes are in no cluster."
    if labels.truth is not None:
        heading += "\nGreen is the cluster's commonest identity, red is anyone or anything else, grey has no identity."
    pictures.save_sheet(rows, path, heading)


def _cluster_row(labels: PseudoLabels, members: np.ndarray) -> list[Image.Image]:
    identities = labels.identities
    known = Counter([] if identities is None else identities[members][identities[members] >= 0].tolist())
    commonest = max(known, key=known.__getitem__, default=None)
    tiles: list[Image.Image] = []
    for row in pictures.spread(members.tolist(), BOXES_PER_CLUSTER):
        colour, name = (pictures.MATCH, "") if identities is None else _verdict(int(identities[row]), commonest)
        caption = name if tiles else f"{name}\n{len(members):,} boxes"
        pixels, box = read_image(labels.frames[labels.images[row]].path), labels.boxes[row].tolist()
        tiles.append(pictures.tile(pixels, [pictures.Box(box, colour)], caption, True, pictures.PORTRAIT))
    return tiles


def _verdict(identity: int, commonest: int | None) -> tuple[str, str]:
    if identity == UNLABELLED:
        return pictures.FAINT, "bystander"
    if identity == NOBODY:
        return pictures.WRONG, "false box"
    return pictures.RIGHT if identity == commonest else pictures.WRONG, f"identity {identity}"
