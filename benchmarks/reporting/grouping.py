"""Which records are averaged, and which stand in one table."""

import json
from collections.abc import Iterable
from dataclasses import dataclass

from benchmarks.experiments.variants import PREDICTIONS
from benchmarks.reporting.frames import grouped
from benchmarks.reporting.naming import with_dataset_names
from benchmarks.runs.records import Record, ScoredRecord, table_order

Runs = list[ScoredRecord]  # they differ in nothing but the seed
USUAL_PROTOCOLS = ("all-cameras", "gallery-100")


@dataclass(frozen=True)
class Setting:
    """What a table's title states, and all of its rows share."""

    source: str | None
    target: str
    recipe: str
    protocol: str
    options: tuple[str, ...]  # of the scoring
    synthetic: bool

    @property
    def direction(self) -> str:
        return f"{self.source} to {self.target}" if self.source else self.target

    @property
    def kind(self) -> str:
        return " (synthetic)" if self.synthetic else ""

    @property
    def unusual(self) -> list[str]:
        """The protocol and the scoring options, where they are not the defaults."""
        return [word for word in (self.protocol, *self.options) if word not in USUAL_PROTOCOLS]

    def __str__(self) -> str:
        recipe = [f"{self.recipe} recipe"] if self.source else []
        return f"{self.direction}{self.kind}: {', '.join([*recipe, self.protocol, *self.options])}"


def setting_of(record: ScoredRecord) -> Setting:
    scoring = record.evaluation
    options = tuple(name for name, used in (("true boxes", scoring.true_boxes), ("CBGM", scoring.cbgm)) if used)
    recipe = record.recipe if record.source else ""
    return Setting(record.source, record.target, recipe, scoring.protocol, options, record.data.synthetic)


def is_reference(record: ScoredRecord) -> bool:
    """Return whether the record's method takes no source, and so belongs in every table of its target."""
    return record.source is None and record.method != PREDICTIONS


def stands_apart(record: ScoredRecord) -> bool:
    """Return whether the record was not trained like its table's other rows, and shares only their test split."""
    return record.source is None or record.method == PREDICTIONS


def same_test(first: ScoredRecord, second: ScoredRecord) -> bool:
    """Return whether two records were scored on the same images and queries, and in the same way."""
    tests = {(record.data.test, setting_of(record).protocol, setting_of(record).options) for record in (first, second)}
    return len(tests) == 1


def recency(runs: Runs) -> tuple[int, float]:
    """Return a key that sorts newer runs last. Format 1 came before all others, whatever its files' times say."""
    return max((run.format_version, run.finished_at.timestamp() if run.finished_at else 0) for run in runs)


def arrange(records: Iterable[Record]) -> list[Runs]:
    """Return the groups of scored runs that are averaged, in the order of the tables.

    A run that was copied counts once. If one seed of a run was made twice with different results, the older
    result gets a group of its own, so that it is neither counted as another seed nor lost.
    """
    import pandas as pd  # slow to import

    scored = [ScoredRecord(**dict(record)) for record in records if record.metrics]
    runs = with_dataset_names(_with_target_pools(sorted(scored, key=lambda run: recency([run]))))[::-1]
    frame = pd.DataFrame(
        [
            (str(setting_of(run)), table_order(run.method), len(run.changes), _all_but_seed(run), run.seed)
            for run in runs
        ],
        columns=["setting", "method", "flags", "run", "seed"],
    ).assign(result=[repr((run.identity, run.metrics)) for run in runs])
    frame = frame.drop_duplicates(["setting", "run", "seed", "result"])
    frame["repeat"] = frame.groupby(["setting", "run", "seed"]).cumcount()
    groups = frame.sort_values("seed").groupby(["setting", "method", "flags", "run", "repeat"])
    return [[runs[index] for index in group.index] for _, group in groups]


def by_setting(groups: list[Runs]) -> list[list[Runs]]:
    """Return the trained groups of each setting."""
    return grouped((runs for runs in groups if not stands_apart(runs[0])), lambda runs: setting_of(runs[0]))


def _all_but_seed(record: ScoredRecord) -> str:
    """With a fraction of the target the seed draws the images, so the pool that they come from is what must agree."""
    data, settings = record.data, record.settings
    labels = data.target_labels if settings["target_fraction"] == 1 else None
    inputs = [data.source, record.target_pool, labels, data.test]
    code = record.code and record.code.model_dump()
    return json.dumps(
        [record.method, settings, record.evaluation.precision, record.world_size, inputs, code], sort_keys=True
    )


def _with_target_pools(records: list[ScoredRecord]) -> list[ScoredRecord]:
    """Fill in `target_pool`, which format 1 lacks. A fraction is taken to come from a whole target of fitting size."""
    whole = [record.data for record in records if record.config.get("target_fraction", 1) == 1]

    def pool(record: ScoredRecord) -> str:
        data, fraction = record.data, record.config.get("target_fraction", 1)
        if fraction == 1:
            return data.target_images
        fitting = {
            other.target_images
            for other in whole
            if (other.source, other.test) == (data.source, data.test)
            and max(round(fraction * other.target_image_count), 1) == data.target_image_count
        }
        return fitting.pop() if len(fitting) == 1 else f"{data.target_image_count} images"

    return [record.model_copy(update={"target_pool": record.target_pool or pool(record)}) for record in records]
