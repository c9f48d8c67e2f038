"""Reading the figures that the papers give, which a row cites with its key `published`."""

import csv
from pathlib import Path

from common.runtime.errors import UserError

FOLDER = Path(__file__).parents[2] / "results/published"  # the wheel has it at the same place


def read_published(name: str) -> list[dict[str, str]]:
    return list(csv.DictReader((FOLDER / f"{name}.csv").read_text("utf-8").splitlines()))


def published_row(name: str, first_cell: str) -> dict[str, str]:
    """Return the row of results/published/`name`.csv that starts with `first_cell`."""
    for row in read_published(name) if name in {path.stem for path in FOLDER.glob("*.csv")} else []:
        if next(iter(row.values())) == first_cell and "prw_mAP" in row:
            return row
    raise UserError(f"the published scores have no row '{first_cell}' in a file '{name}'")
