"""A CSV with a row for each box: image, box, identity, and optionally camera and split."""

import csv
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np

from common.data.formats.scene_list import SceneList
from common.data.listing import natural
from common.data.scenes import UNLABELLED, Scene, make_scene
from common.runtime.errors import UserError, reading
from common.runtime.files import read_annotation

SYNONYMS = {
    **dict.fromkeys(["file", "filename", "path", "imagename", "imagepath"], "image"),
    **dict.fromkeys(["personid", "identity", "pid"], "id"),
    **dict.fromkeys(["cam", "cameraid"], "camera"),
    **{"xmin": "x1", "ymin": "y1", "xmax": "x2", "ymax": "y2", "width": "w", "height": "h"},
}
CORNERS, CORNER_AND_SIZE = ("x1", "y1", "x2", "y2"), ("x", "y", "w", "h")
NOTHING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "unknown", "-", "\\n"}
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d{1,2})?", re.IGNORECASE)
LINES_BEFORE_HEADER = 20


@dataclass
class _Image:
    origin: Path
    place: tuple[str | None, str | None]  # split and camera
    boxes: list[list[float]] = field(default_factory=list)
    people: list[str | None] = field(default_factory=list)


class CSV(SceneList):
    format = "csv"
    marks = ("one .csv, or train.csv and test.csv",)
    suffix = ".csv"

    def read(self) -> dict[str | None, list[Scene]]:
        images: dict[str, _Image] = {}
        for path, split in self.annotation_files().items():
            for line, row in _rows(path):
                try:
                    _add(images, row, path, split)
                except ValueError as error:
                    raise UserError(f"{path}, line {line}: {error}") from error
        if not images:
            raise UserError(f"{path}: it has a header but no rows")
        names = sorted({person for image in images.values() for person in image.people if person}, key=natural)
        identity: dict[str | None, int] = {None: UNLABELLED, **{name: index for index, name in enumerate(names)}}
        splits = defaultdict(list)
        for name, image in images.items():
            boxes, people = np.array(image.boxes).reshape(-1, 4), np.array([identity[p] for p in image.people], int)
            splits[image.place[0]].append(make_scene(self.frame(name), boxes, people, image.origin, image.place[1]))
        return splits


def _column(heading: str) -> str:
    name = re.sub(r"[\W_]", "", heading.lower())
    return SYNONYMS.get(name, name)


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """The filled rows after the header, which is the first line to name the columns under some delimiter."""
    with reading(path, "CSV file (save it as UTF-8)"):
        text = read_annotation(path).decode("utf-8-sig")
        for delimiter in ",;\t|":
            reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
            for cells in reader:
                header = [_column(cell) for cell in cells]
                if "image" in header and (set(header) >= set(CORNERS) or set(header) >= set(CORNER_AND_SIZE)):
                    yield from _body(path, reader, header)
                    return
                if reader.line_num > LINES_BEFORE_HEADER:
                    break
    raise UserError(f"{path}: no header found. Expected the columns image, then x1, y1, x2, y2 or x, y, w, h, then id.")


def _body(path: Path, reader: Any, header: list[str]) -> Iterator[tuple[int, dict[str, str]]]:
    used = ("image", "id", "camera", "split", *CORNERS, *CORNER_AND_SIZE)
    if twice := [name for name in used if header.count(name) > 1]:
        raise UserError(f"{path}: several columns stand for '{twice[0]}'. Rename all but one.")
    if "id" not in header:
        raise UserError(f"{path}: it has no column id. Leave its cells empty for people who are not identified.")
    for cells in reader:
        cells = [cell.strip() for cell in cells]
        if any(cells[len(header) :]):
            raise UserError(f"{path}, line {reader.line_num}: it has more cells than the header")
        if any(cells) and [_column(cell) for cell in cells] != header:
            yield reader.line_num, dict(zip(header, cells + [""] * len(header), strict=False))


def _add(images: dict[str, _Image], row: dict[str, str], path: Path, split: str | None) -> None:
    if not row["image"]:
        raise ValueError("the image is missing")
    if "split" in row and (split := row["split"].lower()) not in ("train", "test"):
        raise ValueError(f"the split is '{row['split']}', not train or test")
    place = (split, _label(row.get("camera", "")))
    image = images.setdefault(row["image"].replace("\\", "/"), _Image(path, place))
    if image.place != place:
        raise ValueError(f"{row['image']} has another split or camera on an earlier line")
    columns = CORNERS if row.keys() >= set(CORNERS) else CORNER_AND_SIZE
    if all(row[column].lower() in NOTHING for column in (*columns, "id")):  # an image without people
        return
    x, y, right, bottom = (_number(column, row[column]) for column in columns)
    box = [x, y, right, bottom] if columns is CORNERS else [x, y, x + right, y + bottom]
    if box[2] < x or box[3] < y:
        raise ValueError(f"the box {', '.join(columns)} has a negative size. Sizes go in columns x, y, w, h.")
    image.boxes.append(box)
    image.people.append(_label(row["id"]))


def _number(column: str, text: str) -> float:
    if not NUMBER.fullmatch(text):
        raise ValueError(f"{column} is '{text}', not a number")
    if re.fullmatch(r"[+-]?[1-9]\d?,\d{3}", text):
        raise ValueError(f"{column} is '{text}', where the comma may mark decimals or thousands. Use a decimal point.")
    return float(text.replace(",", "."))


def _label(text: str) -> str | None:
    """7, 7.0 and 007 are one label. A negative number is none."""
    if NUMBER.fullmatch(text):
        number = Decimal(text.replace(",", "."))
        return None if number < 0 else f"{number.normalize():f}"
    return None if text.lower() in NOTHING else unicodedata.normalize("NFC", text)
