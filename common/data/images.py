"""Reading images, and checking all of them before any long work."""

import hashlib
import io
import warnings
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from common.data.cache import FileCache
from common.data.scenes import Frame, Query, Scene
from common.runtime.errors import UserError, reading, some
from common.runtime.progress import track

MAX_PIXELS = 64_000_000
MAX_BYTES = 2**28
IMAGES_PER_TASK = 64

# MAX_PIXELS is stricter than Pillow's own limit, and its refusal says it all.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


@dataclass(frozen=True)
class ImageInfo:
    height: int
    width: int
    digest: bytes  # SHA-256 of the file
    turned: bool  # whether EXIF rotation swaps the stored width and height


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
    """Return an image as (H, W, 3) uint8 RGB, upright as a viewer shows it."""
    with reading(path, "image"):
        image, _ = _open(path)
        ImageOps.exif_transpose(image, in_place=True)
        return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def _inspect(path: Path) -> tuple[int, int, str, bool]:
    image, content = _open(path)
    width, height = image.size
    image.draft("L", (1, 1))  # a JPEG is read to its end at an eighth of the size
    image.load()
    turned = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
    if turned:
        width, height = height, width
    return height, width, hashlib.sha256(content).hexdigest(), turned


_inspections = FileCache("images-1", _inspect)


def image_info(frame: Frame) -> ImageInfo:
    """Return an image's upright size and its hash. A truncated file fails here."""
    with reading(frame.path, "image"):
        height, width, digest, turned = _inspections.of(frame.path)
    return ImageInfo(height, width, bytes.fromhex(digest), turned)


def remember_images() -> None:
    """Save what `image_info` has worked out, so that the next run need not decode those images again."""
    _inspections.save()


def check_images(frames: list[Frame]) -> list[ImageInfo]:
    """Refuse missing or damaged images. Each is decoded unless an earlier run checked it as it is now."""
    if missing := [frame.path for frame in frames if not frame.path.is_file()]:
        raise UserError(f"{len(missing):,} of {len(frames):,} images are missing: {some(missing, 3)}")
    shares = [frames[start : start + IMAGES_PER_TASK] for start in range(0, len(frames), IMAGES_PER_TASK)]
    try:
        with ThreadPoolExecutor() as pool:
            checked = pool.map(lambda share: [image_info(frame) for frame in share], shares)
            return list(track(chain.from_iterable(checked), len(frames), "checking images"))
    finally:
        remember_images()


def check_boxes(people: Iterable[Scene | Query]) -> None:
    """Refuse boxes that were drawn on an image of another size. A box that only sticks out is kept as it is."""
    for item in people:
        size = image_info(item.frame)
        if isinstance(item, Scene) and item.stated_size and item.stated_size != (size.width, size.height):
            raise UserError(f"{item.frame.path}: {_size_mismatch(item.stated_size, size)}")
        for box in item.boxes.tolist() if isinstance(item, Scene) else [list(item.box)]:
            left, top, right, bottom = box
            if min(right, size.width) <= max(left, 0) or min(bottom, size.height) <= max(top, 0):
                raise UserError(
                    f"{item.frame.path}: the box {box} (x1, y1, x2, y2) covers none of this "
                    f"{size.width}x{size.height} image. Was the image resized after it was annotated?"
                )


def _size_mismatch(stated: tuple[int, int], size: ImageInfo) -> str:
    sizes = f"its annotation says {stated[0]}x{stated[1]}, but the image is {size.width}x{size.height}"
    if size.turned and stated == (size.height, size.width):
        return (
            f"{sizes} once its EXIF rotation is applied. If the boxes were drawn on the unrotated picture, remove "
            "the rotation from the image. If they were drawn on the upright one, correct the stated size."
        )
    return (
        f"{sizes}. If the image was resized after it was annotated, use the original or scale the boxes and the "
        "stated size. If the boxes fit the image as it is, correct the stated size."
    )
