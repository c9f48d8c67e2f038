"""Searching a folder or a video for a person: the Python API behind `benchmarks.search`."""

import itertools
import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from platformdirs import user_cache_path

from benchmarks.deployment.gallery_index import Gallery, IndexFile
from benchmarks.runs.fingerprints import fingerprint
from benchmarks.runs.saved_models import load_detector
from common.data.batches import Batch, make_batch
from common.data.images import check_boxes, image_info, read_image
from common.data.listing import IMAGE_SUFFIXES, list_frames
from common.data.scenes import Frame, Query
from common.data.video import read_video
from common.data.views import View, resized
from common.inference.passes import Inference
from common.inference.predictor import MAX_DETECTIONS, MIN_SCORE, People, Predictor
from common.runtime.device import choose_runtime
from common.runtime.errors import UserError, reading, some
from common.runtime.precision import Precision
from common.runtime.progress import log, track

INDEX_VERSION = 1  # an index of another version is never opened, but made again
IMAGES_AT_ONCE, FRAMES_AT_ONCE = 256, 4
FOLDER_DEPTH = 8
CUT_OUT_RATIO = 1.9  # an image this much taller than wide shows one person
FINISHED = "finished"  # the entry that closes a video's index


@dataclass(frozen=True)
class Match:
    file: Path
    seconds: float | None  # into a video
    box: tuple[float, ...]
    similarity: float  # the cosine, times the detection's score
    score: float

    def pixels(self) -> np.ndarray:
        if self.seconds is None:
            return read_image(self.file)
        with closing(read_video(self.file, 1.0, self.seconds)) as frames:
            return next(frames)[1]


@dataclass(frozen=True)
class Result:
    box: tuple[float, ...]  # the query's
    matches: list[Match]  # best first


