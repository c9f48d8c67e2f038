"""Figures from the papers. They stand beside measured ones only on the real datasets, in columns of their own."""

import statistics

from benchmarks.experiments.published import published_row, read_published
from benchmarks.experiments.variants import GPU_RECIPES
from benchmarks.rendering.tables import Table
from benchmarks.reporting.results import Row
from benchmarks.runs.records import ScoredRecord

KINDS = {"UDA": "domain adaptive", "boxes only": "boxes without identities", "full": "full supervision"}
TABLES = {
    "ddam_table3": "DDAM-PS's components",
    "ddam_table4": "DDAM-PS on a share of the target",
    "fous_claims": "FOUS's ablations and costs, from its prose; the tables' cells were not obtainable",
}
# The papers' two settings are recognised by the source's training images, the protocol and its number of queries.
BENCHMARKS = {(11206, "all-cameras", 2057): "prw", (5704, "gallery-100", 2900): "cuhk"}
HEADINGS = ["published mAP", "mAP less published", "published top-1", "top-1 less published", "published in"]


def benchmark_of(record: ScoredRecord) -> str | None:
    """Return the prefix of the published columns that this run can be held against, if any."""
    scoring = record.evaluation
    if record.data.synthetic or record.recipe not in GPU_RECIPES or scoring.true_boxes or scoring.cbgm:
        return None
    return BENCHMARKS.get(
        (record.data.source_image_count, scoring.protocol, scoring.queries + scoring.queries_left_out)
    )


def cells(row: Row, benchmark: str | None) -> dict[str, str]:
    """Return the row's text under `HEADINGS`, for the benchmark that `benchmark_of` gave."""
    if row.variant.published is None or benchmark is None:
        return {"published mAP": "not given", "published top-1": "not given"}
    published = published_row(*row.variant.published)
    texts = {"published in": published["source"]}
    for heading, metric in (("mAP", "mAP"), ("top-1", "top1")):
        theirs = published[f"{benchmark}_{metric}"]
        texts[f"published {heading}"] = theirs or "not given"
        if theirs and row.runs:
            ours = statistics.fmean(getattr(run.metrics, metric) for run in row.runs)
            texts[f"{heading} less published"] = f"{ours - float(theirs):+.1f}"
    return texts


def published_tables() -> list[Table]:
    """Return the papers' own figures, as they stand in results/published."""
    methods = read_published("methods")
    groups = {title: [row for row in methods if row["supervision"] == kind] for kind, title in KINDS.items()}
    groups |= {title: read_published(name) for name, title in TABLES.items()}
    return [_table(f"Published, not measured here: {title}", rows) for title, rows in groups.items()]


def _table(title: str, rows: list[dict[str, str]]) -> Table:
    columns = [column for column in rows[0] if column not in ("supervision", "kind")]
    words = {"prw": "PRW", "cuhk": "CUHK-SYSU", "top1": "top-1", "nae": "NAE"}
    headers = [" ".join(words.get(word, word) for word in column.split("_")) for column in columns]
    body = [[row[column] or ("" if column == "note" else "not given") for column in columns] for row in rows]
    return Table(title, headers, body)
