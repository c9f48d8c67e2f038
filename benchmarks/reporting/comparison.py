"""The tables of all runs, with a row for each method and its flags, and a table for each scenario."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace

from benchmarks.rendering.tables import Cell, Table
from benchmarks.reporting import columns, notes
from benchmarks.reporting.frames import grouped
from benchmarks.reporting.grouping import (
    Runs,
    Scenario,
    group_seeds,
    is_reference,
    recency,
    same_test,
    scenario_of,
    scored_data,
)
from benchmarks.reporting.results import marked
from benchmarks.runs.records import Record
from common.settings import as_flags

HEADINGS = [*columns.COLUMNS, "steps", "seeds"]


def comparison_tables(records: Iterable[Record]) -> list[Table]:
    """Return tables in which every scored record has its place."""
    return [_table(title, rows) for title, rows in _rows_by_table(group_seeds(records))]


def comparison_numbers(records: Iterable[Record]) -> list[dict[str, Cell]]:
    """Return the same figures as one flat table."""
    return [
        {"setting": table_title, "method": marked(title, runs), **columns.numbers(runs), **columns.remarks(runs)}
        for table_title, rows in _rows_by_table(group_seeds(records))
        for title, runs in rows
    ]


def _rows_by_table(groups: list[Runs]) -> list[tuple[str, notes.TitledRuns]]:
    """Return each table's title and rows.

    A scenario gets one table for each state of its source and its test split, with the newest first. Runs without a
    source join every table that has their test split, and get a table of their own only if there is none.
    """
    with_source = [runs for runs in groups if runs[0].source]
    guests = [runs for runs in groups if not runs[0].source]
    alone = [runs for runs in guests if not any(same_test(runs[0], other[0]) for other in with_source)]
    tables = []
    for in_scenario in grouped(with_source + alone, _scenario):
        states = grouped(in_scenario, lambda runs: (runs[0].data.source, scored_data(runs[0])))
        for age, rows in enumerate(sorted(states, key=lambda rows: max(map(recency, rows)), reverse=True)):
            title, example = str(_scenario(rows[0])), rows[0][0]
            if age:
                title += f" (earlier data: source {example.data.source!s:.6}, test {example.data.test!s:.6})"
            joining = [runs for runs in guests if example.source and same_test(runs[0], example)]
            ordered = sorted(rows + joining, key=lambda runs: is_reference(runs[0]))
            tables.append((title, list(zip(_row_titles(ordered), ordered, strict=True))))
    return tables


def _scenario(runs: Runs) -> Scenario:
    """Runs without a source share a table, whatever their recipes."""
    scenario = scenario_of(runs[0])
    return scenario if scenario.source else replace(scenario, recipe=None)


def _row_titles(rows: list[Runs]) -> list[str]:
    """Return each row's method and flags, and in brackets whatever else sets it apart from the others."""
    titles = [" ".join([runs[0].title, *as_flags(runs[0].changes)]) for runs in rows]

    def set_apart(indices: list[int], describe: Callable[[Runs], str], key: Callable[[Runs], Hashable]) -> None:
        if len({key(rows[index]) for index in indices}) > 1:
            for index in indices:
                titles[index] += f" ({describe(rows[index])})"

    with_source = [index for index, runs in enumerate(rows) if runs[0].source]
    set_apart(with_source, _precision, key=_precision)
    set_apart(with_source, _devices, key=lambda runs: runs[0].world_size)
    set_apart(with_source, _target_images, key=_target_images)
    for describe in (_recipe, _code, _identity):
        for namesakes in grouped(range(len(rows)), lambda index: titles[index]):
            set_apart(namesakes, describe, key=describe)

    commands = [(runs[0].method, runs[0].recipe, repr(runs[0].changes)) for runs in rows]
    for repeats in grouped(range(len(rows)), lambda index: commands[index]):
        for index in sorted(repeats, key=lambda index: recency(rows[index]))[:-1]:
            titles[index] += ", earlier"
    return titles


def _precision(runs: Runs) -> str:
    return runs[0].evaluation.precision


def _devices(runs: Runs) -> str:
    return f"{runs[0].world_size} x {runs[0].batch_per_device} images"


def _target_images(runs: Runs) -> str:
    return f"target images {runs[0].target_pool:.6}"


def _recipe(runs: Runs) -> str:
    return f"{runs[0].recipe} recipe"


def _code(runs: Runs) -> str:
    code = runs[0].code
    return f"code {code.shared[:4]}-{code.method[:4]}" if code else "code not recorded"


def _identity(runs: Runs) -> str:
    return f"run {runs[0].identity[:10]}"


def _table(title: str, rows: notes.TitledRuns) -> Table:
    body = []
    for row_title, runs in rows:
        cells = columns.cells(runs)
        body.append([marked(row_title, runs), *(cells[heading] for heading in HEADINGS)])
    remarks = [*notes.score_notes(rows), *notes.cost_notes(rows), *notes.mark_notes(rows), *notes.code_notes(rows)]
    if len({(runs[0].target_pool, _precision(runs)) for _, runs in rows if runs[0].source}) > 1:
        remarks.append("Rows that differ in their target images or their precision cannot be compared.")
    first_reference = sum(not is_reference(runs[0]) for _, runs in rows)
    return Table(title, ["method", *HEADINGS], body, remarks, rule_above=first_reference)
