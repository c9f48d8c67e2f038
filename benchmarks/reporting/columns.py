"""The figures that a table shows for one row: means over its seeds."""

import statistics
from collections.abc import Callable

from benchmarks.experiments.variants import PREDICTIONS
from benchmarks.rendering.tables import Cell
from benchmarks.reporting.grouping import Runs
from benchmarks.runs.records import ScoredRecord

# Each column's heading, how to read its value from a record, and its decimals.
COLUMNS: dict[str, tuple[Callable[[ScoredRecord], float | None], int]] = {
    "mAP": (lambda record: record.metrics.mAP, 1),
    "top-1": (lambda record: record.metrics.top1, 1),
    "AP": (lambda record: record.metrics.AP, 1),
    "recall": (lambda record: record.metrics.recall, 1),
    "params (M)": (lambda record: record.cost.parameters / 1e6, 1),
    "GMACs": (lambda record: record.cost.gmacs, 2),
    "s/iter": (lambda record: record.cost.step_seconds, 2),
}
SCORES = ("mAP", "top-1", "AP", "recall")
COSTS = ("params (M)", "GMACs", "s/iter")


def values(heading: str, runs: Runs) -> list[float]:
    """Return the column's value for each run that has one. Predictions from other code have no cost."""
    known = (COLUMNS[heading][0](run) for run in runs if heading in SCORES or run.method != PREDICTIONS)
    return [value for value in known if value is not None]


def cell(heading: str, runs: Runs) -> str:
    """Return the text under a heading of `COLUMNS`, or under "steps" or "seeds"."""
    if heading == "seeds":
        return str(len(runs))
    if heading == "steps":
        skipped = max(run.steps_skipped for run in runs)
        remark = f" ({'up to ' * (len(runs) > 1)}{skipped} skipped)" if skipped else ""
        return "" if runs[0].method == PREDICTIONS else f"{runs[0].steps}{remark}"
    if not (figures := values(heading, runs)):
        return ""
    spread = f" ± {statistics.stdev(figures):.1f}" if len(figures) > 1 and heading in SCORES else ""
    return f"{statistics.fmean(figures):.{COLUMNS[heading][1]}f}{spread}"


def numbers(runs: Runs) -> dict[str, Cell]:
    """Return the same figures as numbers, for a CSV file."""
    figures = {heading: values(heading, runs) for heading in COLUMNS}
    row: dict[str, Cell] = {
        heading: round(statistics.fmean(column), 4) if column else None for heading, column in figures.items()
    }
    row |= {"steps": None if runs[0].method == PREDICTIONS else runs[0].steps, "seeds": len(runs)}
    for heading in SCORES:
        row[f"{heading} deviation"] = round(statistics.stdev(figures[heading]), 4) if len(runs) > 1 else None
    return row


def remarks(runs: Runs) -> dict[str, Cell]:
    """Return the CSV's last columns, which say what the marks and notes of the other formats say."""
    said = {
        "broken": "; ".join(f"seed {run.seed}: {flaw}" for run in runs for flaw in run.flaws),
        "reference": runs[0].reference,
        "shared code": runs[0].code.shared if runs[0].code else None,
    }
    return {heading: text for heading, text in said.items() if text}