class PersonSearch:
    """A model and an indexed gallery. Only pictures that are new or changed since the last time are looked at."""

    def __init__(
        self,
        checkpoint: str | Path,
        gallery: str | Path,
        every: float = 0.5,
        precision: Precision = "auto",
        method: str | None = None,
        cache: Path | None = None,
    ) -> None:
        """`every` is the seconds between a video's frames. `method` names a class from outside the package."""
        self.path = Path(gallery).expanduser().resolve()
        if not self.path.exists():
            raise UserError(f"{gallery}: no such folder or video")
        if not every > 0:
            raise UserError("--every must be over 0")
        self.is_video = self.path.is_file() and self.path.suffix.lower() not in IMAGE_SUFFIXES
        self.folder = self.path if self.path.is_dir() else self.path.parent
        runtime = choose_runtime(precision)
        detector = load_detector(Path(checkpoint), runtime.device, method)
        self._inference, self._predictor = Inference(detector, runtime), Predictor(detector, runtime.dtype)
        options = f"{INDEX_VERSION} {runtime.precision} {self.is_video and every}".encode()
        key = fingerprint([Path(checkpoint).read_bytes(), os.fsencode(self.path), options])
        self.index = IndexFile((cache or user_cache_path("uda-person-search") / "galleries") / f"{key}.sqlite")
        self.unreadable: list[str] = []  # why each picture that was passed over could not be read
        self._every = every

    @cached_property
    def gallery(self) -> Gallery:
        """Indexed and loaded on first use."""
        if self.is_video:
            self._index_video()
        else:
            self._index_images()
        return self.index.load(self._predictor.detector.search_size)

    def find(self, image: str | Path, box: Sequence[float] | None = None, top: int = 10) -> Result:
        """The `top` people most like the one in `box`, outside the query's own image.

        Without a box, the query is the whole image if it is a cut-out, and otherwise its largest person.
        """
        if top < 1:
            raise UserError("--top must be at least 1")
        path = Path(image).expanduser().resolve()
        corners, embedding = self._query(Frame(path.name, path), box)
        gallery = self.gallery
        matches: list[Match] = []
        for row, similarity in zip(*gallery.nearest(embedding, top + MAX_DETECTIONS), strict=True):
            name = gallery.names[gallery.pictures[row]]
            file, seconds = (self.path, float(name)) if self.is_video else (self.folder / name, None)
            if len(matches) < top and file.resolve() != path:
                place = tuple(gallery.boxes[row].tolist())
                matches.append(Match(file, seconds, place, float(similarity), float(gallery.scores[row])))
        return Result(corners, matches)

    def _batch(self, images: list[np.ndarray], zoom: float = 1.0) -> Batch:
        views = [View(Frame("", self.path), zoom=zoom)] * len(images)
        config, device = self._predictor.detector.config, self._predictor.device
        return make_batch([torch.from_numpy(pixels) for pixels in images], views, config, device)

    def _query(self, frame: Frame, box: Sequence[float] | None) -> tuple[tuple[float, ...], np.ndarray]:
        pixels, predictor, zoom = read_image(frame.path), self._predictor, 1.0
        height, width, _ = pixels.shape
        if box is None and height >= CUT_OUT_RATIO * width:
            # Resized like a scene, the person would be far larger than any that the network has seen.
            config = predictor.detector.config
            box, zoom = (0, 0, width, height), min(config.short_side / 2 / resized(height, width, config)[0], 1.0)
        batch = self._batch([pixels], zoom)
        features = predictor.features(batch)
        if box is None:
            people = predictor.candidates(batch, features)[0].suppressed()
            if not len(people.boxes):
                raise UserError(f"{frame.path}: no person was detected in it. Give one with --box X1 Y1 X2 Y2.")
            box = people.boxes[(people.boxes[:, 2:] - people.boxes[:, :2]).prod(1).argmax()].tolist()
            if len(people.boxes) > 1:
                log.info("Taking the largest of the query image's %d people. --box picks another.", len(people.boxes))
        corners = tuple(float(value) for value in box)
        if not (np.isfinite(corners).all() and corners[2] > corners[0] and corners[3] > corners[1]):
            raise UserError(f"the box {corners} is empty: it must be x1, y1, x2, y2, not a width and height")
        check_boxes([Query(frame, corners, 0)])
        return corners, predictor.embed(batch, features, [np.array([corners], np.float32)])[0][0]

    def _index_images(self) -> None:
        with reading(self.path, "gallery"):
            frames = list_frames(self.path, FOLDER_DEPTH) if self.path.is_dir() else [Frame(self.path.name, self.path)]
        if not frames:
            raise UserError(f"{self.path}: it holds no images")
        stamps, known = {frame.name: _stamp(frame.path) for frame in frames}, self.index.stamps()
        self.index.remove(name for name, stamp in known.items() if stamps.get(name) != stamp)
        todo = [frame for frame in frames if known.get(frame.name) != stamps[frame.name]]
        for start in track(range(0, len(todo), IMAGES_AT_ONCE), -(-len(todo) // IMAGES_AT_ONCE), "indexing"):
            if part := [frame for frame in todo[start : start + IMAGES_AT_ONCE] if self._readable(frame)]:
                found = zip(part, self._inference.detect(part, MIN_SCORE, "these images", colours=True), strict=True)
                self.index.add((f.name, stamps[f.name], people[people.scores > MIN_SCORE]) for f, people in found)
        if self.unreadable:
            log.warning("Passed over %d unreadable images: %s", len(self.unreadable), some(self.unreadable, 3))

    def _readable(self, frame: Frame) -> bool:
        try:
            image_info(frame)
        except UserError as error:
            self.unreadable.append(str(error))
            return False
        return True

    def _index_video(self) -> None:
        stamp, known = _stamp(self.path), self.index.stamps()
        if known.get(FINISHED) == stamp:
            return
        self.index.remove(name for name, old in known.items() if old != stamp)
        frames = ((str(at), pixels) for at, pixels in read_video(self.path, self._every) if known.get(str(at)) != stamp)
        predictor = self._predictor
        for part in track(iter(lambda: list(itertools.islice(frames, FRAMES_AT_ONCE)), []), None, "indexing"):
            batch = self._batch([pixels for _, pixels in part])
            found = predictor.candidates(batch, predictor.features(batch))
            self.index.add((name, stamp, people.suppressed()) for (name, _), people in zip(part, found, strict=True))
        self.index.add([(FINISHED, stamp, People(np.zeros((0, 4)), np.zeros(0), np.zeros((0, 0))))])


def _stamp(path: Path) -> str:
    try:
        status = path.stat()
    except OSError:  # a broken link, which is reported when it is read
        return ""
    return f"{status.st_size} {status.st_mtime_ns}"
