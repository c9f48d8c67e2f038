"""Finding a folder's files, in an order that is the same on every system."""

import re
from collections.abc import Iterator
from pathlib import Path

from common.data.scenes import Frame

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm")
# Pictures that are not read. They are known so that they can be counted as images that were passed over.
OTHER_IMAGE_SUFFIXES = (".heic", ".heif", ".avif", ".gif", ".jxl", ".jp2", ".dng", ".cr2", ".cr3", ".nef", ".arw")
VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".wmv", ".asf", ".flv", ".3gp", ".ogv", ".mxf", ".dav"),
    *(".mpg", ".mpeg", ".ps", ".vob", ".ts", ".mts", ".m2ts", ".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg"),
)
CLUTTER = (".", "__MACOSX", "~$", "@eaDir", "Thumbs.db", "desktop.ini")  # how the names of such files begin


def natural(name: str) -> tuple[list[str | int], str]:
    """Return a sort key under which frame2 comes before frame10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", name))], name


def entries(folder: Path) -> list[Path]:
    """List a folder, without hidden files and what archivers, editors and file browsers leave behind."""
    paths = [path for path in folder.iterdir() if not path.name.startswith(CLUTTER)]
    return sorted(paths, key=lambda path: natural(path.name))


def files(folder: Path, *suffixes: str) -> list[Path]:
    return [path for path in entries(folder) if path.suffix.lower() in suffixes and not path.is_dir()]


def subfolders(folder: Path) -> list[Path]:
    paths = [path for path in folder.iterdir() if path.is_dir() and not path.name.startswith(CLUTTER)]
    return sorted(paths, key=lambda path: natural(path.name))


def walk(folder: Path, visited: set[Path] | None = None) -> Iterator[Path]:
    """Yield every file at any depth. Links are followed, but no folder is entered twice."""
    visited = set() if visited is None else visited
    visited.add(folder.resolve())
    for path in entries(folder):
        if not path.is_dir():
            yield path
        elif path.resolve() not in visited:
            yield from walk(path, visited)


def list_frames(folder: Path, depth: int, prefix: str = "") -> list[Frame]:
    """List the images in a folder, and up to `depth` levels below it."""
    frames = []
    for path in entries(folder):
        if path.suffix.lower() in IMAGE_SUFFIXES:
            frames.append(Frame(prefix + path.name, path))
        elif depth and path.is_dir():
            frames += list_frames(path, depth - 1, f"{prefix}{path.name}/")
    return frames
