"""Linking detections into appearances. An appearance is one person's unbroken stay in view of one camera."""

import statistics
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import numpy as np

from benchmarks.deployment.gallery import Gallery, Picture
from common.data.order import in_order, sequences
from common.data.scenes import Frame
from common.inference.predictor import People

MAX_STEPS = 3.5  # an appearance goes on if the person is missed in up to two frames
MAX_SHIFT = 1.0  # of a box's centre from one frame to the next, in the person's heights
MAX_GROWTH = 1.5  # of a box's height between two linked frames


def link_appearances(gallery: Gallery, least_cosine: float) -> np.ndarray:
    """Return each row's appearance, as the row of its first detection.

    A detection continues an appearance if their boxes are near, their cosine is at least `least_cosine`, and each
    is the other's most similar such candidate.
    """
    appearances = np.arange(len(gallery.people.scores))
    for pictures, times in recordings(gallery.pictures):
        last_rows, last_times = np.zeros(0, int), np.zeros(0)  # of the appearances that may still go on
        for picture, time in zip(pictures, times, strict=True):
            rows = np.arange(gallery.starts[picture], gallery.starts[picture + 1])
            if not len(rows):
                continue
            recent = time - last_times < MAX_STEPS
            last_rows, last_times = last_rows[recent], last_times[recent]
            earlier, later = _links(gallery.people[last_rows], gallery.people[rows], time - last_times, least_cosine)
            appearances[rows[later]] = appearances[last_rows[earlier]]
            last_rows = np.concatenate([np.delete(last_rows, earlier), rows])
            last_times = np.concatenate([np.delete(last_times, earlier), np.full(len(rows), time)])
    return appearances


def recordings(pictures: list[Picture]) -> list[tuple[list[int], list[float]]]:
    """Return each video and each run of numbered images as its pictures, and their times in its usual steps."""
    timelines: dict[str, list[tuple[int, float]]] = defaultdict(list)
    images = {}
    for index, picture in enumerate(pictures):
        if picture.seconds is None:
            images[picture.file] = index
        else:
            timelines[picture.file].append((index, picture.seconds))
    frames = sequences(in_order([Frame(name, Path(name)) for name in images]))
    numbered = [[(images[frame.name], float(frame.number or 0)) for frame in sequence] for sequence in frames]
    in_steps = []
    for timeline in (*timelines.values(), *numbered):
        indices, times = zip(*timeline, strict=True)
        step = statistics.median_low([later - earlier for earlier, later in pairwise(times) if later > earlier] or [1])
        in_steps.append((list(indices), [time / step for time in times]))
    return in_steps


def _links(earlier: People, later: People, steps: np.ndarray, least_cosine: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the linked pairs, as positions in `earlier` and in `later`. `steps` is the age of each of `earlier`."""
    if not len(steps):
        return np.zeros(0, int), np.zeros(0, int)
    old, new = earlier.boxes[:, None], later.boxes[None]
    old_heights, new_heights = old[..., 3] - old[..., 1], new[..., 3] - new[..., 1]
    taller, shorter = np.maximum(old_heights, new_heights), np.minimum(old_heights, new_heights)
    shifts = np.linalg.norm((new - old)[..., :2] + (new - old)[..., 2:], axis=-1) / 2
    near = (shifts <= MAX_SHIFT * steps[:, None] * taller) & (taller <= MAX_GROWTH * shorter) & (steps[:, None] > 0)
    cosines = np.where(near, earlier.embeddings @ later.embeddings.T, -np.inf)
    best = cosines.argmax(1)
    mutual = cosines.argmax(0)[best] == np.arange(len(best))
    linked = np.flatnonzero(mutual & (cosines.max(1) >= least_cosine))
    return linked, best[linked]
