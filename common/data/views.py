"""How a batch shows an image: its size, its flip and its augmentation."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import torch
from torchvision.transforms import v2

from common.data.augmentation import AugmentationConfig
from common.data.cropping import Picture, assemble, choose_person, crop, mosaic
from common.data.images import read_image
from common.data.scenes import DOUBTFUL, Frame, Scene
from common.runtime.streams import Streams

DRAWS_FOR_PEOPLE = 16

Reader = Callable[[Frame | Scene], Picture]


class ImageSizing(Protocol):
    """The network's settings that decide the size of its input."""

    @property
    def short_side(self) -> int: ...

    @property
    def long_side(self) -> int: ...

    @property
    def enlarge(self) -> bool: ...


@dataclass(frozen=True)
class Augmentation:
    """All that decides one view's augmentation, so that any worker or rank would draw the same."""

    config: AugmentationConfig
    streams: Streams
    domain: Sequence[Frame | Scene]  # A mosaic takes its further images from these.


@dataclass(frozen=True)
class View:
    """One image as a batch will show it."""

    item: Frame | Scene
    flip: bool = False
    zoom: float = 1.0
    augmentation: Augmentation | None = None


def resized(height: int, width: int, config: ImageSizing, zoom: float = 1.0) -> tuple[int, int]:
    """The height and width at which the network sees an image."""
    scale = min(config.short_side / min(height, width), config.long_side / max(height, width))
    scale = zoom * (scale if config.enlarge else min(scale, 1.0))
    return max(math.floor(height * scale), 1), max(math.floor(width * scale), 1)


def read_picture(item: Frame | Scene) -> Picture:
    pixels = torch.from_numpy(read_image((item.frame if isinstance(item, Scene) else item).path)).permute(2, 0, 1)
    if isinstance(item, Scene):
        return Picture(pixels, item.boxes, item.identities)
    return Picture(pixels, np.zeros((0, 4), np.float32), np.zeros(0, np.int64))


class PictureStore:
    """Reads pictures, and keeps them until they fill `capacity` bytes. Mosaics return to each image many times."""

    def __init__(self, capacity: int) -> None:
        self._free_bytes = capacity
        self._pictures: dict[Frame, Picture] = {}

    def read(self, item: Frame | Scene) -> Picture:
        frame = item.frame if isinstance(item, Scene) else item
        if frame in self._pictures:
            return self._pictures[frame]
        picture = read_picture(item)
        if picture.pixels.nbytes <= self._free_bytes:
            self._free_bytes -= picture.pixels.nbytes
            self._pictures[frame] = picture
        return picture


def augment(view: View, sizing: ImageSizing, read: Reader = read_picture) -> tuple[Picture, Picture]:
    """The view at the size that the network sees: with all its augmentation, and with its geometry alone."""
    assert view.augmentation is not None
    config, streams = view.augmentation.config, view.augmentation.streams
    tiles = list(_tiles(view, view.augmentation, sizing, read))
    with streams.child("appearance").initialising():  # torchvision's transforms draw from torch's global stream
        changed = [(_change_appearance(tile, config), corner) for tile, corner in tiles]
    return assemble(changed), assemble(tiles)


def _tiles(
    view: View, augmentation: Augmentation, sizing: ImageSizing, read: Reader
) -> Iterator[tuple[Picture, np.ndarray]]:
    config, random = augmentation.config, augmentation.streams.child("geometry").numpy()

    def scaled_pictures() -> Iterator[tuple[Picture, float]]:
        item, flip = view.item, view.flip
        while True:
            picture = read(item)
            width, height = picture.size
            usual_scale = max(resized(height, width, sizing, view.zoom)) / max(height, width)
            least, most = sorted(map(math.log, config.scale_range))
            factor = math.exp(random.uniform(least, most))
            yield picture.flipped() if flip else picture, usual_scale * factor
            item, flip = _further_image(augmentation.domain, random), random.random() < 0.5

    pictures = scaled_pictures()
    picture, scale = first = next(pictures)
    crop_size = np.array(config.crop_size[::-1])
    size = np.where(crop_size > 0, crop_size, np.maximum(picture.size * scale, 1).round())
    if config.mosaic and augmentation.streams.child("mosaic").numpy().random() < config.mosaic_share:
        yield from mosaic(itertools.chain([first], pictures), size.astype(int), random)
    else:
        yield crop(picture, scale, size, choose_person(picture, random), random), np.zeros(2, int)


def _further_image(domain: Sequence[Frame | Scene], random: np.random.Generator) -> Frame | Scene:
    """Draw an image for a mosaic. Footage is often empty for long, so one without people is drawn again."""
    for _ in range(DRAWS_FOR_PEOPLE):
        item = domain[int(random.integers(len(domain)))]
        if not isinstance(item, Scene) or (item.identities != DOUBTFUL).any():
            break
    return item


def _change_appearance(picture: Picture, config: AugmentationConfig) -> Picture:
    strength = config.colour_jitter
    pixels = v2.ColorJitter(strength, strength, strength, config.hue_jitter)(picture.pixels).clone()
    if config.erasing:
        erase = v2.RandomErasing(config.erasing, scale=(0.02, 0.25), value=116)
        regions = picture.boxes.astype(int) if len(picture.boxes) else [(0, 0, *picture.size)]
        for left, top, right, bottom in regions:
            pixels[:, top:bottom, left:right] = erase(pixels[:, top:bottom, left:right])
    return replace(picture, pixels=pixels)
