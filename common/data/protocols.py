"""The protocols in which a query is looked for in the whole test split, less the images that are too near it."""

import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np

from common.data.scenes import NO_BOXES, UNLABELLED, Frame, Protocol, Query, Scene
from common.runtime.errors import UserError

CROSS_TIME = "cross-time"
DEFAULT_GAP = "30s"
CONTEXT_SIZES = (30, 4)  # SeqNet's for PRW

# From the position of a query's image, and some images' positions, to whether each is in the query's gallery.
GalleryRule = Callable[[int, np.ndarray | slice], np.ndarray]


def whole_gallery(name: str, scenes: list[Scene], queries: list[Query], origin: Path) -> Protocol:
    """Build the protocol `all-cameras`, `cross-camera` or `cross-time` on a test split.

    Args:
        name: The protocol. Under any name but the last two, only the query's own image is left out.
        scenes: The test images.
        queries: The people to search for, whose frames must be among the test images.
        origin: The dataset's folder, which messages name.
    """
    position = {scene.frame.name: index for index, scene in enumerate(scenes)}
    if stray := [query.frame.name for query in queries if query.frame.name not in position]:
        raise UserError(f"{origin}: the query image {stray[0]} is not among the test images")
    query_images = [position[query.frame.name] for query in queries]
    in_gallery = _gallery_rule(name, [scene.frame for scene in scenes], origin)

    appearances = _appearances(scenes)
    nowhere = np.zeros((0, 2), np.int64)
    matches = []
    for query, image in zip(queries, query_images, strict=True):
        places = appearances.get(query.identity, nowhere)
        matches.append(places[in_gallery(image, places[:, 0])])
    counts = np.array([len(places) for places in matches], np.int64)
    images, rows = np.concatenate([nowhere, *matches]).T
    return Protocol(
        name,
        scenes,
        queries,
        gallery=lambda query: in_gallery(query_images[query], slice(None)),
        match_query=np.repeat(np.arange(len(queries)), counts),
        match_image=images,
        match_box=np.concatenate([NO_BOXES, *(scene.boxes for scene in scenes)])[rows],
        true_matches=counts,
        context_sizes=CONTEXT_SIZES,
    )


def _appearances(scenes: list[Scene]) -> dict[int, np.ndarray]:
    """For each identity, list the images that show it and the row of its first box in each, among all boxes."""
    first_rows: dict[int, dict[int, int]] = defaultdict(dict)
    count = 0
    for image, scene in enumerate(scenes):
        for row, identity in enumerate(scene.identities.tolist(), count):
            if identity != UNLABELLED:
                first_rows[identity].setdefault(image, row)
        count += len(scene.boxes)
    return {identity: np.array(list(rows.items())) for identity, rows in first_rows.items()}


def _gallery_rule(name: str, frames: list[Frame], origin: Path) -> GalleryRule:
    if name.startswith(CROSS_TIME):
        return _far_in_time(name, frames, origin)
    groups = np.arange(len(frames))
    if name == "cross-camera":
        if any(frame.camera is None for frame in frames):
            raise UserError(f"{origin}: 'cross-camera' needs a camera for every test image")
        groups = np.unique([str(frame.camera) for frame in frames], return_inverse=True)[1]
    return lambda image, others: groups[others] != groups[image]


def _far_in_time(name: str, frames: list[Frame], origin: Path) -> GalleryRule:
    """Keep the other sequences, and what the query's own sequence has more than the gap before or after it."""
    gap = re.fullmatch(rf"{CROSS_TIME}-(\d+(?:\.\d+)?)([sf])", f"{name}-{DEFAULT_GAP}" if name == CROSS_TIME else name)
    if gap is None:
        raise UserError(f"'{name}' gives no gap. Write it in seconds or frames: {CROSS_TIME}-10s, {CROSS_TIME}-250f.")
    if unordered := [frame.name for frame in frames if frame.number is None]:
        raise UserError(f"{origin}: '{name}' needs the order of the test images in time, and {unordered[0]} has none")
    if gap[2] == "s" and (untimed := [frame.name for frame in frames if frame.seconds is None]):
        raise UserError(
            f"{origin}: '{name}' needs a time for every test image, and the data gives {untimed[0]} only a number. "
            f"Give the gap in frames instead, as in {CROSS_TIME}-750f."
        )
    times = np.array([frame.seconds if gap[2] == "s" else frame.number for frame in frames], np.float64)
    sequences = np.unique([str(frame.sequence) for frame in frames], return_inverse=True)[1]
    nearest = float(gap[1]) + 1e-6  # a frame exactly the gap away is left out, however its time was rounded
    return lambda image, others: (sequences[others] != sequences[image]) | (abs(times[others] - times[image]) > nearest)
