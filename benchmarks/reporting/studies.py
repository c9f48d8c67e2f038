"""An experiment's table: means over seeds, and each row's difference from the first."""

import statistics

from benchmarks.experiments.variants import Experiment
from benchmarks.rendering.tables import Cell, Table
from benchmarks.reporting.comparison import COLUMNS, SCORES, conditions, mean_cell, mean_numbers
from benchmarks.reporting.intervals import Difference, difference
from benchmarks.reporting.matching import Result, Row
from benchmarks.reporting.published import benchmark_of, published_row

PUBLISHED = ["published mAP", "mAP less published", "published top-1", "top-1 less published", "published in"]


def study_table(experiment: Experiment, whole: Result) -> Table:
    result = whole.on_shared_seeds()
    headings = list(COLUMNS if experiment.costs else SCORES)
    benchmark = benchmark_of(result.example)
    rows = _ordered(experiment, result)
    body = []
    for row in rows:
        cells = ["not run"] + [""] * (len(headings) + 2)
        if row.runs:
            mean, *others = (mean_cell(heading, row.runs) for heading in headings)
            cells = [mean, str(_gain(row, result) or ""), *others, str(row.runs[0].steps), str(len(row.runs))]
        body.append([row.label, *cells, *(_beside(row, benchmark) if benchmark else [])])
    first = experiment.axis.replace("_", " ") if experiment.axis else "method"
    headers = [first, "mAP", "Δ mAP", *headings[1:], "steps", "seeds", *(PUBLISHED if benchmark else [])]

    measured = [row.runs for row in rows if row.runs]
    notes = conditions(measured, experiment.costs)
    if result != whole:
        notes.append("Only the seeds that every row has. The others are in comparison.md.")
    if (base := result.rows[0]).runs:
        notes.append(f"Δ: the gap to the row {base.label}, with a 95% paired bootstrap interval.")
        if any(len(runs) == 1 for runs in measured):
            notes.append("With one seed, the interval leaves out the noise of training.")
    best = _clear_best(rows)
    if best is not None:
        notes.append("Bold: ahead of every other row without target labels, by more than the noise.")
    bold = [] if best is None else [(best, 1)]
    return Table(f"{experiment.title}. {result.setting}", headers, body, [*notes, *experiment.notes], bold)


def study_numbers(experiment: Experiment, whole: Result) -> list[dict[str, Cell]]:
    result = whole.on_shared_seeds()
    flat: list[dict[str, Cell]] = []
    for row in _ordered(experiment, result):
        numbers: dict[str, Cell] = {"setting": result.setting, "method": row.label}
        numbers |= mean_numbers(row.runs) if row.runs else {"seeds": 0}
        if gain := _gain(row, result):
            numbers |= {f"mAP difference, {name}": round(getattr(gain, name), 2) for name in ("mean", "low", "high")}
        flat.append(numbers)
    return flat


def _ordered(experiment: Experiment, result: Result) -> list[Row]:
    axis = experiment.axis
    return sorted(result.rows, key=lambda row: row.variant.settings[axis]) if axis else result.rows


def _gain(row: Row, result: Result) -> Difference | None:
    return None if row is result.rows[0] else difference(row.runs, result.rows[0].runs)


def _clear_best(rows: list[Row]) -> int | None:
    rivals = [row for row in rows if row.variant.method != "oracle"]
    for row in rivals if len(rivals) > 1 else []:
        gaps = (difference(row.runs, other.runs) for other in rivals if other is not row)
        if all(gap and gap.ahead for gap in gaps):
            return rows.index(row)
    return None


def _beside(row: Row, benchmark: str) -> list[str]:
    if row.variant.published is None:
        return ["not given", "", "not given", "", ""]
    published, cells = published_row(*row.variant.published), []
    for metric in ("mAP", "top1"):
        theirs = published[f"{benchmark}_{metric}"]
        ours = [getattr(record.metrics, metric) for record in row.runs]
        cells += [theirs, f"{statistics.fmean(ours) - float(theirs):+.1f}" if ours else ""]
    return [*cells, published["source"]]
