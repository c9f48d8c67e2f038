"""Finding a folder's files, in an order that is the same on every system."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm")
# Pictures that are not read. They are known so that they can be counted as images that were passed over.
OTHER_IMAGE_SUFFIXES = (".heic", ".heif", ".avif", ".gif", ".jxl", ".jp2", ".dng", ".cr2", ".cr3", ".nef", ".arw")
VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".wmv", ".asf", ".flv", ".3gp", ".ogv", ".mxf", ".dav"),
    *(".mpg", ".mpeg", ".ps", ".vob", ".ts", ".mts", ".m2ts", ".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg"),
)
FOOTAGE_SUFFIXES = IMAGE_SUFFIXES + OTHER_IMAGE_SUFFIXES + VIDEO_SUFFIXES
# How the names begin of what archivers, editors and file browsers leave behind.
CLUTTER = (".", "__MACOSX", "~$", "@eaDir", "lost+found", "Thumbs.db", "desktop.ini")


def natural(name: str) -> tuple[list[str | int], str]:
    """Return a sort key under which frame2 comes before frame10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", name))], name


def _entries(folder: Path, wanted: Callable[[os.DirEntry], bool]) -> list[os.DirEntry]:
    """List a folder, without hidden files and other clutter."""
    with os.scandir(folder) as entries:
        kept = [entry for entry in entries if not entry.name.startswith(CLUTTER) and wanted(entry)]
    return sorted(kept, key=lambda entry: natural(entry.name))


def files(folder: Path, *suffixes: str) -> list[Path]:
    entries = _entries(folder, lambda entry: entry.name.lower().endswith(suffixes) and not entry.is_dir())
    return [folder / entry.name for entry in entries]


def subfolders(folder: Path) -> list[Path]:
    return [folder / entry.name for entry in _entries(folder, os.DirEntry.is_dir)]


def walk(folder: Path, visited: set[Path] | None = None) -> Iterator[Path]:
    """Yield every file at any depth. Links are followed, but no folder in `visited` is entered, and none twice."""
    visited = set() if visited is None else visited
    visited.add(folder.resolve())
    for entry in _entries(folder, lambda _: True):
        path = folder / entry.name
        if not entry.is_dir():
            yield path
        elif path.resolve() not in visited:
            yield from walk(path, visited)
