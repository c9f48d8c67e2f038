"""Sheets of captioned images with boxes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from common.runtime.errors import UserError
from common.runtime.files import atomic_write

QUERY, RIGHT, WRONG, MATCH, FAINT, MISSED = "#ff9d00", "#10c040", "#f02020", "#00b4ff", "#b0b0b0", "#ffe600"
TILE, PORTRAIT = (320, 240), (96, 160)  # the width and height of a tile for a scene, and for one person
GAP, LINE, FONT_SIZE = 8, 17, 13


@dataclass(frozen=True)
class Box:
    corners: Sequence[float]  # x1, y1, x2, y2 in the image's own pixels
    colour: str
    label: str = ""


def tile(
    pixels: np.ndarray, boxes: list[Box], caption: str, close_up: bool = False, size: tuple[int, int] = TILE
) -> Image.Image:
    """Draw a whole image, or with `close_up` the surroundings of its first box, over two lines of caption."""
    image = Image.fromarray(pixels)
    left, top, width, height = 0.0, 0.0, float(image.width), float(image.height)
    if close_up:
        x1, y1, x2, y2 = boxes[0].corners
        height = min(height, (1.6 if size[0] > size[1] else 1.15) * max(y2 - y1, x2 - x1, 1))
        width = min(width, height * size[0] / size[1])
        left = min(max((x1 + x2 - width) / 2, 0), image.width - width)
        top = min(max((y1 + y2 - height) / 2, 0), image.height - height)
    scale = min(size[0] / width, size[1] / height)
    view = (left, top, min(left + width, image.width), min(top + height, image.height))
    image = image.resize((max(round(width * scale), 1), max(round(height * scale), 1)), box=view)
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(FONT_SIZE)
    for box in boxes:
        corners = ((np.array(box.corners) - [left, top] * 2) * scale).tolist()
        pen.rectangle(corners, outline=box.colour, width=3 if close_up else 2)
        pen.text((corners[0] + 3, corners[1] + 1), box.label, "white", font, stroke_width=1, stroke_fill="black")
    framed = Image.new("RGB", (size[0], size[1] + 2 * LINE), "white")
    framed.paste(image, ((size[0] - image.width) // 2, size[1] - image.height))
    for index, line in enumerate(caption.splitlines()[:2]):
        line = line.encode(errors="replace").decode()  # a file's name need not be valid text
        while font.getlength(line) > size[0]:  # a long path keeps its end
            line = "..." + line[4:]
        ImageDraw.Draw(framed).text((0, size[1] + 1 + index * LINE), line, "black", font)
    return framed


def check_picture_name(path: Path) -> None:
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg", ".pdf"):
        raise UserError(f"{path}: a picture's name must end in .png, .jpg or .pdf")


def save_sheet(rows: list[list[Image.Image]], path: Path, heading: str = "") -> None:
    """Write rows of tiles of one size as a picture, under the lines of `heading`."""
    width, height = (side + GAP for side in rows[0][0].size)
    font, lines = ImageFont.load_default(FONT_SIZE), heading.splitlines()
    top = GAP + (LINE * len(lines) + GAP if lines else 0)
    widest = max([width * max(map(len, rows)), *(round(font.getlength(line)) + GAP for line in lines)])
    sheet = Image.new("RGB", (GAP + widest, top + height * len(rows)), "white")
    for index, line in enumerate(lines):
        ImageDraw.Draw(sheet).text((GAP, GAP + index * LINE), line, "black", font)
    for y, row in enumerate(rows):
        for x, picture in enumerate(row):
            sheet.paste(picture, (GAP + x * width, top + y * height))
    with atomic_write(path) as file:
        sheet.save(file, Image.registered_extensions()[path.suffix.lower()])


def wrapped(tiles: list[Image.Image], columns: int = 4) -> list[list[Image.Image]]:
    return [tiles[start : start + columns] for start in range(0, len(tiles), columns)]


def spread[T](items: Sequence[T], count: int) -> list[T]:
    """Pick at most `count` items at even steps from the first to the last, so that a picture is no hand-picked case."""
    return [items[index] for index in np.linspace(0, len(items) - 1, min(count, len(items))).round().astype(int)]
