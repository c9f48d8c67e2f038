"""The figures that a table shows for one row, which are means over its seeds."""

import statistics
from collections.abc import Callable
from typing import NamedTuple

from benchmarks.experiments.variants import PREDICTIONS
from benchmarks.rendering.tables import Cell
from benchmarks.reporting.grouping import Runs
from benchmarks.runs.records import ScoredRecord


class Column(NamedTuple):
    read: Callable[[ScoredRecord], float | None]
    decimals: int


SCORES = {
    "mAP": Column(lambda record: record.metrics.mAP, 1),
    "top-1": Column(lambda record: record.metrics.top1, 1),
    "AP": Column(lambda record: record.metrics.AP, 1),
    "recall": Column(lambda record: record.metrics.recall, 1),
}
COSTS = {
    "params (M)": Column(lambda record: record.cost.parameters / 1e6, 1),
    "GMACs": Column(lambda record: record.cost.gmacs, 2),
    "s/iter": Column(lambda record: record.cost.step_seconds, 2),
}
COLUMNS = SCORES | COSTS


def values(heading: str, runs: Runs) -> list[float]:
    """Return the column's value for each run that has one. The cost of predictions from other code is not known."""
    if heading in COSTS and runs[0].method == PREDICTIONS:
        return []
    return [value for value in map(COLUMNS[heading].read, runs) if value is not None]


def cells(runs: Runs) -> dict[str, str]:
    """Return the text under each heading of `COLUMNS`, and under "steps" and "seeds"."""
    return {heading: _mean(heading, runs) for heading in COLUMNS} | {"steps": _steps(runs), "seeds": str(len(runs))}


def _mean(heading: str, runs: Runs) -> str:
    if not (column := values(heading, runs)):
        return ""
    deviation = f" ± {statistics.stdev(column):.1f}" if heading in SCORES and len(column) > 1 else ""
    return f"{statistics.fmean(column):.{COLUMNS[heading].decimals}f}{deviation}"


def _steps(runs: Runs) -> str:
    if runs[0].method == PREDICTIONS:
        return ""
    if not (skipped := max(run.steps_skipped for run in runs)):
        return str(runs[0].steps)
    return f"{runs[0].steps} ({'up to ' if len(runs) > 1 else ''}{skipped} skipped)"


def numbers(runs: Runs) -> dict[str, Cell]:
    """Return the same figures as numbers, for a CSV file."""
    row: dict[str, Cell] = {}
    for heading in COLUMNS:
        column = values(heading, runs)
        row[heading] = round(statistics.fmean(column), 4) if column else None
    row |= {"steps": None if runs[0].method == PREDICTIONS else runs[0].steps, "seeds": len(runs)}
    for heading in SCORES:
        row[f"{heading} deviation"] = round(statistics.stdev(values(heading, runs)), 4) if len(runs) > 1 else None
    return row


def remarks(runs: Runs) -> dict[str, Cell]:
    """Return a CSV file's last columns, which say what the marks and notes say in the other formats."""
    texts = {
        "broken": "; ".join(f"seed {run.seed}: {flaw}" for run in runs for flaw in run.flaws),
        "reference": runs[0].reference,
        "extra input": runs[0].extra_input,
        "shared code": runs[0].code.shared if runs[0].code else None,
    }
    return {heading: text for heading, text in texts.items() if text}
