"""Searching images and videos for a person: the Python API behind `benchmarks.search`."""

import math
import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.deployment import gallery_index
from benchmarks.deployment.appearances import link_appearances
from benchmarks.deployment.calibration import FIXED_THRESHOLD, Calibration, linking_cosine, stranger_pairs
from benchmarks.deployment.gallery import Gallery
from benchmarks.deployment.gallery_files import GalleryFiles
from benchmarks.deployment.indexing import Indexer
from benchmarks.deployment.query import QueryPicture
from benchmarks.deployment.search_models import OffTheShelfModel, SearchModel, TrainedModel
from benchmarks.deployment.search_results import DEFAULT_STRANGER_RATE, Coverage, Match, Result, Span
from benchmarks.runs.fingerprints import fingerprint
from common.data.cache import cache_folder
from common.data.listing import natural
from common.inference.config import PublicDetectorConfig
from common.runtime.errors import UserError, some
from common.runtime.precision import Precision
from common.runtime.progress import log
from common.settings import build, field_names, flag


class PersonSearch:
    """A model and an indexed gallery. Only files that are new or changed since the last time are looked at.

    Args:
        checkpoint: A run's `checkpoint.pt`, or None for the off-the-shelf pipeline.
        gallery: A video, an image, or a folder that holds any of them at any depth.
        every: The seconds between the frames that are taken from a video.
        precision: The precision that a checkpoint runs in.
        method: For a checkpoint of your own method, its class or "package.module:Class".
        cache: The folder for the index. By default it lies in the user's cache folder.
        detector_settings: The off-the-shelf pipeline's settings, such as `detector` and `detector_short_side`.
    """

    def __init__(
        self,
        checkpoint: str | Path | None = None,
        gallery: str | Path | None = None,
        every: float = 0.5,
        precision: Precision = "auto",
        method: Any = None,
        cache: str | Path | None = None,
        **detector_settings: Any,
    ) -> None:
        if gallery is None:
            raise UserError("a search needs a gallery: PersonSearch(gallery=...)")
        self.path = Path(gallery).expanduser().resolve()
        if not self.path.exists():
            raise UserError(f"{gallery}: no such folder or video")
        if not 0.001 <= every < math.inf:
            raise UserError("--every must be at least 0.001 seconds")
        self._files, self._every = GalleryFiles.of(self.path), float(every)
        self.folder = self._files.folder
        self._model = _load_model(checkpoint, precision, method, detector_settings)
        settings = f"{gallery_index.VERSION} {self._model.identity} {self._every}"
        key = fingerprint([os.fsencode(settings), os.fsencode(self.path)])
        folder = cache_folder() / "galleries" if cache is None else Path(cache).expanduser()
        self.index = gallery_index.GalleryIndex(folder / f"{key}.sqlite")

    def find(
        self,
        image: str | Path | QueryPicture,
        box: Sequence[float] | None = None,
        top: int = 10,
        *,
        at: float | None = None,
        stranger_rate: float = DEFAULT_STRANGER_RATE,
        threshold: float | None = None,
        merge: bool = True,
    ) -> Result:
        """Return the `top` appearances that are most like a person, outside the query's own picture.

        Args:
            image: An image that shows the person, or a video together with `at`.
            box: The person's x1, y1, x2, y2. By default it is the whole of a cut-out, or else the largest person.
            top: The most matches to return.
            at: The time of the query's frame in a video, in seconds.
            stranger_rate: The share of searches for an absent person in which a stranger may be accepted.
            threshold: The similarity from which a match is accepted, in place of the calibrated one.
            merge: Whether neighbouring frames of one appearance are one match. Otherwise each detection is.
        """
        if top < 1:
            raise UserError("--top must be at least 1")
        if not 0 < stranger_rate < 1:
            raise UserError("--stranger-rate must lie between 0 and 1")
        if threshold is not None and not math.isfinite(threshold):
            raise UserError("--threshold must be a finite number")
        query = image if isinstance(image, QueryPicture) else QueryPicture.read(image, box, at)
        query_box, embedding = query.embed(self._model)
        searched = self._other_pictures(query)
        coverage, calibration = self._coverage(searched), self._calibration_for(embedding)
        usual_threshold = _threshold(self.calibration, stranger_rate) if threshold is None else threshold
        threshold = _threshold(calibration, stranger_rate) if threshold is None else threshold

        similarities = self.gallery.similarities(embedding)
        rows = np.argsort(-similarities, kind="stable")
        rows = rows[searched[self.gallery.picture_of[rows]]]
        if merge:  # each appearance keeps its best row
            rows = rows[np.sort(np.unique(self._appearances[rows], return_index=True)[1])]
        matches = [self._match(row, float(similarities[row]), threshold, calibration, merge) for row in rows[:top]]
        accepted = int((similarities[rows].astype(float) >= threshold).sum())
        expected_rate = round(1 - calibration.confidence(threshold), 6) if calibration else None
        unsure = bool(matches) and usual_threshold <= matches[0].similarity < threshold
        return Result(query_box, matches, accepted, threshold, expected_rate, coverage, unsure)

    @cached_property
    def gallery(self) -> Gallery:
        """The gallery's pictures and people, which are indexed and loaded on first use."""
        if self._faults:
            listed = some((f"{name} ({reason})" for name, reason in self._faults.items()), 3)
            log.warning("Not all of the gallery can be searched: %s", listed)
        return self.index.load(self._model.embedding_size)

    @cached_property
    def calibration(self) -> Calibration | None:
        """How similar this gallery's strangers are, or None if too few people share a picture."""
        return Calibration.fit(self.gallery, self._appearances, self._strangers)

    @cached_property
    def _faults(self) -> dict[str, str]:
        return Indexer(self._files, self.index, self._model, self._every).update()

    @cached_property
    def _strangers(self) -> np.ndarray:
        return stranger_pairs(self.gallery)

    @cached_property
    def _appearances(self) -> np.ndarray:
        gallery, strangers = self.gallery, self._strangers
        return self.index.appearances(gallery, lambda: link_appearances(gallery, linking_cosine(gallery, strangers)))

    def _calibration_for(self, embedding: np.ndarray) -> Calibration | None:
        if self.calibration is None:
            return None
        return self.calibration.for_query((self.gallery.people.embeddings @ embedding)[self._strangers])

    def _other_pictures(self, query: QueryPicture) -> np.ndarray:
        """Return a mask over the gallery's pictures that leaves out the query's own, under any of its names."""
        pictures, stamp = self.gallery.pictures, gallery_index.stamp_of(query.path)
        names = [name for name in self.index.files_with(stamp) if query.path.samefile(self.folder / name)]
        return np.array([picture.file not in names or picture.seconds != query.seconds for picture in pictures], bool)

    def _coverage(self, searched: np.ndarray) -> Coverage:
        gallery = self.gallery
        pictures = [gallery.pictures[index] for index in np.flatnonzero(searched)]
        if not pictures:
            reasons = some((f"{name}: {reason}" for name, reason in self._faults.items()), 3)
            reasons = reasons or "it holds no image or video" + (" but the query" if gallery.pictures else "")
            raise UserError(f"{self.path}: nothing could be searched: {reasons}")
        indexed = {picture.file for picture in gallery.pictures}
        frames = [picture.file for picture in pictures if picture.seconds is not None]
        return Coverage(
            images=len(pictures) - len(frames),
            videos=len(set(frames)),
            video_frames=len(frames),
            people=int(np.diff(gallery.starts)[searched].sum()),
            not_searched={name: reason for name, reason in self._faults.items() if name not in indexed},
            partly_searched={name: reason for name, reason in self._faults.items() if name in indexed},
            other_files=len(self._files.sidecars),
        )

    def _match(
        self, row: int, similarity: float, threshold: float, calibration: Calibration | None, merge: bool
    ) -> Match:
        gallery = self.gallery
        rows = np.flatnonzero(self._appearances == self._appearances[row]) if merge else np.array([row])
        in_view = [gallery.pictures[index] for index in gallery.picture_of[rows]]
        in_view.sort(key=lambda picture: (natural(picture.file), picture.seconds))
        picture, first, last = gallery.pictures[gallery.picture_of[row]], in_view[0], in_view[-1]
        return Match(
            file=self.folder / picture.file,
            seconds=picture.seconds,
            box=tuple(gallery.people.boxes[row].tolist()),
            similarity=similarity,
            score=float(gallery.people.scores[row]),
            confidence=calibration.confidence(similarity) if calibration else None,
            accepted=similarity >= threshold,
            span=Span(len(in_view), self.folder / first.file, self.folder / last.file, first.seconds, last.seconds),
            checksum=picture.checksum,
        )


def _threshold(calibration: Calibration | None, stranger_rate: float) -> float:
    return calibration.threshold(stranger_rate) if calibration else FIXED_THRESHOLD


def _load_model(
    checkpoint: str | Path | None, precision: Precision, method: Any, detector_settings: dict[str, Any]
) -> SearchModel:
    for name in detector_settings.keys() - field_names(PublicDetectorConfig):
        raise UserError(f"a search has no setting '{name}'")
    if checkpoint is not None:
        for name in detector_settings:
            raise UserError(f"{flag(name)} is a setting of the off-the-shelf pipeline, which --checkpoint replaces")
        return TrainedModel(Path(checkpoint).expanduser(), precision, method)
    if method not in (None, "off-the-shelf"):
        raise UserError("--method names the class of a checkpoint, so it needs --checkpoint")
    return OffTheShelfModel(build(PublicDetectorConfig, detector_settings))
