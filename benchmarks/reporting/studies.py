"""An experiment's tables, in which both directions can stand side by side as they do in the papers."""

from dataclasses import replace

from benchmarks.experiments.schema import Experiment
from benchmarks.rendering.tables import Cell, Table
from benchmarks.reporting import columns, published
from benchmarks.reporting.frames import grouped
from benchmarks.reporting.results import Result, marked, pair_directions
from benchmarks.reporting.standings import Standings
from common.settings import as_flags

SCORES = ["mAP", "Δ mAP", "top-1", "AP", "recall"]
LENGTH = ["steps", "seeds"]


def study_tables(experiment: Experiment, results: list[Result]) -> list[Table]:
    """Return a table for each direction, or one for both if the experiment wants them side by side.

    Side by side, the costs and the published figures would make a table too wide, so they get tables of their own.
    """
    tables = []
    for pair in pair_directions(results) if experiment.side_by_side else [[result] for result in results]:
        directions = [Standings(experiment, result) for result in pair]
        costs = list(columns.COSTS) if experiment.costs else []
        beside_published = published.HEADINGS if any(published.benchmark_of(each.example) for each in pair) else []
        if len(directions) == 1:
            parts = {"": [*SCORES, *costs, *LENGTH, *beside_published]}
        else:
            parts = {"": [*SCORES, *LENGTH], ", costs": costs, ", against the published figures": beside_published}
        for part, headings in parts.items():
            if headings:
                tables.append(_table(f"{experiment.title}{part}. {_subject(pair)}", directions, headings))
    return tables


def study_numbers(experiment: Experiment, result: Result) -> list[dict[str, Cell]]:
    """Return one direction's figures as numbers, for a CSV file."""
    standings, lines = Standings(experiment, result), []
    for row in standings.rows:
        line: dict[str, Cell] = {"setting": result.title, "method": row.marked_title}
        line |= columns.numbers(row.runs) if row.runs else {"seeds": 0}
        if gap := standings.gap(row):
            line |= {f"mAP difference, {name}": round(getattr(gap, name), 2) for name in ("mean", "low", "high")}
        if row.runs:
            line |= columns.remarks(row.runs)
        if row.left_out:
            line["left out"] = "; ".join(row.left_out)
        lines.append(line)
    return lines


def _subject(directions: list[Result]) -> str:
    """Return the datasets, the recipe, the scoring and the flags, as a table's title states them."""
    first = directions[0]
    if len(directions) == 1:
        return first.title
    datasets = f"{first.scenario.source} and {first.scenario.target}"
    protocols = " and ".join(dict.fromkeys(result.scenario.protocol for result in directions))
    both = replace(first.scenario, source=None, target=datasets, protocol=protocols)
    return " ".join([str(both), *as_flags(first.flags)])


def _table(title: str, directions: list[Standings], headings: list[str]) -> Table:
    """Return a table with these columns for each direction. A row may have been run in only one of them."""
    every_row = [row for direction in directions for row in direction.rows]
    lines = grouped(every_row, lambda row: row.variant.name)  # each line holds a row for each direction
    references = [line for line in lines if any(row.is_reference for row in line)]
    others = [line for line in lines if not any(row.is_reference for row in line)]

    body: list[list[str]] = []
    bold = []
    for line in others + references:
        row = max(line, key=lambda row: bool(row.runs))  # only a row with runs knows its method's title
        cells = [marked(row.title, [run for each in line for run in each.runs])]
        for direction in directions:
            if "mAP" in headings and direction.winner == row.variant.name:
                bold.append((len(body), len(cells)))
            cells += direction.cells(row.variant.name, headings)
        body.append(cells)

    axis = directions[0].experiment.axis
    headers = [axis.replace("_", " ") if axis else "method", *headings * len(directions)]
    table = Table(title, headers, body, _notes(directions, headings), bold, rule_above=len(others))
    if len(directions) == 1:
        return table
    return replace(table, groups=[("", 1), *((each.result.scenario.direction, len(headings)) for each in directions)])


def _notes(directions: list[Standings], headings: list[str]) -> list[str]:
    """Return the notes that hold for all directions, and then each direction's own under its name."""
    notes_of = [direction.notes(headings) for direction in directions]
    shared = [note for note in notes_of[0] if all(note in notes for notes in notes_of)]
    separate = []
    for direction, notes in zip(directions, notes_of, strict=True):
        if remaining := [note for note in notes if note not in shared]:
            separate.append(f"For {direction.result.scenario.direction}: {' '.join(remaining)}")
    return shared + separate
