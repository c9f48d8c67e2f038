"""The table of all runs: a row for each method and its flags, and a table for each setting that they share."""

from collections.abc import Callable, Iterable

from benchmarks.rendering.tables import Cell, Table
from benchmarks.reporting import columns, notes
from benchmarks.reporting.frames import grouped
from benchmarks.reporting.grouping import Runs, arrange, by_setting, recency, same_test, setting_of, stands_apart
from benchmarks.reporting.results import marked
from benchmarks.runs.records import Record, ScoredRecord
from common.settings import as_flags

HEADINGS = [*columns.COLUMNS, "steps", "seeds"]


def comparison_tables(records: Iterable[Record]) -> list[Table]:
    """Return tables in which every scored record has its place."""
    return [_table(title, rows) for title, rows in _titled_rows(arrange(records))]


def comparison_numbers(records: Iterable[Record]) -> list[dict[str, Cell]]:
    """Return the same figures as one flat table."""
    return [
        {"setting": title, "method": marked(label, runs), **columns.numbers(runs), **columns.remarks(runs)}
        for title, rows in _titled_rows(arrange(records))
        for label, runs in rows
    ]


def _titled_rows(groups: list[Runs]) -> list[tuple[str, notes.Labelled]]:
    """A setting gets one table for each state of its source and its test split, the newest first."""
    references = [runs for runs in groups if stands_apart(runs[0])]
    tables = [_by_data(table) for table in by_setting(groups)]
    examples = [version[0][0] for versions in tables for version in versions]
    alone = [runs for runs in references if not any(same_test(runs[0], example) for example in examples)]
    titled = []
    for versions in tables + [_by_data(table) for table in grouped(alone, lambda runs: setting_of(runs[0]))]:
        for age, rows in enumerate(versions):
            example = rows[0][0]
            if not stands_apart(example):
                rows = rows + [runs for runs in references if same_test(runs[0], example)]
            remark = f" (earlier data: source {example.data.source!s:.6}, test {example.data.test!s:.6})" if age else ""
            titled.append((f"{setting_of(example)}{remark}", list(zip(_labels(rows), rows, strict=True))))
    return titled


def _by_data(table: list[Runs]) -> list[list[Runs]]:
    versions = grouped(table, lambda runs: (runs[0].data.source, runs[0].data.test))
    return sorted(versions, key=lambda rows: max(map(recency, rows)), reverse=True)


def _labels(rows: list[Runs]) -> list[str]:
    """Return each row's method and flags, and whatever else sets it apart from the others."""
    labels = [" ".join([runs[0].title, *as_flags(runs[0].changes)]) for runs in rows]

    def set_apart(places: list[int], key: Callable[[ScoredRecord], object], words: Callable[[Runs], str]) -> None:
        if len({key(rows[place][0]) for place in places}) > 1:
            for place in places:
                labels[place] += f" ({words(rows[place])})"

    def namesakes() -> list[list[int]]:
        return grouped(range(len(rows)), labels.__getitem__)

    trained = [place for place, runs in enumerate(rows) if not stands_apart(runs[0])]
    set_apart(trained, lambda run: run.evaluation.precision, lambda runs: runs[0].evaluation.precision)
    set_apart(
        trained, lambda run: run.world_size, lambda runs: f"{runs[0].world_size} x {runs[0].batch_per_device} images"
    )
    set_apart(trained, lambda run: run.target_pool, lambda runs: f"target images {runs[0].target_pool:.6}")
    for places in namesakes():
        set_apart(places, lambda run: run.recipe, lambda runs: f"{runs[0].recipe} recipe")
    for places in namesakes():
        set_apart(places, lambda run: run.code, _code)
    for places in namesakes():
        set_apart(places, id, lambda runs: f"run {runs[0].identity[:10]}")
    for same_run in grouped(range(len(rows)), lambda place: (rows[place][0].method, repr(rows[place][0].changes))):
        for place in sorted(same_run, key=lambda place: recency(rows[place]))[:-1]:
            labels[place] += ", earlier"
    return labels


def _code(runs: Runs) -> str:
    code = runs[0].code
    return f"code {code.shared[:4]}-{code.method[:4]}" if code else "code not recorded"


def _table(title: str, rows: notes.Labelled) -> Table:
    body = [[marked(label, runs), *(columns.cell(heading, runs) for heading in HEADINGS)] for label, runs in rows]
    remarks = [*notes.score_notes(rows), *notes.cost_notes(rows), *notes.mark_notes(rows), *notes.code_notes(rows)]
    trained = [runs[0] for _, runs in rows if not stands_apart(runs[0])]
    if len({(run.target_pool, run.evaluation.precision) for run in trained}) > 1:
        remarks.append("Rows that differ in their target images or their precision cannot be compared.")
    rules = [len(trained)] if 0 < len(trained) < len(rows) else []
    return Table(title, ["method", *HEADINGS], body, remarks, rules=rules)
