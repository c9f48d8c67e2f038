"""The table of cost records."""

import statistics
from collections.abc import Callable, Iterable

from benchmarks.profiling.cost_records import CostRecord
from benchmarks.rendering.tables import Table
from benchmarks.reporting.frames import grouped
from benchmarks.runs.records import table_order
from common.settings import as_flags


def cost_tables(records: Iterable[CostRecord]) -> list[Table]:
    """Return a table for each recipe, image size, precision and machine."""

    def order(record: CostRecord) -> tuple:
        return _title(record), table_order(record.method), len(record.changes), as_flags(record.changes)

    return [_table(_title(group[0]), group) for group in grouped(sorted(records, key=order), _title)]


def _title(record: CostRecord) -> str:
    height, width = record.image
    return f"Cost: {record.recipe} recipe, {width}x{height}, {record.config['precision']}, {record.hardware}"


def _table(title: str, records: list[CostRecord]) -> Table:
    def each(describe: Callable[[CostRecord], object]) -> str:
        return " or ".join(sorted({str(describe(record)) for record in records}))

    rois = each(lambda record: record.config["rois"])
    inference = each(
        lambda record: f"{record.inference_proposals} proposals and {record.inference_detections} detections"
    )
    boxes = each(lambda record: f"{record.target_boxes:,}")
    notes = [
        f"Steps: {rois} RoIs an image in each stage; the batch is per domain. "
        "An early step is one before pseudo-labels.",
        f"GMACs and inference: one image, {inference}.",
        f"Labelling: {boxes} made-up boxes, without the inference pass that finds them.",
        "Parameters: training / inference. Times: median ± half the range.",
    ]
    rows = [_cells(record) for record in records]
    return Table(title, list(rows[0]), [list(row.values()) for row in rows], notes)


def _cells(record: CostRecord) -> dict[str, str]:
    flags = {name: value for name, value in record.changes.items() if name != "batch_size"}
    return {
        "method": " ".join([record.title, *as_flags(flags)]),
        "batch": str(record.config["batch_size"]),
        "params (M)": f"{record.parameters / 1e6:.1f} / {record.inference_parameters / 1e6:.1f}",
        "GMACs": f"{record.gmacs:.1f}",
        "step GFLOP": f"{record.step_gflop:,.0f}",
        "early step (s)": _timing(record.samples.get("early_step")),
        "step (s)": _timing(record.samples.get("step")),
        "labelling (s)": _timing(record.samples.get("labelling")),
        "inference (s)": _timing(record.samples.get("inference")),
        "memory (GB)": f"{record.peak_memory_gb:.1f}",
    }


def _timing(seconds: list[float] | None) -> str:
    """Return the median and half the range."""
    if not seconds:
        return "none"
    decimals = 3 if max(seconds) < 1 else 2
    spread = f" ± {(max(seconds) - min(seconds)) / 2:.{decimals}f}" if len(seconds) > 1 else ""
    return f"{statistics.median(seconds):.{decimals}f}{spread}"
