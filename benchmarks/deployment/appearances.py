"""Linking a gallery's detections into appearances. An appearance is a track, as a search's answer calls it."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.deployment.gallery import Gallery, Picture
from common.clustering.tracks import Timeline, link_tracks, timelines
from common.data.order import in_order
from common.data.scenes import Frame


def link_appearances(gallery: Gallery, least_cosine: float) -> np.ndarray:
    """Return each row's appearance, as the row of its first detection."""
    return link_tracks(gallery.people, gallery.starts, recordings(gallery.pictures), least_cosine)


def recordings(pictures: list[Picture]) -> list[Timeline]:
    """Return the timeline of each video, and of each run of numbered images."""
    videos: dict[str, list[tuple[int, float]]] = defaultdict(list)
    images = {}
    for index, picture in enumerate(pictures):
        if picture.seconds is None:
            images[picture.file] = index
        else:
            videos[picture.file].append((index, picture.seconds))
    frames = in_order([Frame(name, Path(name)) for name in images])
    numbered = [[(images[frames[place].name], number) for place, number in timeline] for timeline in timelines(frames)]
    return [*videos.values(), *numbered]
