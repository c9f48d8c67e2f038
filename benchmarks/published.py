"""Figures from the papers. They never share a table or a file with measured ones."""

import csv
from pathlib import Path

from benchmarks.tables import Table

FOLDER = Path(__file__).parent.parent / "results/published"  # the wheel has it at the same place
COLUMNS = {
    "method": "method",
    "backbone": "backbone",
    "prw_mAP": "PRW mAP",
    "prw_top1": "PRW top-1",
    "cuhk_mAP": "CUHK-SYSU mAP",
    "cuhk_top1": "CUHK-SYSU top-1",
    "source": "source",
}
KINDS = {"UDA": "domain adaptive", "boxes only": "boxes without identities", "full": "full supervision"}


def published_tables() -> list[Table]:
    rows = list(csv.DictReader((FOLDER / "methods.csv").read_text("utf-8").splitlines()))
    return [
        Table(
            f"Published, not measured here: {title}",
            list(COLUMNS.values()),
            [[row[column] or "not given" for column in COLUMNS] for row in rows if row["supervision"] == kind],
        )
        for kind, title in KINDS.items()
    ]
