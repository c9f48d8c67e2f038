"""The rows of a table of boxes, however a spreadsheet or a script saved it."""

import csv
import io
import re
from collections.abc import Container, Iterator
from itertools import islice
from pathlib import Path

from common.data.formats.vocabulary import CAMERA_FIELDS, NUMBER, PERSON_FIELDS, TRACK_FIELDS, plain
from common.runtime.errors import UserError, reading
from common.runtime.files import read_annotation

# What each heading stands for, once `plain` has reduced it.
COLUMNS = {
    **dict.fromkeys(["image", "file", "filename", "path", "imagename", "imagepath"], "image"),
    **dict.fromkeys(map(plain, PERSON_FIELDS), "id"),
    **dict.fromkeys(map(plain, CAMERA_FIELDS), "camera"),
    **dict.fromkeys(["x1", "xmin"], "x1"),
    **dict.fromkeys(["y1", "ymin"], "y1"),
    **dict.fromkeys(["x2", "xmax"], "x2"),
    **dict.fromkeys(["y2", "ymax"], "y2"),
    **dict.fromkeys(["w", "width"], "w"),
    **dict.fromkeys(["h", "height"], "h"),
    **{name: name for name in ("x", "y", "split", "seconds")},
}
# These count only where no other column stands for the same thing.
OTHER_COLUMNS = {
    **dict.fromkeys(["filepath", "imagefile", "img"], "image"),
    **dict.fromkeys(map(plain, TRACK_FIELDS[:-1]), "track"),  # a table's `index` only counts its rows
    **dict.fromkeys(["videoid", "video", "sequence"], "video"),
    **dict.fromkeys(["left", "bbleft", "xtl"], "x1"),
    **dict.fromkeys(["top", "bbtop", "ytl"], "y1"),
    **dict.fromkeys(["right", "xbr"], "x2"),
    **dict.fromkeys(["bottom", "ybr"], "y2"),
    **dict.fromkeys(["cx", "xc", "xcenter", "xcentre", "centerx", "centrex"], "cx"),
    **dict.fromkeys(["cy", "yc", "ycenter", "ycentre", "centery", "centrey"], "cy"),
    **dict.fromkeys(["bbwidth", "bboxwidth", "bboxw"], "w"),
    **dict.fromkeys(["bbheight", "bboxheight", "bboxh"], "h"),
    **dict.fromkeys(["class", "classname", "label", "category"], "class"),
    **{"bboxx": "x", "bboxy": "y", "subset": "split", "imagewidth": "image width", "imageheight": "image height"},
}
CORNERS, CENTRE_AND_SIZE = ("x1", "y1", "x2", "y2"), ("cx", "cy", "w", "h")
BOX_LAYOUTS = (CORNERS, ("x", "y", "w", "h"), ("x1", "y1", "w", "h"), CENTRE_AND_SIZE)
DELIMITERS = ",;\t|"
LINES_BEFORE_HEADER = 20


def box_layout(columns: Container[str]) -> tuple[str, ...] | None:
    """Return the four columns that hold a box, if there are such."""
    return next((layout for layout in BOX_LAYOUTS if all(column in columns for column in layout)), None)


def resembles_boxes(path: Path) -> bool:
    """Say whether a file begins like a table of boxes, even a faulty one. Timestamps and logs do not."""
    with reading(path, "CSV file"), path.open("rb") as file:
        text = file.read(2**14).replace(b"\0", b"").decode("ascii", errors="ignore")
    for line in text.splitlines()[: LINES_BEFORE_HEADER + 1]:
        header = _header(re.split(f"[{DELIMITERS}]", line))
        named, identified = "image" in header, "id" in header or "track" in header
        placed = bool({"x", "x1", "cx", "y", "y1", "cy"} & set(header))
        if (named and box_layout(header)) or (placed and identified and (named or box_layout(header))):
            return True
    return False


def read_rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield the line number and cells of each filled row. The header is the first line that names the columns."""
    with reading(path, "CSV file (save it as UTF-8)"):
        content = read_annotation(path)
        for delimiter in DELIMITERS:
            lines = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig")
            reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
            for headings in islice(reader, LINES_BEFORE_HEADER + 1):
                header = _header(headings)
                if "image" in header and box_layout(header):
                    _check_header(header, path)
                    for cells in reader:
                        if row := _row(cells, header, f"{path}, line {reader.line_num}"):
                            yield reader.line_num, row
                    return
    raise UserError(f"{path}: no header found. Expected the columns image, then x1, y1, x2, y2 or x, y, w, h, then id.")


def number(column: str, text: str) -> float:
    """Read a cell with a decimal point or a decimal comma."""
    if not NUMBER.fullmatch(text):
        raise ValueError(f"{column} is '{text}', not a number")
    if "," in text and re.fullmatch(r"[+-]?[1-9]\d?,\d{3}", text):
        raise ValueError(f"{column} is '{text}', where the comma may mark decimals or thousands. Use a decimal point.")
    return float(text.replace(",", "."))


def _header(headings: list[str]) -> list[str]:
    """Return what each column stands for, or an empty string."""
    names = [plain(heading) for heading in headings]
    header = [COLUMNS.get(name, "") for name in names]
    for name, column in OTHER_COLUMNS.items():
        if name in names and column not in header:
            header[names.index(name)] = column
    return header


def _check_header(header: list[str], path: Path) -> None:
    if twice := [column for column in header if column and header.count(column) > 1]:
        raise UserError(f"{path}: several columns stand for '{twice[0]}'. Rename all but one.")
    if "id" not in header and "track" not in header:
        raise UserError(
            f"{path}: it has boxes but no column id. If it is the annotations, add one, with empty cells for people "
            "who are not identified. If the images are to be read without annotations, move it away."
        )


def _row(cells: list[str], header: list[str], place: str) -> dict[str, str] | None:
    cells = [cell.strip() for cell in cells]
    if any(cells[len(header) :]):
        raise UserError(f"{place}: it has more cells than the header")
    row = dict(zip(header, cells + [""] * len(header), strict=False))
    repeated_header = "." not in row["image"] and _header(cells) == header
    return row if any(cells) and not repeated_header else None
