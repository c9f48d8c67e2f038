"""An experiment's tables: means over seeds, and each row's difference from the baseline."""

import math
import statistics

from benchmarks.experiments.published import published_row
from benchmarks.experiments.schema import Experiment
from benchmarks.experiments.variants import PREDICTIONS
from benchmarks.rendering.tables import Cell, Table
from benchmarks.reporting import columns, notes
from benchmarks.reporting.intervals import Difference, difference
from benchmarks.reporting.published import benchmark_of
from benchmarks.reporting.results import Result, Row
from benchmarks.reporting.side_by_side import pair_directions, side_by_side
from common.runtime.errors import some
from common.settings import as_flags
from common.training.config import shared_defaults

SCORES = ["mAP", "Δ mAP", "top-1", "AP", "recall"]
PUBLISHED = ["published mAP", "mAP less published", "published top-1", "top-1 less published", "published in"]


def study_tables(experiment: Experiment, results: list[Result]) -> list[Table]:
    """Return a table for each direction, or one for both where the experiment wants them side by side.

    Side by side, the costs and the published figures would make a table too wide, so they follow in their own.
    """
    tables = []
    for directions in pair_directions(results) if experiment.side_by_side else [[result] for result in results]:
        costs = list(columns.COSTS) * experiment.costs
        published = PUBLISHED * any(benchmark_of(result.example) for result in directions)
        if len(directions) == 1:
            tables.append(study_table(experiment, directions[0], [*SCORES, *costs, "steps", "seeds", *published]))
            continue
        parts = {"": [*SCORES, "steps", "seeds"], ", costs": costs, ", against the published figures": published}
        for part, headings in parts.items():
            if headings:
                halves = [study_table(experiment, result, headings) for result in directions]
                names = [[row.variant.name for row in shown_rows(experiment, result)] for result in directions]
                tables.append(side_by_side(experiment.title + part, directions, halves, names))
    return tables


def shown_rows(experiment: Experiment, result: Result) -> list[Row]:
    """Return the rows in the table's order, on the seeds that the table uses.

    A table that any method can join keeps all seeds, since one new run would otherwise change every other row.
    """
    rows = (result if experiment.other_methods else result.on_shared_seeds()).rows
    axis = experiment.axis
    if axis and all(isinstance(variant.point[axis], int | float) for variant in experiment.variants):
        return sorted(rows, key=lambda row: row.variant.point.get(axis, math.inf))
    return rows


def study_table(experiment: Experiment, result: Result, headings: list[str]) -> Table:
    rows = shown_rows(experiment, result)
    baseline = _baseline(experiment, result, rows)
    body = []
    for row in rows:
        cells = dict(zip(PUBLISHED, _beside_published(row, benchmark_of(result.example)), strict=True))
        if row.runs:
            cells |= {heading: columns.cell(heading, row.runs) for heading in (*columns.COLUMNS, "steps", "seeds")}
            cells["Δ mAP"] = str(_gain(row, baseline) or "") if "Δ mAP" in headings else ""
        else:
            cells.setdefault(headings[0], "left out" if row.left_out else "not run")
        body.append([row.label, *(cells.get(heading, "") for heading in headings)])

    measured = [(row.title, row.runs) for row in rows if row.runs]
    remarks, bold = [], []
    if "mAP" in headings:
        remarks += notes.score_notes(measured)
    if "GMACs" in headings:
        remarks += notes.cost_notes(measured)
    if "mAP" in headings:
        remarks += _interval_notes(result, rows, baseline)
        if (best := _clear_best(rows)) is not None:
            remarks.append("Bold: ahead of every other row without target labels, by more than the noise.")
            remarks += ["Reference rows do not compete for it."] * any(row.is_reference for row in rows)
            bold = [(best, 1)]
        remarks += [*notes.code_notes(measured), *_setting_notes(experiment, result), *experiment.notes]
    remarks += [*notes.mark_notes(measured), *notes.left_out_notes(rows)]
    first = experiment.axis.replace("_", " ") if experiment.axis else "method"
    rules = [place for place, row in enumerate(rows) if row.is_reference and place][:1]
    return Table(f"{experiment.title}. {result.title}", [first, *headings], body, remarks, bold, rules)


