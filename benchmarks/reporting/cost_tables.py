"""The table of cost records."""

import statistics
from collections.abc import Iterable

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
    def timing(record: CostRecord, name: str) -> str:
        if not (samples := record.samples.get(name)):
            return "none"
        decimals = 3 if max(samples) < 1 else 2
        spread = f" ± {(max(samples) - min(samples)) / 2:.{decimals}f}" if len(samples) > 1 else ""
        return f"{statistics.median(samples):.{decimals}f}{spread}"

    def label(record: CostRecord) -> str:
        flags = {name: value for name, value in record.changes.items() if name != "batch_size"}
        return " ".join([record.title, *as_flags(flags)])

    rows = [
        [
            label(record),
            str(record.config["batch_size"]),
            f"{record.parameters / 1e6:.1f} / {record.inference_parameters / 1e6:.1f}",
            f"{record.gmacs:.1f}",
            f"{record.step_gflop:,.0f}",
            *(timing(record, name) for name in ("early_step", "step", "labelling", "inference")),
            f"{record.peak_memory_gb:.1f}",
        ]
        for record in records
    ]
    headers = ["method", "batch", "params (M)", "GMACs", "step GFLOP"]
    headers += ["early step (s)", "step (s)", "labelling (s)", "inference (s)", "memory (GB)"]
    conditions = {
        "Steps: {} RoIs an image in each stage; the batch is per domain. An early step is one before pseudo-labels.": (
            record.config["rois"] for record in records
        ),
        "GMACs and inference: one image, {}.": (
            f"{record.inference_proposals} proposals and {record.inference_detections} detections" for record in records
        ),
        "Labelling: {} made-up boxes, without the inference pass that finds them.": (
            f"{record.target_boxes:,}" for record in records
        ),
    }
    notes = [text.format(" or ".join(sorted(set(map(str, values))))) for text, values in conditions.items()]
    return Table(title, headers, rows, [*notes, "Parameters: training / inference. Times: median ± half the range."])
