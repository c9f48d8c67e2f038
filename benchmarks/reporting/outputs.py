"""The folder that a report is written to."""

from dataclasses import replace
from pathlib import Path

from benchmarks.rendering.plots import Figure, draw
from benchmarks.rendering.tables import Cell, Table, csv_text
from benchmarks.reporting.naming import file_stem
from common.runtime.errors import reading, writing
from common.runtime.files import write_text

INDEX = ".written"  # lists the files that reports have put into the folder


class Outputs:
    """Writes tables and figures under names that never clash. Whatever asks for a name first gets it."""

    def __init__(self, folder: Path, notes: list[str]) -> None:
        """`notes` go under every table of measured figures."""
        self.folder, self.notes = folder, notes
        self.stems: set[str] = set()
        self.files: set[str] = set()

    def reserve(self, name: str, exactly: bool = False) -> str:
        """Return the stem of the files for `name`. With `exactly`, a name that is still free is not tidied."""
        stem = name if exactly and name not in self.stems else file_stem(name, self.stems)
        self.stems.add(stem)
        return stem

    def tables(
        self, stem: str, tables: list[Table], numbers: list[dict[str, Cell]] | None = None, measured: bool = True
    ) -> list[Table]:
        """Write Markdown, LaTeX and CSV, and return the tables. Without `numbers`, the CSV has their cells as text."""
        if not tables:
            return []
        if measured:
            tables = [replace(table, notes=table.notes + self.notes) for table in tables]
        rows = numbers or [
            {"title": table.title, **dict(zip(table.headers, row, strict=True))}
            for table in tables
            for row in table.rows
        ]
        headers = list(dict.fromkeys(header for row in rows for header in row))
        texts = {
            "md": "\n\n".join(table.markdown() for table in tables) + "\n",
            "tex": "\n\n".join(table.latex() for table in tables) + "\n",
            "csv": csv_text(headers, [[row.get(header) for header in headers] for row in rows]),
        }
        for suffix, text in texts.items():
            write_text(self.folder / f"{stem}.{suffix}", text)
            self.files.add(f"{stem}.{suffix}")
        return tables

    def figure(self, stem: str, figure: Figure) -> None:
        self.files |= {path.name for path in draw(figure, self.folder / stem)}

    def finish(self, delete_stale: bool) -> None:
        """Update the list of written files.

        With `delete_stale`, the files that earlier reports wrote and this one did not are deleted, since they would
        pass for current ones.
        """
        index, earlier = self.folder / INDEX, set()
        if index.exists():
            with reading(index, "list of files"):
                earlier = set(index.read_text("utf-8", "surrogateescape").split("\n"))
            earlier &= {path.name for path in self.folder.iterdir()}
        if delete_stale:
            for name in earlier - self.files:
                with writing(self.folder / name):
                    (self.folder / name).unlink()
            earlier = set()
        write_text(index, "".join(f"{name}\n" for name in sorted(self.files | earlier)))
