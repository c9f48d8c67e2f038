"""A table as terminal text, Markdown, LaTeX and CSV. Whatever a cell says stays text in each."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from tabulate import tabulate

Cell = str | int | float | None
# A column is aligned to the right if each of its cells is a number, or stands in for one.
NUMERIC = re.compile(r"[-+]?\d[^a-z]*$|.* skipped\)$|not (run|given)$|left out$|none$|$")
LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "±": r"$\pm$", "Δ": r"$\Delta$"}
    | {"†": r"$^\dagger$", "‡": r"$^\ddagger$", "§": r"$^\S$"}
)


@dataclass(frozen=True)
class Table:
    title: str
    headers: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)
    bold: list[tuple[int, int]] = field(default_factory=list)  # each bold cell's row and column
    rule_above: int = 0  # the row above which LaTeX draws a line, to set the remaining rows apart
    groups: list[tuple[str, int]] = field(default_factory=list)  # headings that each span so many columns

    @property
    def _flat_headers(self) -> list[str]:
        """Where a format cannot span columns, a group's heading goes before the header of its first column."""
        headers, column = list(self.headers), 0
        for heading, span in self.groups:
            if heading:
                headers[column] = f"{heading}: {headers[column]}"
            column += span
        return headers

    @property
    def _alignment(self) -> list[str]:
        columns = zip(*self.rows, strict=True)
        return ["right" if all(NUMERIC.match(cell) for cell in column) else "left" for column in columns]

    def _body(self, style: str, headers: list[str], rows: list[list[str]]) -> str:
        return tabulate(rows, headers, style, disable_numparse=True, colalign=self._alignment or None)

    def _cells(self, headers: list[str], escape: Callable[[str], str], strong: str) -> list[list[str]]:
        """Return the headers and the rows as `escape` writes them, with the bold cells in the pattern `strong`."""
        headers, *rows = ([escape(" ".join(cell.split())) for cell in row] for row in (headers, *self.rows))
        for row, column in self.bold:
            rows[row][column] = strong % rows[row][column]
        return [headers, *rows]

    def text(self) -> str:
        return "\n".join([self.title, "", self._body("simple", self._flat_headers, self.rows), "", *self.notes]).strip()

    def markdown(self) -> str:
        headers, *rows = self._cells(self._flat_headers, _markdown, "**%s**")
        notes = "\n".join(_markdown(note) for note in self.notes)
        return f"## {_markdown(self.title)}\n\n{self._body('pipe', headers, rows)}\n\n{notes}".strip()

    def latex(self) -> str:
        """Return a float that needs the packages booktabs and graphicx."""
        # The braces keep a row's first [ or * from being read as part of the line break before it.
        cells = self._cells(self.headers, _latex, r"\textbf{%s}")
        headers, *rows = ("{}" + " & ".join(row) + r" \\" for row in cells)
        if 0 < self.rule_above < len(rows):
            rows.insert(self.rule_above, r"\midrule")
        lines = [
            r"\begin{table}[htbp]",
            r"\centering",
            rf"\caption{{{_latex(self.title)}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{''.join(side[0] for side in self._alignment) or 'l' * len(self.headers)}}}",
            *(r"\toprule", *self._latex_groups(), headers, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}}"),
            rf"\par\smallskip{{\footnotesize {_latex(' '.join(self.notes))}\par}}",
            r"\end{table}",
        ]
        return "\n".join(lines)

    def _latex_groups(self) -> list[str]:
        if not self.groups:
            return []
        cells = [rf"\multicolumn{{{span}}}{{c}}{{{_latex(heading)}}}" for heading, span in self.groups]
        ends = accumulate(span for _, span in self.groups)
        lines = [
            rf"\cmidrule(lr){{{end - span + 1}-{end}}}"
            for (heading, span), end in zip(self.groups, ends, strict=True)
            if heading
        ]
        return [" & ".join(cells) + r" \\", " ".join(lines)]


def _latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", unicodedata.normalize("NFC", " ".join(text.split())).translate(LATEX))


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~#])", r"\\\1", " ".join(text.split()))


def csv_text(headers: Sequence[str], rows: Sequence[Sequence[Cell]]) -> str:
    """Return a CSV file's text. Text that a spreadsheet would take for a formula gets a leading apostrophe."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell for cell in row]
        for row in (headers, *rows)
    )
    return text.getvalue()
