"""Writing files whole or not at all, and the limits on what is read."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from common.runtime.errors import UserError, writing

MAX_ANNOTATION_BYTES = 2**30


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Open a file that replaces `path` once it is complete and on disk. Until then the old one stays."""
    partial = path.with_name(path.name + ".partial")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write `text` as UTF-8, whole or not at all."""
    with atomic_write(path) as file:
        file.write(text.encode(errors="surrogateescape"))


def check_format_version(path: Path, version: int, newest: int) -> None:
    """Refuse a record, checkpoint or predictions file whose format is later than the `newest` that we can read."""
    if version > newest:
        raise UserError(f"{path}: format version {version} needs a newer release of this package")


def read_annotation(path: Path) -> bytes:
    """Return a file's content, unless it is too large to be an annotation file."""
    if (size := path.stat().st_size) > MAX_ANNOTATION_BYTES:
        raise UserError(f"{path}: {size:,} bytes is over the limit of 1 GiB for an annotation file")
    return path.read_bytes()
