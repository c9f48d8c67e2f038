"""Bringing a gallery's index up to date. A file that cannot be read is noted, and never stops the rest."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.deployment.gallery import Picture
from benchmarks.deployment.gallery_files import GalleryFiles, page_count, read_still
from benchmarks.deployment.gallery_index import GalleryIndex, stamp_of
from benchmarks.deployment.search_models import SearchModel
from common.data.video import Video, VideoFrame
from common.runtime.errors import UserError
from common.runtime.progress import track

PICTURES_AT_ONCE = 8
READING_THREADS = 4


class Indexer:
    """Runs a model over the images and the video frames that the index lacks. `every` is in seconds."""

    def __init__(self, files: GalleryFiles, index: GalleryIndex, model: SearchModel, every: float) -> None:
        self._files, self._index, self._model, self._every = files, index, model, every
        self._failures: dict[str, str] = {}

    def update(self) -> dict[str, str]:
        """Index what is new or changed. Return what could not be read, as a reason for each such file."""
        files = self._files
        self._index.keep_only({name: stamp_of(files.folder / name) for name in (*files.images, *files.videos)})
        finished = self._index.finished()
        self._index_images([name for name in files.images if name not in finished])
        for name in files.videos:
            if name not in finished:
                self._index_video(name)
        faults = {name: "; ".join(faults) for name, faults in self._index.finished().items() if faults}
        return dict(sorted((files.unknown | self._failures | faults).items()))

    def _index_images(self, names: list[str]) -> None:
        for batch in _batches(self._readable_images(names)):
            people = self._model.detect([pixels for _, pixels, _ in batch])
            pictures = [Picture(name) for name, _, _ in batch]
            self._index.add(zip(pictures, people, strict=True), {name: faults for name, _, faults in batch})

    def _readable_images(self, names: list[str]) -> Iterator[tuple[str, np.ndarray, list[str]]]:
        """Yield each image's name, pixels and faults. Threads read ahead while the model works."""
        with ThreadPoolExecutor(READING_THREADS) as pool:
            tasks = (pool.submit(_read_first_page, self._files.folder / name) for name in names)
            ahead: deque[Future] = deque(itertools.islice(tasks, PICTURES_AT_ONCE))
            for name in track(names, len(names), "indexing images"):
                ahead.extend(itertools.islice(tasks, 1))
                try:
                    pixels, faults = ahead.popleft().result()
                except UserError as error:
                    self._note_failure(name, error)
                else:
                    yield name, pixels, faults

    def _index_video(self, name: str) -> None:
        video, indexed = Video(self._files.folder / name), self._index.indexed_times(name)
        frames = track(self._readable_frames(name, video), None, f"indexing {name}")
        for batch in _batches(frame for frame in frames if frame.seconds not in indexed):
            people = self._model.detect([frame.pixels for frame in batch])
            pictures = [Picture(name, frame.seconds, frame.checksum) for frame in batch]
            self._index.add(zip(pictures, people, strict=True), {})
        if name not in self._failures:
            self._index.add([], {name: video.faults})

    def _readable_frames(self, name: str, video: Video) -> Iterator[VideoFrame]:
        try:
            yield from video.sample(self._every)
        except UserError as error:
            self._note_failure(name, error)

    def _note_failure(self, name: str, error: UserError) -> None:
        """A failure is not stored, so the file is tried again, for instance once a missing extra is installed."""
        self._failures[name] = str(error).removeprefix(f"{self._files.folder / name}: ")


def _read_first_page(path: Path) -> tuple[np.ndarray, list[str]]:
    pixels, pages = read_still(path), page_count(path)
    return pixels, [f"only the first of its {pages:,} pictures is read"] if pages > 1 else []


def _batches[T](items: Iterable[T]) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(itertools.islice(remaining, PICTURES_AT_ONCE)):
        yield batch
