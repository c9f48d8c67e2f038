"""The geometry of augmentation: which part of which image a training image shows, and where."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torchvision.transforms.v2 import functional as transforms

from common.data.scenes import DOUBTFUL

MIN_VISIBLE = 0.4  # A person keeps their box if a crop shows this share of it.
BACKGROUND_CROPS = 0.15  # This share of crops is taken anywhere, so that empty parts of a scene are learnt too.
TILE_HEIGHTS, TILE_WIDTHS = (1.1, 1.6), (1.8, 3.0)  # A mosaic's tile is so many times its person's size.
MIN_TILE_SIDE = 48
TYPICAL_PERSON = np.array([40.0, 110.0])  # This width and height size a tile that is cut around nobody.


@dataclass(frozen=True)
class Picture:
    """Pixels and the people in them."""

    pixels: Tensor  # (3, H, W) uint8
    boxes: np.ndarray  # (N, 4)
    labels: np.ndarray  # (N,)

    @property
    def size(self) -> np.ndarray:
        """The width and the height."""
        return np.array(self.pixels.shape[:0:-1])

    def flipped(self) -> "Picture":
        return Picture(transforms.horizontal_flip(self.pixels), flip_boxes(self.boxes, self.size[0]), self.labels)


def flip_boxes(boxes: np.ndarray, image_width: int) -> np.ndarray:
    flipped = boxes.copy()
    flipped[:, [0, 2]] = image_width - boxes[:, [2, 0]]
    return flipped


def choose_person(picture: Picture, random: np.random.Generator) -> np.ndarray | None:
    """The part of a random person's box that is inside the picture, or None for a crop taken anywhere."""
    people = picture.boxes[picture.labels != DOUBTFUL]
    if not len(people) or random.random() < BACKGROUND_CROPS:
        return None
    return random.choice(people).clip(0, np.tile(picture.size, 2))


def crop(
    picture: Picture, scale: float, size: np.ndarray, person: np.ndarray | None, random: np.random.Generator
) -> Picture:
    """Scale the picture and cut out a random window that shows the box `person`, or as much of it as fits.

    The window has the width and height `size`, or less where the scaled picture is smaller.
    """
    size = np.minimum(size, np.maximum(picture.size * scale, 1).round()).astype(int)
    window = (size / scale).round().clip(1, picture.size).astype(int)
    last_corner = picture.size - window
    if person is None:
        low, high = np.zeros(2), last_corner
    else:
        low, high = np.sort([person[2:] - window, person[:2]], axis=0).clip(0, last_corner)
    corner = random.uniform(low, high).round().astype(int)
    (left, top), (width, height) = corner.tolist(), window.tolist()
    # Test images are resized without antialiasing, so training images are too.
    pixels = transforms.resized_crop(picture.pixels, top, left, height, width, size[::-1].tolist(), antialias=False)

    in_picture = picture.boxes.clip(0, np.tile(picture.size, 2))
    in_window = (picture.boxes - np.tile(corner, 2)).clip(0, np.tile(window, 2))
    visible = _areas(in_window) > MIN_VISIBLE * _areas(in_picture)
    return Picture(pixels, in_window[visible] * np.tile(size / window, 2), picture.labels[visible])


def _areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2:] - boxes[:, :2]).prod(1)


def mosaic(
    pictures: Iterator[tuple[Picture, float]], size: np.ndarray, random: np.random.Generator
) -> Iterator[tuple[Picture, np.ndarray]]:
    """Fill an image of the width and height `size` with crops, column by column.

    `pictures` gives as many pictures as are needed, each with its scale. A tile is a little larger than
    the person it is cut around, and a column is as wide as its first tile. Yields each crop and the x
    and y of its corner.
    """
    left = 0
    while left < size[0]:
        top = width = 0
        while top < size[1]:
            picture, scale = next(pictures)
            person = choose_person(picture, random)
            person_size = TYPICAL_PERSON / scale if person is None else np.maximum(person[2:] - person[:2], 1)
            room = np.array([width or size[0] - left, size[1] - top])
            # A person who is too large for the room is shrunk, but by no more than half.
            scale *= float(np.clip((room / (TILE_HEIGHTS[0] * scale * person_size)).min(), 0.5, 1))
            width = width or _tile_side(scale * person_size[0] * random.uniform(*TILE_WIDTHS), room[0])
            height = _tile_side(scale * person_size[1] * random.uniform(*TILE_HEIGHTS), room[1])
            yield crop(picture, scale, np.array([width, height]), person, random), np.array([left, top])
            top += height
        left += width


def _tile_side(wanted: float, room: int) -> int:
    """A tile also takes whatever room would be too small for another."""
    side = max(math.ceil(wanted), MIN_TILE_SIDE)
    return side if room - side >= MIN_TILE_SIDE else int(room)


def assemble(tiles: list[tuple[Picture, np.ndarray]]) -> Picture:
    """One picture from tiles, each with the x and y of its corner. Whatever they leave uncovered is grey."""
    width, height = np.max([corner + tile.size for tile, corner in tiles], axis=0)
    pixels = torch.full((height, width, 3), 116, dtype=torch.uint8).permute(2, 0, 1)
    for tile, (left, top) in tiles:
        pixels[:, top : top + tile.size[1], left : left + tile.size[0]] = tile.pixels
    boxes = np.concatenate([tile.boxes + np.tile(corner, 2) for tile, corner in tiles])
    return Picture(pixels, boxes, np.concatenate([tile.labels for tile, _ in tiles]))
