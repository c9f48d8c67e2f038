"""Finding the detections that never move. Before a fixed camera they are signs, posts and windows, and not people."""

import numpy as np

from common.clustering.tracks import timelines
from common.data.scenes import Frame, box_iou
from common.inference.predictor import People

SAME_PLACE_IOU = 0.6
WITNESSES = 32  # A box is looked for in so many frames, spread over its recording. Shorter recordings are left alone.
LEAST_SHARE = 0.5  # It is a fixture if this share of them has a detection in the same place.


def without_fixtures(detections: list[People], frames: list[Frame]) -> list[People]:
    """Return each frame's detections, less those that stay in one place for half of their recording."""
    kept = list(detections)
    for timeline in timelines(frames):
        images = [image for image, _ in timeline]
        if len(images) < WITNESSES:
            continue
        witnesses = [detections[images[index]].boxes for index in np.linspace(0, len(images) - 1, WITNESSES, dtype=int)]
        seen = np.concatenate(witnesses)
        seen_by = np.repeat(np.eye(WITNESSES, dtype=bool), list(map(len, witnesses)), axis=0)
        for image in images:
            same_place = box_iou(detections[image].boxes[:, None], seen) >= SAME_PLACE_IOU
            kept[image] = detections[image][(same_place @ seen_by).mean(1) < LEAST_SHARE]
    return kept
