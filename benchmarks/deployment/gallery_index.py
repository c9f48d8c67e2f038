"""The people found in a gallery, kept on disk so that each picture is looked at once."""

import importlib.util
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from common.inference.predictor import People
from common.runtime.errors import UserError


class IndexFile:
    """An SQLite table of pictures. A picture's `stamp` says which state of its file it was made from."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.path, timeout=60)) as connection, connection:
                connection.execute("CREATE TABLE IF NOT EXISTS pictures (name BLOB PRIMARY KEY, stamp, people)")
                yield connection
        except (OSError, sqlite3.Error) as error:
            raise UserError(f"{self.path}: cannot use this index ({error}). It is safe to delete.") from error

    def stamps(self) -> dict[str, str]:
        with self._open() as connection:
            return {os.fsdecode(name): stamp for name, stamp in connection.execute("SELECT name, stamp FROM pictures")}

    def remove(self, names: Iterable[str]) -> None:
        with self._open() as connection:
            connection.executemany("DELETE FROM pictures WHERE name = ?", ((os.fsencode(name),) for name in names))

    def add(self, pictures: Iterable[tuple[str, str, People]]) -> None:
        rows = [
            (os.fsencode(name), stamp, np.column_stack([own.boxes, own.scores, own.embeddings]).astype("<f4").tobytes())
            for name, stamp, own in pictures
        ]
        with self._open() as connection:
            connection.executemany("INSERT OR REPLACE INTO pictures VALUES (?, ?, ?)", rows)

    def load(self, embedding_size: int) -> "Gallery":
        row = 4 + 1 + embedding_size  # float32s for each person: box, score, embedding
        names, counts, content = [], [], bytearray()
        with self._open() as connection:
            for name, people in connection.execute("SELECT name, people FROM pictures ORDER BY name"):
                names.append(os.fsdecode(name))
                counts.append(len(people) // (4 * row))
                content += people
        table = np.frombuffer(content, "<f4").reshape(-1, row)
        return Gallery(names, np.repeat(np.arange(len(names)), counts), People(table[:, :4], table[:, 4], table[:, 5:]))


class Gallery:
    """Exact search by the similarity that is evaluated: the cosine, times the detection's score."""

    def __init__(self, names: list[str], pictures: np.ndarray, people: People) -> None:
        self.names, self.pictures = names, pictures
        self.boxes, self.scores = people.boxes.copy(), people.scores.copy()
        self._vectors = people.embeddings * people.scores[:, None]
        self._faiss = None
        if importlib.util.find_spec("faiss"):
            import faiss

            self._faiss = faiss.IndexFlatIP(people.embeddings.shape[1])
            self._faiss.add(self._vectors)
            del self._vectors

    def nearest(self, embedding: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The best people's rows, and their similarities."""
        count = min(count, len(self.scores))
        if self._faiss is not None:
            similarities, rows = self._faiss.search(embedding[None], max(count, 1))
            return rows[0, :count], similarities[0, :count]
        similarities = self._vectors @ embedding
        rows = np.argsort(-similarities, kind="stable")[:count]
        return rows, similarities[rows]
