"""Records to the main table: a row for each method, a table for each setting that they share."""

import json
import statistics
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable

from benchmarks.rendering.tables import Cell, Table
from benchmarks.runs.records import Record, ScoredRecord, table_order
from common.settings import as_flags

# A column's heading, its value, and its decimals.
COLUMNS: dict[str, tuple[Callable[[ScoredRecord], float], int]] = {
    "mAP": (lambda record: record.metrics.mAP, 1),
    "top-1": (lambda record: record.metrics.top1, 1),
    "AP": (lambda record: record.metrics.AP, 1),
    "recall": (lambda record: record.metrics.recall, 1),
    "params (M)": (lambda record: record.cost.parameters / 1e6, 1),
    "GMACs": (lambda record: record.cost.gmacs, 2),
    "s/iter": (lambda record: record.cost.step_seconds, 2),
}
SCORES = ("mAP", "top-1", "AP", "recall")


def setting_of(record: ScoredRecord) -> tuple[str, ...]:
    """What must be equal for rows to stand in one table."""
    how, data = record.evaluation, record.data
    marks = [mark for mark, on in (("true boxes", how.true_boxes), ("CBGM", how.cbgm)) if on]
    kind = " (synthetic)" if data.synthetic else ""
    title = ", ".join([f"{record.source} to {record.target}{kind}: {record.recipe} recipe", how.protocol, *marks])
    return title, data.source, str(data.test)


def _variant(record: ScoredRecord) -> str:
    """A run's identity but for its seed. With a fraction of the target, the seed draws the images too."""
    whole = record.config["target_fraction"] == 1
    images = [record.data.target_images, record.data.target_labels] if whole else record.data.target_image_count
    return json.dumps([record.method, record.config, record.world_size, images], sort_keys=True)


def grouped(records: Iterable[ScoredRecord], key: Callable[[ScoredRecord], Hashable]) -> list[list[ScoredRecord]]:
    groups = defaultdict(list)
    for record in records:
        groups[key(record)].append(record)
    return list(groups.values())


def arrange(records: Iterable[Record]) -> list[list[list[ScoredRecord]]]:
    """Tables, of rows, of the runs that are averaged. A run that was found twice counts once."""

    def order(record: ScoredRecord) -> tuple:
        return (setting_of(record), table_order(record.method), len(record.changes), _variant(record), record.seed)

    scored = [ScoredRecord(**dict(record)) for record in records if record.metrics]
    unique = {(setting_of(record), record.identity): record for record in scored}
    return [grouped(table, _variant) for table in grouped(sorted(unique.values(), key=order), setting_of)]


def comparison_tables(records: Iterable[Record]) -> list[Table]:
    return [_table(rows) for rows in arrange(records)]


def _labels(rows: list[list[ScoredRecord]]) -> list[str]:
    """Each row's method and flags, and whatever else sets it apart from the others."""
    firsts = [runs[0] for runs in rows]
    labels = []
    for record in firsts:
        words = [record.title, *as_flags(record.changes)]
        if len({other.evaluation.precision for other in firsts}) > 1:
            words.append(f"({record.evaluation.precision})")
        if len({other.world_size for other in firsts}) > 1:
            words.append(f"({record.world_size} x {record.batch_per_device} images)")
        labels.append(" ".join(words))
    return [
        f"{label} (run {record.identity[:10]})" if labels.count(label) > 1 else label
        for label, record in zip(labels, firsts, strict=True)
    ]


def mean_cell(heading: str, runs: list[ScoredRecord]) -> str:
    value, decimals = COLUMNS[heading]
    values = [value(record) for record in runs]
    spread = f" ± {statistics.stdev(values):.1f}" if len(runs) > 1 and heading in SCORES else ""
    return f"{statistics.fmean(values):.{decimals}f}{spread}"


def mean_numbers(runs: list[ScoredRecord]) -> dict[str, Cell]:
    values = {heading: [value(record) for record in runs] for heading, (value, _) in COLUMNS.items()}
    numbers: dict[str, Cell] = {heading: round(statistics.fmean(column), 4) for heading, column in values.items()}
    numbers |= {"steps": runs[0].steps, "seeds": len(runs)}
    for heading in SCORES:
        numbers[f"{heading} deviation"] = round(statistics.stdev(values[heading]), 4) if len(runs) > 1 else None
    return numbers


def conditions(rows: list[list[ScoredRecord]], costs: bool = True) -> list[str]:
    """The notes under a table of these runs."""

    def each(describe: Callable[[ScoredRecord], str]) -> str:
        return "; ".join(sorted({describe(record) for runs in rows for record in runs}))

    def work(record: ScoredRecord) -> str:
        cost = record.cost
        height, width = cost.gmacs_image
        return f"{width}x{height}, {cost.gmacs_proposals} proposals, {cost.gmacs_detections} detections"

    notes = [f"Last epoch, in percent, over {each(lambda record: str(record.evaluation.queries))} queries."]
    if any(len(runs) > 1 for runs in rows):
        notes.append("± is the sample deviation over seeds.")
    if costs:
        machine = each(lambda record: f"{record.hardware}, {record.evaluation.precision}")
        notes.append(f"Parameters include what only training uses. GMACs: inference on one image ({each(work)}).")
        notes.append(f"s/iter: last epoch's median ({machine}).")
    return notes


def _table(rows: list[list[ScoredRecord]]) -> Table:
    body = [
        [label, *(mean_cell(heading, runs) for heading in COLUMNS), str(runs[0].steps), str(len(runs))]
        for label, runs in zip(_labels(rows), rows, strict=True)
    ]
    return Table(setting_of(rows[0][0])[0], ["method", *COLUMNS, "steps", "seeds"], body, conditions(rows))


def comparison_numbers(records: Iterable[Record]) -> list[dict[str, Cell]]:
    """The same figures as one flat table."""
    return [
        {"setting": setting_of(runs[0])[0], "method": label, **mean_numbers(runs)}
        for rows in arrange(records)
        for label, runs in zip(_labels(rows), rows, strict=True)
    ]
