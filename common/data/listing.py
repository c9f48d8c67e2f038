"""Finding a folder's files, in an order that is the same on every system."""

import re
from pathlib import Path

from common.data.scenes import Frame

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")


def natural(name: str) -> tuple[list[str | int], str]:
    """A sort key under which frame2 comes before frame10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", name))], name


def entries(folder: Path) -> list[Path]:
    """Without hidden files, and without what archivers and editors leave behind."""
    found = [path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX", "~$"))]
    return sorted(found, key=lambda path: natural(path.name))


def files(folder: Path, *suffixes: str) -> list[Path]:
    return [path for path in entries(folder) if path.suffix.lower() in suffixes and not path.is_dir()]


def list_frames(folder: Path, depth: int, prefix: str = "") -> list[Frame]:
    """The images in a folder, and up to `depth` levels below it."""
    frames = []
    for path in entries(folder):
        if path.suffix.lower() in IMAGE_SUFFIXES:
            frames.append(Frame(prefix + path.name, path))
        elif depth and path.is_dir():
            frames += list_frames(path, depth - 1, f"{prefix}{path.name}/")
    return frames
