"""The people detected in a gallery, kept on disk so that each picture is looked at once."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from benchmarks.deployment.gallery import Gallery, Picture
from common.inference.predictor import People
from common.runtime.errors import UserError

# An index of another version is never opened, but made again. Raise it too if people are linked in another way.
VERSION = 2
# A file's stamp says which state of it was indexed. Its faults are a JSON list, or NULL until it is finished.
SCHEMA = """
CREATE TABLE IF NOT EXISTS files (name BLOB PRIMARY KEY, stamp TEXT, faults TEXT);
CREATE TABLE IF NOT EXISTS pictures (file BLOB, seconds REAL, checksum INTEGER, people BLOB);
CREATE UNIQUE INDEX IF NOT EXISTS in_order ON pictures (file, ifnull(seconds, -1));
CREATE TABLE IF NOT EXISTS appearances (gallery TEXT, rows BLOB);
"""


def stamp_of(path: Path) -> str:
    """Return a text that changes whenever the file does, even if a tool puts its modification time back."""
    try:
        status = path.stat()
    except OSError:  # the cause is reported when the file is read
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


class GalleryIndex:
    """An SQLite file for one gallery and one model."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def keep_only(self, stamps: Mapping[str, str]) -> None:
        """Make these the gallery's files. What is known of a file that has changed or gone is forgotten."""
        current = {(os.fsencode(name), stamp) for name, stamp in stamps.items()}
        with self._open() as connection:
            known = set(connection.execute("SELECT name, stamp FROM files"))
            outdated = [(name,) for name, _ in known - current]
            connection.executemany("DELETE FROM pictures WHERE file = ?", outdated)
            connection.executemany("DELETE FROM files WHERE name = ?", outdated)
            if outdated:
                connection.execute("DELETE FROM appearances")
            connection.executemany("INSERT OR IGNORE INTO files VALUES (?, ?, NULL)", current - known)

    def finished(self) -> dict[str, list[str]]:
        """Return the files that were read to their end, each with what could not be read of it."""
        with self._open() as connection:
            rows = connection.execute("SELECT name, faults FROM files WHERE faults IS NOT NULL")
            return {os.fsdecode(name): json.loads(faults) for name, faults in rows}

    def files_with(self, stamp: str) -> list[str]:
        with self._open() as connection:
            rows = connection.execute("SELECT name FROM files WHERE stamp = ?", [stamp])
            return [os.fsdecode(name) for (name,) in rows]

    def indexed_times(self, video: str) -> set[float]:
        with self._open() as connection:
            rows = connection.execute("SELECT seconds FROM pictures WHERE file = ?", [os.fsencode(video)])
            return {seconds for (seconds,) in rows}

    def add(self, pictures: Iterable[tuple[Picture, People]], finished: Mapping[str, list[str]]) -> None:
        """Store some pictures' people, and mark the files of `finished` as read, with their faults."""
        rows = [(os.fsencode(p.file), p.seconds, p.checksum, _packed(people)) for p, people in pictures]
        marks = [(json.dumps(faults), os.fsencode(name)) for name, faults in finished.items()]
        with self._open() as connection:
            connection.executemany("INSERT OR REPLACE INTO pictures VALUES (?, ?, ?, ?)", rows)
            connection.executemany("UPDATE files SET faults = ? WHERE name = ?", marks)

    def load(self, embedding_size: int) -> Gallery:
        columns = 4 + 1 + embedding_size
        pictures, starts, content = [], [0], bytearray()
        with self._open() as connection:
            rows = connection.execute("SELECT * FROM pictures ORDER BY file, ifnull(seconds, -1)")
            for file, seconds, checksum, people in rows:
                content += people
                pictures.append(Picture(os.fsdecode(file), seconds, checksum))
                starts.append(len(content) // (4 * columns))
        table = np.frombuffer(content, "<f4").reshape(-1, columns)
        return Gallery(pictures, np.array(starts), People(table[:, :4], table[:, 4], table[:, 5:]))

    def appearances(self, gallery: Gallery, link: Callable[[], np.ndarray]) -> np.ndarray:
        """Return each row's appearance. Linking hours of video takes seconds, so the last result is kept."""
        digest = hashlib.sha256(repr(gallery.pictures).encode())
        for part in (gallery.starts, gallery.people.boxes, gallery.people.scores):
            digest.update(part.tobytes())
        key = digest.hexdigest()
        with self._open() as connection:
            for (rows,) in connection.execute("SELECT rows FROM appearances WHERE gallery = ?", [key]).fetchall():
                return np.frombuffer(rows, "<i8")
        appearances = link()
        with self._open() as connection:
            connection.execute("DELETE FROM appearances")
            connection.execute("INSERT INTO appearances VALUES (?, ?)", [key, appearances.astype("<i8").tobytes()])
        return appearances

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        """Yield a connection whose changes are made all together or not at all."""
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.path, timeout=60)) as connection, connection:
                connection.executescript(SCHEMA)
                yield connection
        except (OSError, sqlite3.Error) as error:
            raise UserError(f"{self.path}: cannot use this index ({error}). It is safe to delete.") from error


def _packed(people: People) -> bytes:
    """Each person becomes a row of float32 values: the box, the score and the embedding."""
    return np.column_stack([people.boxes, people.scores, people.embeddings]).astype("<f4").tobytes()
