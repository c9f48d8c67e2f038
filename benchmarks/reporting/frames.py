"""Records as a pandas DataFrame, and grouping with pandas."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmarks.runs.records import Metrics, Record
from common.settings import as_flags

if TYPE_CHECKING:
    import pandas as pd


def records_frame(records: Mapping[Path, Record]) -> "pd.DataFrame":
    """Return one row for each run, given the records by their folders.

    The columns are what was run (`method`, `source`, `target`, `recipe`, `seed`, `flags`), its scores (`mAP`, `top1`,
    ...), how they were taken, its cost, its code and data, and then every setting under its own name. A setting that
    a run's method lacks is missing (NaN), and so are the scores of a run that had nothing to score on.
    """
    import pandas as pd  # slow to import

    return pd.DataFrame([_flat(folder, record) for folder, record in records.items()])


def _flat(folder: Path, record: Record) -> dict[str, Any]:
    row = {name: getattr(record, name) for name in ("method", "title", "source", "target", "recipe", "seed")}
    row["flags"] = " ".join(as_flags(record.changes))
    row |= record.metrics.model_dump() if record.metrics else dict.fromkeys(Metrics.model_fields, float("nan"))
    row |= {name: getattr(record.evaluation, name, None) for name in ("protocol", "true_boxes", "cbgm", "queries")}
    row |= {"flaws": "; ".join(record.flaws), "reference": record.reference}
    row |= {name: getattr(record, name) for name in ("steps", "steps_skipped", "world_size", "hardware")}
    row |= {name: getattr(record.cost, name) for name in ("parameters", "gmacs", "step_seconds")}
    row |= {f"{part}_code": getattr(record.code, part, None) for part in ("shared", "method")}
    row |= {"source_data": record.data.source, "target_data": record.data.target_images, "test_data": record.data.test}
    row |= {"identity": record.identity, "finished_at": record.finished_at, "folder": str(folder)}
    for name, value in record.config.items():  # pandas can group by tuples, but not by lists
        row[f"setting_{name}" if name in row else name] = tuple(value) if isinstance(value, list) else value
    return row


def grouped[T](items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    """Return the items in groups of equal `key`. Groups and items keep the order in which they first appear."""
    import pandas as pd

    items = list(items)
    codes, keys = pd.factorize(pd.Series([(key(item),) for item in items], dtype=object))
    return [[items[index] for index in (codes == code).nonzero()[0]] for code in range(len(keys))]
