"""Sheets of captioned images with boxes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from common.runtime.errors import UserError
from common.runtime.files import atomic_write

QUERY, RIGHT, WRONG, MATCH, FAINT = "#ff9d00", "#10c040", "#f02020", "#00b4ff", "#b0b0b0"
TILE, GAP, LINE = (320, 240), 8, 17


@dataclass(frozen=True)
class Box:
    corners: Sequence[float]
    colour: str
    label: str = ""


def tile(pixels: np.ndarray, boxes: list[Box], caption: str, close_up: bool = False) -> Image.Image:
    """A whole image, or with `close_up` the surroundings of its first box, over two lines of caption."""
    image = Image.fromarray(pixels)
    left, top, width, height = 0.0, 0.0, float(image.width), float(image.height)
    if close_up:
        x1, y1, x2, y2 = boxes[0].corners
        height = min(height, 1.6 * max(y2 - y1, x2 - x1))
        width = min(width, height * TILE[0] / TILE[1])
        left = min(max((x1 + x2 - width) / 2, 0), image.width - width)
        top = min(max((y1 + y2 - height) / 2, 0), image.height - height)
    scale = min(TILE[0] / width, TILE[1] / height)
    view = (left, top, min(left + width, image.width), min(top + height, image.height))
    image = image.resize((max(round(width * scale), 1), max(round(height * scale), 1)), box=view)
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(13)
    for box in boxes:
        corners = ((np.array(box.corners) - [left, top] * 2) * scale).tolist()
        pen.rectangle(corners, outline=box.colour, width=3 if close_up else 2)
        pen.text((corners[0] + 3, corners[1] + 1), box.label, "white", font, stroke_width=1, stroke_fill="black")
    framed = Image.new("RGB", (TILE[0], TILE[1] + 2 * LINE), "white")
    framed.paste(image, ((TILE[0] - image.width) // 2, TILE[1] - image.height))
    for index, line in enumerate(caption.splitlines()[:2]):
        while font.getlength(line) > TILE[0]:  # a long path keeps its end
            line = "..." + line[4:]
        ImageDraw.Draw(framed).text((0, TILE[1] + 1 + index * LINE), line, "black", font)
    return framed


def check_picture_name(path: Path) -> None:
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg", ".pdf"):
        raise UserError(f"{path}: a picture's name must end in .png, .jpg or .pdf")


def save_sheet(rows: list[list[Image.Image]], path: Path) -> None:
    width, height = (side + GAP for side in rows[0][0].size)
    sheet = Image.new("RGB", (GAP + width * max(map(len, rows)), GAP + height * len(rows)), "white")
    for y, row in enumerate(rows):
        for x, picture in enumerate(row):
            sheet.paste(picture, (GAP + x * width, GAP + y * height))
    with atomic_write(path) as file:
        sheet.save(file, Image.registered_extensions()[path.suffix.lower()])


def wrapped(tiles: list[Image.Image], columns: int = 4) -> list[list[Image.Image]]:
    return [tiles[start : start + columns] for start in range(0, len(tiles), columns)]
