"""The two synthetic domains: their streets, their clutter and their cameras."""

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from common.data.builtin.people import CLOTH, Colour

WIDTH, HEIGHT = 288, 160


@dataclass(frozen=True)
class Domain:
    ground: Colour
    wall: Colour
    window: Colour
    tiled: bool
    heights: tuple[int, int]  # of a far and a near person, in pixels
    tints: tuple[tuple[float, float, float], ...]  # one for each camera
    saturation: float
    haze: float  # the level to which black is lifted
    blur: float
    noise: float


DOMAINS = {
    "synthetic-day": Domain(
        ground=(175, 170, 150),
        wall=(205, 190, 165),
        window=(110, 150, 185),
        tiled=True,
        heights=(68, 112),
        tints=((1.1, 1.05, 0.95), (0.95, 1.0, 1.1), (1.0, 1.1, 0.95), (1.15, 1.1, 1.1)),
        saturation=1.0,
        haze=0,
        blur=0.3,
        noise=2,
    ),
    "synthetic-night": Domain(
        ground=(85, 85, 100),
        wall=(70, 60, 75),
        window=(255, 235, 170),
        tiled=False,
        heights=(64, 104),
        tints=((0.68, 0.56, 0.44), (0.58, 0.56, 0.52), (0.64, 0.6, 0.44), (0.64, 0.53, 0.5)),
        saturation=0.7,
        haze=22,
        blur=0.7,
        noise=5,
    ),
}


def _vary(colour: Colour, spread: float, rng: np.random.Generator) -> tuple[int, ...]:
    shift = rng.normal(0, spread) + rng.normal(0, spread / 2, 3)
    return tuple(np.clip(colour + shift, 0, 255).astype(int).tolist())


def draw_street(domain: Domain, rng: np.random.Generator) -> Image.Image:
    """Draw one camera's view, twice as wide as a frame so that the camera can pan."""
    image = Image.new("RGB", (2 * WIDTH, HEIGHT), _vary(domain.ground, 12, rng))
    pen = ImageDraw.Draw(image)
    horizon = int(rng.integers(55, 80))
    for y in range(horizon, HEIGHT, 11):
        for x in range(-(y % 22), 2 * WIDTH, 22):
            if domain.tiled:
                pen.rectangle((x, y, x + 20, y + 9), _vary(domain.ground, 10, rng))
            elif rng.random() < 0.15:
                pen.ellipse((x, y, x + int(rng.integers(15, 60)), y + 6), _vary(domain.window, 40, rng))
    left = 0
    while left < 2 * WIDTH:
        width, step = int(rng.integers(50, 110)), int(rng.integers(14, 26))
        pen.rectangle((left, 0, left + width, horizon), _vary(domain.wall, 25, rng))
        for x in range(left + 5, left + width - 10, step):
            for y in range(4, horizon - 16, step + 4):
                if rng.random() < 0.7:
                    pen.rectangle((x, y, x + step // 2, y + 13), _vary(domain.window, 25, rng))
        left += width
    return image


def draw_clutter(image: Image.Image, x: int, foot: int, height: int, rng: np.random.Generator) -> None:
    """Draw a bin, a sign or a shrub, in the colours that people wear."""
    pen = ImageDraw.Draw(image)
    first, second = (_vary(CLOTH[index], 15, rng) for index in rng.integers(len(CLOTH), size=2))
    half, top = int(rng.integers(6, 15)), foot - height
    match rng.integers(3):
        case 0:
            pen.rectangle((x - half, top, x + half, foot), first)
            pen.rectangle((x - half, top, x + half, top + height // 4), second)
        case 1:
            pen.rectangle((x - 2, top, x + 2, foot), second)
            pen.rounded_rectangle((x - half, top, x + half, top + height // 2), 3, first)
        case _:
            pen.rectangle((x - half // 2, foot - height // 3, x + half // 2, foot), second)
            pen.ellipse((x - half, top, x + half, foot - height // 4), first)


def photograph(image: Image.Image, domain: Domain, camera: int, rng: np.random.Generator) -> Image.Image:
    """Return what the camera's lens, exposure and sensor make of a scene."""
    pixels = np.asarray(image.filter(ImageFilter.GaussianBlur(domain.blur)), np.float64)
    grey = pixels.mean(2, keepdims=True)
    pixels = grey + domain.saturation * (pixels - grey)
    left, right = rng.uniform(0.8, 1.15, 2)
    light = np.linspace(left, right, WIDTH)[:, None]
    pixels = domain.haze + pixels * light * domain.tints[camera] + rng.normal(0, domain.noise, pixels.shape)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
