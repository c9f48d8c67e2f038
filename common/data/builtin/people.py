"""What a synthetic person wears, and how one is drawn."""

import math
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image, ImageChops, ImageDraw

Colour = tuple[int, int, int]
Point = tuple[float, float]

CLOTH: list[Colour] = [
    (200, 45, 45), (230, 140, 40), (225, 210, 70), (60, 150, 70), (60, 170, 180), (50, 80, 190),
    (130, 70, 160), (230, 140, 180), (235, 235, 230), (130, 130, 130), (35, 35, 40), (120, 80, 50),
]  # fmt: skip
LEGWEAR: list[Colour] = [
    (30, 30, 35), (45, 60, 120), (110, 140, 190), (125, 125, 125), (195, 175, 130), (225, 225, 220),
    (70, 100, 60), (140, 50, 50),
]  # fmt: skip
SKIN: list[Colour] = [(240, 205, 175), (210, 160, 120), (160, 110, 75), (100, 65, 45)]
HAIR: list[Colour] = [(25, 20, 20), (90, 55, 30), (205, 170, 90), (175, 175, 175)]
CHOICES: dict[str, list] = {
    "top": CLOTH,
    "trim": CLOTH,
    "pattern": ["plain", "plain", "hoops", "stripes", "band", "jacket", "badge"],
    "sleeves": [0.45, 1.0],
    "bottom": LEGWEAR,
    "cut": ["trousers", "trousers", "shorts", "skirt"],
    "shoes": [(25, 25, 25), (235, 235, 235), (140, 70, 40)],
    "skin": SKIN,
    "hair": HAIR,
    "long_hair": [False, True],
    "hat": [None] * 18 + CLOTH,
    "bag": [None] * 14 + CLOTH,
    "build": [0.85, 1.0, 1.2],
}


@dataclass(frozen=True)
class Look:
    top: Colour
    trim: Colour
    pattern: str
    sleeves: float  # the share of the arm that is covered
    bottom: Colour
    cut: str
    shoes: Colour
    skin: Colour
    hair: Colour
    long_hair: bool
    hat: Colour | None
    bag: Colour | None
    build: float


def random_look(rng: np.random.Generator) -> Look:
    return Look(**{part: options[rng.integers(len(options))] for part, options in CHOICES.items()})


def cast(count: int, rng: np.random.Generator) -> list[Look]:
    """Draw `count` different looks. Every fourth is a look-alike: it wears the same top as the one before."""
    looks: list[Look] = []
    while len(looks) < count:
        look = random_look(rng)
        if len(looks) % 4 == 3:
            twin = looks[-1]
            look = replace(look, top=twin.top, trim=twin.trim, pattern=twin.pattern, sleeves=twin.sleeves)
        if look not in looks:
            looks.append(look)
    return looks


def draw_person(look: Look, height: int, rng: np.random.Generator) -> Image.Image:
    """Return an RGBA cut-out, `height` pixels tall, in a random pose, facing and light."""
    unit = 2 * height  # drawn at twice the size, for smooth edges
    image = Image.new("RGBA", (unit, unit))
    pen = ImageDraw.Draw(image)
    turn = rng.uniform(0, 2 * math.pi)  # 0 faces the camera
    front, side = math.cos(turn) > -0.2, math.sin(turn)
    half = 0.115 * look.build * (1 - 0.3 * abs(side))
    stride = rng.uniform(-1, 1) * (0.04 + 0.11 * abs(side))

    def at(*points: Point) -> list[Point]:
        return [((0.5 + x) * unit, y * unit) for x, y in points]

    def limb(joints: list[Point], width: float, cloth: Colour, covered: float) -> None:
        pen.line(at(*joints), look.skin, round(0.8 * width * unit), "curve")
        pen.line(at(*joints[: 3 if covered > 0.5 else 2]), cloth, round(width * unit), "curve")

    for way in (-1, 1):
        hip, foot = way * half * 0.48, way * (half * 0.5 + stride)
        joints = [(hip, 0.5), ((hip + foot) / 2 + 0.02 * side, 0.72), (foot, 0.96)]
        limb(joints, 0.095 * look.build, look.bottom, look.cut == "trousers")
        pen.ellipse(at((foot - 0.05 + 0.02 * side, 0.94), (foot + 0.05 + 0.02 * side, 1.0)), look.shoes)
    if look.cut == "skirt":
        pen.polygon(at((-half, 0.5), (half, 0.5), (1.35 * half, 0.75), (-1.35 * half, 0.75)), look.bottom)

    pen.rounded_rectangle(at((-half, 0.16), (half, 0.53)), 0.03 * unit, look.top)
    marks = {
        "hoops": [(-half, y, half, y + 0.04) for y in (0.21, 0.29, 0.37, 0.45)],
        "stripes": [(x * half - 0.014, 0.17, x * half + 0.014, 0.52) for x in (-0.6, 0, 0.6)],
        "band": [(-half, 0.27, half, 0.39)],
        "jacket": [(0.05 * side - 0.035, 0.17, 0.05 * side + 0.035, 0.53)] * front,
        "badge": [(0.04 * side - 0.045, 0.25, 0.04 * side + 0.045, 0.36)] * front,
    }
    for x1, y1, x2, y2 in marks.get(look.pattern, []):
        pen.rectangle(at((x1, y1), (x2, y2)), look.trim)
    for way in (-1, 1):
        shoulder, swing = way * (half + 0.015), way * (rng.uniform(0, 0.04) - 0.6 * stride)
        joints = [(shoulder, 0.18), (shoulder + way * 0.02 + swing / 3, 0.34), (shoulder + swing, 0.51)]
        limb(joints, 0.058, look.top, look.sleeves)
    if look.bag:
        x = (half + 0.03) * (1 if side > 0 else -1)
        pen.line(at((-0.6 * x, 0.17), (x, 0.45)), look.bag, round(0.016 * unit))
        pen.rounded_rectangle(at((x - 0.055, 0.43), (x + 0.055, 0.57)), 0.015 * unit, look.bag)

    pen.rectangle(at((-0.022, 0.12), (0.022, 0.17)), look.skin)
    pen.rounded_rectangle(at((-0.06, 0.0), (0.06, 0.22 if look.long_hair else 0.125)), 0.055 * unit, look.hair)
    if front:
        pen.ellipse(at((0.02 * side - 0.045, 0.04), (0.02 * side + 0.045, 0.145)), look.skin)
    if look.hat:
        pen.pieslice(at((-0.072, 0.0), (0.072, 0.12)), 180, 360, look.hat)

    image = image.rotate(rng.normal(0, 3), Image.Resampling.BILINEAR)
    image = image.crop(image.getbbox()).reduce(2)
    # Light from one side, and creases.
    left, right = rng.uniform(0.72, 1.0, 2)
    shade = np.linspace(left, right, 4) * rng.uniform(0.88, 1.0, (8, 4))
    light = Image.fromarray((255 * shade).astype(np.uint8)).resize(image.size, Image.Resampling.BILINEAR)
    return ImageChops.multiply(image, light.convert("RGBA"))
