"""A table as terminal text, Markdown and CSV. Whatever a cell says stays text in each."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from tabulate import tabulate

Cell = str | int | float | None


@dataclass(frozen=True)
class Table:
    title: str
    headers: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)

    def _body(self, style: str, headers: list[str], rows: list[list[str]]) -> str:
        numeric = [all(re.match(r"-?\d|not |none|$", row[column]) for row in rows) for column in range(len(headers))]
        alignment = ["right" if is_number else "left" for is_number in numeric] if rows else None
        return tabulate(rows, headers, style, disable_numparse=True, colalign=alignment)

    def text(self) -> str:
        return "\n".join([self.title, "", self._body("simple", self.headers, self.rows), "", *self.notes]).strip()

    def markdown(self) -> str:
        headers, *rows = ([_markdown(cell) for cell in row] for row in (self.headers, *self.rows))
        notes = "\n".join(_markdown(note) for note in self.notes)
        return f"## {_markdown(self.title)}\n\n{self._body('pipe', headers, rows)}\n\n{notes}".strip()


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~#])", r"\\\1", " ".join(text.split()))


def csv_text(headers: Sequence[str], rows: Sequence[Sequence[Cell]]) -> str:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell for cell in row]
        for row in (headers, *rows)
    )
    return text.getvalue()
