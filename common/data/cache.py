"""The user's cache folder: folders that are built once, and results for files that are slow to compute."""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from common.runtime.errors import UserError, writing
from common.runtime.files import write_text
from common.runtime.locks import locked


def cache_folder() -> Path:
    return user_cache_path("uda-person-search")


def built_once(name: str, build: Callable[[Path], None]) -> Path:
    """Return a folder of the cache, which `build` creates on first use. It appears whole or not at all."""
    folder = cache_folder() / name
    if not folder.exists():
        with writing(folder):
            folder.parent.mkdir(parents=True, exist_ok=True)
            with locked(folder.with_suffix(".lock")):
                if not folder.exists():
                    partial = folder.with_suffix(".partial")
                    try:
                        shutil.rmtree(partial, ignore_errors=True)
                        build(partial)
                        partial.rename(folder)
                    finally:
                        shutil.rmtree(partial, ignore_errors=True)
    return folder


class FileCache:
    """Remembers what `compute` gives for each file, from one run to the next, for as long as the file is unchanged.

    A file counts as unchanged while its size, inode, modification time and change time are. The system sets the
    last of these, so an edit shows even if a tool puts the modification time back.

    Args:
        kind: The name of the results' folder in the cache. It needs a new number whenever their meaning changes.
        compute: A function from a file's path to anything that JSON can hold.
    """

    def __init__(self, kind: str, compute: Callable[[Path], Any]) -> None:
        self.kind, self.compute = kind, compute
        self._tables: dict[str, dict[str, list]] = {}  # by folder and file name: the file's stamp, and its result
        self._unsaved: set[str] = set()

    def of(self, path: Path) -> Any:
        """Return the file's result, which is computed only if the file is new or has changed."""
        status = path.stat()
        stamp = [status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns]
        folder, _, name = str(path.absolute()).rpartition(os.sep)
        table = self._tables.get(folder)
        if table is None:
            table = self._tables.setdefault(folder, self._load(folder))
        if name in table and table[name][0] == stamp:
            return table[name][1]
        # A second edit within one tick of the file system's clock would leave the stamp as it is.
        tick = 2.0 if status.st_ctime_ns % 10**9 == 0 else 0.02
        settled = abs(time.time() - status.st_ctime) > tick
        result = self.compute(path)
        if settled:
            table[name] = [stamp, result]
            self._unsaved.add(folder)
        return result

    def save(self) -> None:
        """Write down what was newly computed. A cache that cannot be written only costs time."""
        while self._unsaved:
            folder = self._unsaved.pop()
            with suppress(UserError):
                write_text(self._file(folder), json.dumps(self._load(folder) | self._tables[folder]))

    def _load(self, folder: str) -> dict[str, list]:
        try:
            return json.loads(self._file(folder).read_bytes())
        except (OSError, ValueError):
            return {}

    def _file(self, folder: str) -> Path:
        return cache_folder() / self.kind / f"{hashlib.sha256(os.fsencode(folder)).hexdigest()[:32]}.json"
