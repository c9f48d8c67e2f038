"""What a search returns."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from benchmarks.deployment.gallery_files import read_still
from common.data.video import Video

DEFAULT_STRANGER_RATE = 0.1


@dataclass(frozen=True)
class Span:
    """The stretch of a video, or of numbered images, over which one person stays in view."""

    frames: int  # those in which the person was detected
    first_file: Path
    last_file: Path
    start_seconds: float | None  # both are None unless the files are a video
    end_seconds: float | None


@dataclass(frozen=True)
class Match:
    """One appearance of a person, shown by its detection that is most like the query."""

    file: Path
    seconds: float | None  # into a video
    box: tuple[float, ...]
    similarity: float  # the cosine, times the detection's score
    score: float  # the detector's, for this being a person
    confidence: float | None  # the chance that no stranger in the gallery would be this similar, if it is calibrated
    accepted: bool  # whether the similarity reaches the threshold
    span: Span
    checksum: int | None = field(default=None, repr=False)  # of a video frame

    def pixels(self) -> np.ndarray:
        """Return the image or video frame, as (H, W, 3) uint8 RGB."""
        return next(pictures_of([self]))[1]


def pictures_of(matches: Sequence[Match]) -> Iterator[tuple[Match, np.ndarray]]:
    """Yield each match with its pixels, in any order. No video is decoded from its start more than once."""
    by_video = defaultdict(list)
    for match in matches:
        if match.seconds is None:
            yield match, read_still(match.file)
        else:
            by_video[match.file].append(match)
    for path, in_video in by_video.items():
        for frame in Video(path).fetch({match.seconds or 0.0: match.checksum or 0 for match in in_video}):
            yield from ((match, frame.pixels) for match in in_video if match.seconds == frame.seconds)


@dataclass(frozen=True)
class Coverage:
    """What a search looked at, and what it could not. Files are named by their path within the gallery."""

    images: int
    videos: int
    video_frames: int
    people: int  # the detections in all of them
    not_searched: dict[str, str]  # the reason, for each file of which nothing was searched
    partly_searched: dict[str, str]  # what is missing, for each file of which only a part was
    other_files: int  # notes, annotations and the like, which show nobody

    @property
    def complete(self) -> bool:
        return not (self.not_searched or self.partly_searched)


@dataclass(frozen=True)
class Result:
    """The answer to one query."""

    box: tuple[float, ...]  # the query's
    matches: list[Match]  # best first, whether accepted or not
    accepted: int  # the number of accepted matches, with those that `top` leaves out
    threshold: float
    stranger_rate: float | None  # the expected share of absent people for whom a stranger reaches the threshold
    coverage: Coverage
    unsure: bool  # whether only the allowance for look-alikes keeps the best match from being accepted

    @property
    def found(self) -> bool:
        return self.accepted > 0
