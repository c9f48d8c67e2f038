"""Both directions of an experiment in one table, as the papers show them."""

import json

from benchmarks.rendering.tables import Table
from benchmarks.reporting.frames import grouped
from benchmarks.reporting.results import BROKEN, REFERENCE, Result
from common.settings import as_flags


def pair_directions(results: list[Result]) -> list[list[Result]]:
    """Return the results in pairs that differ in nothing but their direction. One without a partner stands alone."""

    def key(result: Result) -> tuple:
        setting = result.setting
        flags = json.dumps(result.flags, sort_keys=True)
        return frozenset((setting.source, setting.target)), setting.recipe, tuple(setting.unusual), flags

    pairs = []
    for group in grouped(results, key):
        is_pair = len(group) == 2 and group[0].setting.target != group[1].setting.target
        pairs += [group] if is_pair else [[result] for result in group]
    return pairs


def side_by_side(title: str, directions: list[Result], halves: list[Table], names: list[list[str]]) -> Table:
    """Join each direction's table. `names` holds the names of each one's rows, since a row may be in only one."""
    width = len(halves[0].headers) - 1
    rows_by_name = [dict(zip(order, half.rows, strict=True)) for order, half in zip(names, halves, strict=True)]
    apart = {name for order, half in zip(names, halves, strict=True) for rule in half.rules for name in order[rule:]}
    order = sorted(dict.fromkeys(name for each in names for name in each), key=lambda name: name in apart)

    body = []
    for name in order:
        lines = [rows.get(name, ["", "not run", *[""] * (width - 1)]) for rows in rows_by_name]
        labels = [line[0] for line in sorted(lines, key=lambda line: line[1] in ("not run", "left out")) if line[0]]
        marks = "".join(mark for mark in (REFERENCE, BROKEN) if any(mark in label[-2:] for label in labels))
        label = f"{labels[0].rstrip(REFERENCE + BROKEN).rstrip()} {marks}".strip()
        body.append([label, *(cell for line in lines for cell in line[1:])])
    bold = [
        (order.index(names[side][row]), column + side * width)
        for side, half in enumerate(halves)
        for row, column in half.bold
    ]

    notes = []
    for note in dict.fromkeys(note for half in halves for note in half.notes):
        holders = [result for result, half in zip(directions, halves, strict=True) if note in half.notes]
        notes.append(note if len(holders) > 1 else f"{holders[0].setting.direction}: {note}")
    setting = directions[0].setting
    protocols = " and ".join(dict.fromkeys(result.setting.protocol for result in directions))
    conditions = ", ".join([f"{setting.recipe} recipe", protocols, *setting.options])
    subject = " ".join(
        [f"{setting.source} and {setting.target}{setting.kind}: {conditions}", *as_flags(directions[0].flags)]
    )
    return Table(
        f"{title}. {subject}",
        [halves[0].headers[0], *(header for half in halves for header in half.headers[1:])],
        body,
        notes,
        bold,
        [len(order) - len(apart)] if apart else [],
        [("", 1), *((result.setting.direction, width) for result in directions)],
    )
