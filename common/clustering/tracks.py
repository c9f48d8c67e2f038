"""Linking detections in neighbouring frames into tracks. A track is one person's unbroken stay in view of a camera."""

import statistics
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from common.data.order import sequences
from common.data.scenes import Frame
from common.inference.predictor import People

MAX_STEPS = 3.5  # A track goes on if the person is missed in up to two frames.
MAX_SHIFT = 1.0  # of a box's centre from one frame to the next, in the person's heights
MAX_GROWTH = 1.5  # of a box's height between two linked frames

# One recording's images in the order of time: each one's position in a list of images, and its time in any unit.
Timeline = Sequence[tuple[int, float]]


def timelines(frames: Sequence[Frame]) -> list[Timeline]:
    """Return the timeline of each recording among the frames. Frames that have no order are in none."""
    positions = {frame: position for position, frame in enumerate(frames)}
    return [[(positions[frame], frame.number or 0) for frame in sequence] for sequence in sequences(frames)]


def link_tracks(people: People, starts: np.ndarray, recordings: Iterable[Timeline], least_cosine: float) -> np.ndarray:
    """Return each detection's track, as the row of its first detection.

    A detection continues a track if their boxes are near, their cosine is at least `least_cosine`, and each is the
    other's most similar such candidate.

    Args:
        people: The detections of all images, image after image.
        starts: Each image's first row in `people`, and then the number of rows.
        recordings: The images that have an order.
        least_cosine: How alike two linked detections must look.
    """
    tracks = np.arange(len(people.scores))
    for timeline in recordings:
        last_rows, last_times = np.zeros(0, int), np.zeros(0)  # of the tracks that may still go on
        for image, time in _in_usual_steps(timeline):
            rows = np.arange(starts[image], starts[image + 1])
            if not len(rows):
                continue
            recent = time - last_times < MAX_STEPS
            last_rows, last_times = last_rows[recent], last_times[recent]
            earlier, later = _links(people[last_rows], people[rows], time - last_times, least_cosine)
            tracks[rows[later]] = tracks[last_rows[earlier]]
            last_rows = np.concatenate([np.delete(last_rows, earlier), rows])
            last_times = np.concatenate([np.delete(last_times, earlier), np.full(len(rows), time)])
    return tracks


def _in_usual_steps(timeline: Timeline) -> Timeline:
    """Return the timeline in the unit of its usual step from one image to the next."""
    gaps = [later - earlier for (_, earlier), (_, later) in pairwise(timeline) if later > earlier]
    step = statistics.median_low(gaps or [1])
    return [(image, time / step) for image, time in timeline]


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