def study_numbers(experiment: Experiment, result: Result) -> list[dict[str, Cell]]:
    """Return one direction's figures as numbers, for a CSV file."""
    rows = shown_rows(experiment, result)
    flat = []
    for row in rows:
        line: dict[str, Cell] = {"setting": result.title, "method": row.label}
        line |= columns.numbers(row.runs) if row.runs else {"seeds": 0}
        if gain := _gain(row, _baseline(experiment, result, rows)):
            line |= {f"mAP difference, {name}": round(getattr(gain, name), 2) for name in ("mean", "low", "high")}
        line |= columns.remarks(row.runs) if row.runs else {}
        flat.append(line | ({"left out": "; ".join(row.left_out)} if row.left_out else {}))
    return flat


def _baseline(experiment: Experiment, result: Result, rows: list[Row]) -> Row | None:
    name = experiment.baseline or min(result.rows, key=lambda row: (row.variant.row < 0, row.variant.row)).variant.name
    return next((row for row in rows if row.variant.name == name), None)


def _gain(row: Row, baseline: Row | None) -> Difference | None:
    return None if baseline is None or row is baseline else difference(row.runs, baseline.runs)


def _interval_notes(result: Result, rows: list[Row], baseline: Row | None) -> list[str]:
    remarks = []
    if sum(len(row.runs) for row in rows) < sum(len(row.runs) for row in result.rows):
        remarks.append("Only the seeds that every row has. The others are in comparison.md.")
    if baseline is not None and baseline.runs and any(row.runs for row in rows if row is not baseline):
        remarks.append(f"Δ: the gap to the row {baseline.title}, with a 95% paired bootstrap interval.")
        if len({tuple(run.seed for run in row.runs) for row in rows if row.is_trained}) > 1:
            remarks.append("The rows differ in their seeds, and Δ uses only those that both of its rows have.")
        if any(len(row.runs) == 1 and (row.runs[0].steps or row.variant.method == PREDICTIONS) for row in rows):
            remarks.append("With one seed, the interval leaves out the noise of training.")
    return remarks


def _setting_notes(experiment: Experiment, result: Result) -> list[str]:
    """Return the settings that an experiment file gives all rows, and any shared one in which rows differ unasked."""
    remarks = [f"Settings: {' '.join(as_flags(experiment.settings))}."] if experiment.settings else []
    trained = [row.runs[0] for row in result.rows if row.is_trained]
    varied = {name for row in result.rows for name in row.variant.settings}
    settings = [run.settings for run in trained]
    differing = [name for name in shared_defaults() if len({repr(each[name]) for each in settings}) > 1]
    if (unasked := [name for name in differing if name not in varied]) and result.setting.recipe != "paper":
        remarks.append(f"The rows also differ in these shared settings: {some(unasked)}.")
    if len({run.world_size for run in trained}) > 1:
        remarks.append("The rows were trained on different numbers of devices.")
    return remarks


def _clear_best(rows: list[Row]) -> int | None:
    """Return the place of the row that is ahead of all its rivals. A lead over a broken run counts for nothing."""
    rivals = [row for row in rows if not row.is_reference and not _reads_target_labels(row)]
    if len(rivals) < 2 or any(run.flaws for row in rivals for run in row.runs):
        return None
    for row in rivals:
        gaps = (difference(row.runs, other.runs) for other in rivals if other is not row)
        if all(gap and gap.ahead for gap in gaps):
            return rows.index(row)
    return None


def _reads_target_labels(row: Row) -> bool:
    return row.variant.method == "oracle" or any(run.data.target_labels for run in row.runs)


def _beside_published(row: Row, benchmark: str | None) -> list[str]:
    if row.variant.published is None or benchmark is None:
        return ["not given", "", "not given", "", ""]
    published, cells = published_row(*row.variant.published), []
    for metric in ("mAP", "top1"):
        theirs = published[f"{benchmark}_{metric}"]
        ours = [getattr(record.metrics, metric) for record in row.runs]
        cells += [theirs or "not given", f"{statistics.fmean(ours) - float(theirs):+.1f}" if ours and theirs else ""]
    return [*cells, published["source"]]
