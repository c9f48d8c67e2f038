"""The rows of a MOTChallenge gt.txt, and what their last columns mean."""

import io
import math
import re
from array import array
from pathlib import Path

import numpy as np

from common.data.formats.vocabulary import NUMBER, Role, class_roles, why_left_out
from common.data.omissions import Omissions
from common.runtime.errors import UserError, reading, some
from common.runtime.files import read_annotation

FRAME, TRACK, BOX, CONSIDERED, CLASS, VISIBILITY = 0, 1, slice(2, 6), 6, 7, 8
# Milan et al. (2016), numbered from 1. A labels.txt replaces them.
CLASSES = (
    *("pedestrian", "person on vehicle", "car", "bicycle", "motorbike", "non motorized vehicle", "static person"),
    *("distractor", "occluder", "occluder on the ground", "occluder full", "reflection", "crowd"),
)
LABELS = "labels.txt"
COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")  # a spreadsheet's #N/A or #REF! is a damaged row
LINES_BEFORE_ROWS = 20


def read_truth(path: Path) -> np.ndarray:
    """Return the (N, 6 or more) numbers in the order of their frames. Lines of text above them are passed over."""
    numbers, width = array("d"), 0
    with reading(path, "MOTChallenge ground truth"):
        for line_number, line in enumerate(io.TextIOWrapper(io.BytesIO(read_annotation(path)), "utf-8-sig"), 1):
            cells = _cells(line)
            heading = not width and line_number <= LINES_BEFORE_ROWS and _is_text(cells)
            if not cells or heading or COMMENT.match(cells[0]):
                continue
            try:
                row = [float(cell) for cell in cells]
            except ValueError as error:
                raise UserError(f"{path}, line {line_number}: {line.strip()!r} is not a row of numbers") from error
            if len(row) < 6 or not all(map(math.isfinite, row[:6])):
                raise UserError(f"{path}, line {line_number}: each row needs frame, id, x, y, width and height")
            if len(row) != (width := width or len(row)):
                raise UserError(f"{path}, line {line_number}: it has {len(row)} numbers, and the first row {width}")
            numbers.extend(row)
    rows = np.frombuffer(numbers).reshape(-1, width or 6)
    return rows[np.argsort(rows[:, FRAME], kind="stable")]


def _cells(line: str) -> list[str]:
    """Split a line at semicolons or tabs, between which a comma marks decimals, or else at commas, or at spaces."""
    line = line.replace('"', "").strip().rstrip(",; \t")
    for delimiter in ";\t":
        if line.count(delimiter) >= 5 and f",{delimiter}" not in line:
            return line.replace(",", ".").split(delimiter)
    return line.split(",") if "," in line else line.split()


def _is_text(cells: list[str]) -> bool:
    """Tell a title or a header from a row of numbers, even a damaged one."""
    return 2 * sum(bool(NUMBER.fullmatch(cell.strip())) for cell in cells) < len(cells)


def sort_out(rows: np.ndarray, path: Path, omissions: Omissions, place: str) -> dict[str, np.ndarray]:
    """Mark the rows of each of "person", "ignored" and "crowd", and count what is not a person, under `place`.

    The further mark "hidden" is for those of the people who cannot be seen at all.
    """
    marks = {role: np.zeros(len(rows), bool) for role in ("person", "ignored", "crowd", "other")}
    classes, names = _classes(rows, path)
    roles: dict[int, Role] = class_roles(names, path.with_name(LABELS), omissions)
    for number in np.unique(classes).tolist():
        role = "person" if number == -1 else roles.get(number, "other")
        marks[role] |= classes == number
        if role != "person":
            omissions.note(
                "boxes", why_left_out(role, names.get(number, str(number))), place, (classes == number).sum()
            )
    if rows.shape[1] > CONSIDERED:
        flagged = marks["person"] & (rows[:, CONSIDERED] == 0)
        marks["person"] &= ~flagged
        marks["ignored"] |= flagged
        omissions.note("boxes", "0 in the seventh column, whose detection is no error", place, flagged.sum())
    # Ten columns end in world coordinates. Visibility that is 0 throughout was never filled in.
    has_visibility = rows.shape[1] == VISIBILITY + 1 and rows[:, VISIBILITY].any()
    marks["hidden"] = marks["person"] & (rows[:, VISIBILITY] == 0 if has_visibility else False)
    return marks


def _classes(rows: np.ndarray, path: Path) -> tuple[np.ndarray, dict[int, str]]:
    """Return each row's class, which is -1 where it has none, and the names of the classes."""
    names, labels = dict(enumerate(CLASSES, 1)), _labels(path)
    if rows.shape[1] <= CLASS or (rows.shape[1] > VISIBILITY + 1 and not labels):
        return np.full(len(rows), -1), names
    classes = np.nan_to_num(rows[:, CLASS], nan=-1).astype(np.int64)
    used = set(np.unique(classes).tolist()) - {-1}
    if labels:
        first = 0 if 0 in used else 1
        names = dict(enumerate(labels, first))
        if stray := used - names.keys():
            raise UserError(f"{path}: it has the class {some(stray)}, but {LABELS} lists {len(labels)} from {first}")
    elif used == {0}:  # trackers write 0 for a person, or for no class
        classes[:] = -1
    elif 0 in used:
        raise UserError(
            f"{path}: it has the classes {some(sorted(used))}. People may be class 1, as in MOTChallenge, or class 0, "
            "as in YOLO. List the classes' names in labels.txt beside it, one to a line, beginning with class 0."
        )
    return classes, names


def _labels(truth: Path) -> list[str]:
    """Return the classes' names from the file beside gt.txt, or beside its folder, if there is one."""
    path = next(filter(Path.is_file, (truth.with_name(LABELS), truth.parent.with_name(LABELS))), None)
    if path is None:
        return []
    with reading(path, "list of classes"):
        return [line.strip() for line in read_annotation(path).decode("utf-8-sig").splitlines() if line.strip()]
