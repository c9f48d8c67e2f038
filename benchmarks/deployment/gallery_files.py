"""Which of a gallery's files are images, which are videos, and which cannot be searched."""

import importlib.util
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image

from common.data.images import read_image
from common.data.listing import IMAGE_SUFFIXES, OTHER_IMAGE_SUFFIXES, VIDEO_SUFFIXES, walk
from common.runtime.errors import UserError, reading

HEIC_SUFFIXES = (".heic", ".heif", ".hif")
STILL_SUFFIXES = (*IMAGE_SUFFIXES, *HEIC_SUFFIXES, ".avif", ".jp2")
MOVING_SUFFIXES = (*VIDEO_SUFFIXES, ".gif")
# What lies beside footage and shows nobody. Any other file might, as an archive or a recorder's own format does.
SIDECAR_SUFFIXES = (
    *(".txt", ".md", ".log", ".csv", ".tsv", ".json", ".jsonl", ".xml", ".yaml", ".yml", ".toml", ".ini", ".mat"),
    *(".xmp", ".aae", ".srt", ".vtt", ".wav", ".mp3", ".m4a", ".py", ".sh", ".pt", ".onnx"),
)
RESULT_PICTURE, RESULT_TABLE = "matches.png", "matches.csv"


@dataclass(frozen=True)
class GalleryFiles:
    """A gallery's files, each named by its path from `folder`."""

    folder: Path
    images: list[str] = field(default_factory=list)
    videos: list[str] = field(default_factory=list)
    unknown: dict[str, str] = field(default_factory=dict)  # why each cannot be searched
    sidecars: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, gallery: Path) -> Self:
        """List a folder with its subfolders. A single file that is no image is taken for a video."""
        files = cls(gallery if gallery.is_dir() else gallery.parent)
        try:
            paths = list(walk(gallery)) if gallery.is_dir() else [gallery]
        except OSError as error:
            raise UserError(f"{error.filename}: cannot list this folder of the gallery: {error.strerror}") from error
        for path in paths:
            name, suffix = path.relative_to(files.folder).as_posix(), path.suffix.lower()
            if path != gallery and (suffix in SIDECAR_SUFFIXES or _is_earlier_result(path)):
                files.sidecars.append(name)
            elif not path.is_file():
                files.unknown[name] = "it is a broken link, or no regular file"
            elif suffix in STILL_SUFFIXES:
                files.images.append(name)
            elif suffix in OTHER_IMAGE_SUFFIXES and suffix not in MOVING_SUFFIXES:
                files.unknown[name] = f"{suffix} images are not read; convert it to JPEG or PNG"
            elif suffix in MOVING_SUFFIXES or path == gallery:
                files.videos.append(name)
            else:
                files.unknown[name] = "its name is not that of an image or a video"
        return files


def _is_earlier_result(path: Path) -> bool:
    """An earlier search's picture shows its query, who would always be found in it."""
    return path.name == RESULT_PICTURE and path.with_name(RESULT_TABLE).exists()


def read_still(path: Path) -> np.ndarray:
    """Read an image as `read_image` does, or a phone's HEIC image."""
    if path.suffix.lower() in HEIC_SUFFIXES:
        if importlib.util.find_spec("pillow_heif") is None:
            raise UserError(f"{path}: reading HEIC needs the extra 'heic': pip install '.[heic]'")
        import pillow_heif

        pillow_heif.register_heif_opener()
    return read_image(path)


def page_count(path: Path) -> int:
    """Return the number of pictures in an image file. A TIFF file or an animation can have several."""
    with reading(path, "image"), Image.open(path) as image:
        return 1 if image.format == "MPO" else getattr(image, "n_frames", 1)  # MPO is a JPEG with its previews
