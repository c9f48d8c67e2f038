"""Reading images, and checking all of them before any long work."""

import hashlib
import io
import warnings
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from common.data.scenes import Frame, Query, Scene
from common.runtime.errors import UserError, reading, some
from common.runtime.progress import track

MAX_PIXELS = 64_000_000
MAX_BYTES = 2**28

# MAX_PIXELS is stricter than Pillow's own limit, and its refusal says it all.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


@dataclass(frozen=True)
class ImageInfo:
    height: int
    width: int
    digest: bytes


def _open(path: Path) -> tuple[Image.Image, bytes]:
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path}: the file is over the limit of 256 MiB for an image")
    content = path.read_bytes()
    try:
        image = Image.open(io.BytesIO(content))
    except Image.UnidentifiedImageError as error:
        raise UserError(f"{path}: not an image of a known format") from error
    if image.width * image.height > MAX_PIXELS:
        raise UserError(f"{path}: {image.width}x{image.height} is over the limit of 64 million pixels")
    if image.mode.startswith(("I", "F")):
        raise UserError(f"{path}: it has more than 8 bits a channel. Save it as an 8-bit image.")
    return image, content


def read_image(path: Path) -> np.ndarray:
    """(H, W, 3) uint8 RGB, upright as a viewer shows it."""
    with reading(path, "image"):
        image, _ = _open(path)
        ImageOps.exif_transpose(image, in_place=True)
        return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def image_info(frame: Frame) -> ImageInfo:
    """The upright size and the content's hash. A truncated file fails here."""
    with reading(frame.path, "image"):
        status = frame.path.stat()
        return _image_info(frame.path, status.st_size, status.st_mtime_ns)


@cache
def _image_info(path: Path, *version: int) -> ImageInfo:
    image, content = _open(path)
    width, height = image.size
    image.draft("L", (1, 1))  # a JPEG is read to its end at an eighth of the size
    image.load()
    if image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8):
        width, height = height, width
    return ImageInfo(height, width, hashlib.sha256(content).digest())


def check_images(frames: list[Frame]) -> list[ImageInfo]:
    if missing := [frame.path for frame in frames if not frame.path.is_file()]:
        raise UserError(f"{len(missing):,} of {len(frames):,} images are missing: {some(missing, 3)}")
    with ThreadPoolExecutor() as pool:
        return list(track(pool.map(image_info, frames), len(frames), "checking images"))


def check_boxes(people: Iterable[Scene | Query]) -> None:
    """Refuse a box that lies wholly outside its image. One that is partly outside is kept as it is."""
    for item in people:
        size = image_info(item.frame)
        boxes = item.boxes if isinstance(item, Scene) else np.array([item.box])
        inside = np.minimum(boxes[:, 2:], [size.width, size.height]) > np.maximum(boxes[:, :2], 0)
        if not inside.all():
            box = boxes[~inside.all(1)][0].tolist()
            raise UserError(
                f"{item.frame.path}: the box {box} (x1, y1, x2, y2) covers none of this "
                f"{size.width}x{size.height} image. Was the image resized after it was annotated?"
            )
