"""Which records are averaged, and which stand in one table."""

import json
from collections.abc import Iterable
from dataclasses import dataclass

from benchmarks.experiments.variants import PREDICTIONS
from benchmarks.reporting.frames import grouped
from benchmarks.reporting.naming import with_dataset_names
from benchmarks.runs.records import Record, ScoredRecord, table_order

Runs = list[ScoredRecord]  # runs that differ in nothing but the seed, and so are averaged
DEFAULT_PROTOCOLS = ("all-cameras", "gallery-100")


@dataclass(frozen=True)
class Scenario:
    """The datasets, the recipe and the scoring that a table's title states."""

    source: str | None  # None if the runs take no source
    target: str
    recipe: str | None  # None if nothing was trained
    protocol: str
    options: tuple[str, ...]  # the scoring options that are on, such as "CBGM"
    synthetic: bool

    @property
    def direction(self) -> str:
        return f"{self.source} to {self.target}" if self.source else self.target

    @property
    def data_remark(self) -> str:
        return " (synthetic)" if self.synthetic else ""

    @property
    def unusual_scoring(self) -> tuple[str, ...]:
        """The protocol and the scoring options, where they are not the defaults."""
        return tuple(word for word in (self.protocol, *self.options) if word not in DEFAULT_PROTOCOLS)

    def __str__(self) -> str:
        recipe = [f"{self.recipe} recipe"] if self.recipe else []
        return f"{self.direction}{self.data_remark}: {', '.join([*recipe, self.protocol, *self.options])}"


def scenario_of(record: ScoredRecord) -> Scenario:
    scoring = record.evaluation
    options = tuple(name for name, is_on in (("true boxes", scoring.true_boxes), ("CBGM", scoring.cbgm)) if is_on)
    recipe = record.recipe if was_trained(record) else None
    return Scenario(record.source, record.target, recipe, scoring.protocol, options, record.data.synthetic)


def was_trained(record: ScoredRecord) -> bool:
    """Return whether the harness trained the model. It does not for predictions files or for `off-the-shelf`."""
    return record.steps > 0


def needs_no_source(record: ScoredRecord) -> bool:
    """Return whether the record is of a method that takes no source, and so fits any table of its target."""
    return record.source is None and record.method != PREDICTIONS


def is_reference(record: ScoredRecord) -> bool:
    """Return whether the record lies outside the papers' setting, and so stands apart at the foot of a table."""
    return record.reference is not None or needs_no_source(record)


def scored_data(record: ScoredRecord) -> tuple[str | None, str | None]:
    """Return the fingerprints of the test images and queries, and of the people whom scoring ignores."""
    return record.data.test, record.data.ignored


def same_test(first: ScoredRecord, second: ScoredRecord) -> bool:
    """Return whether two records were scored on the same images and queries, and in the same way."""

    def test(record: ScoredRecord) -> tuple:
        scoring = record.evaluation
        return scored_data(record), scoring.protocol, scoring.true_boxes, scoring.cbgm

    return test(first) == test(second)


def recency(runs: Runs) -> tuple[int, float]:
    """Return a key that sorts newer runs last. Format 1 came before all others, whatever its files' times say."""
    return max((run.format_version, run.finished_at.timestamp() if run.finished_at else 0) for run in runs)


def group_seeds(records: Iterable[Record]) -> list[Runs]:
    """Return the scored runs in groups that differ only in the seed. The groups are in the order of the tables.

    A run that was copied counts once. If one seed was run twice with different results, the older result gets a
    group of its own, so that it is neither counted as another seed nor lost.
    """
    import pandas as pd  # slow to import

    scored = [ScoredRecord(**dict(record)) for record in records if record.metrics]
    oldest_first = sorted(scored, key=lambda run: recency([run]))
    newest_first = with_dataset_names(_with_target_pools(oldest_first))[::-1]
    frame = pd.DataFrame(
        {
            "scenario": [str(scenario_of(run)) for run in newest_first],
            "method": [table_order(run.method) for run in newest_first],
            "flag count": [len(run.changes) for run in newest_first],
            "inputs": [_inputs_but_the_seed(run) for run in newest_first],
            "seed": [run.seed for run in newest_first],
            "result": [repr((run.identity, run.metrics)) for run in newest_first],
        }
    )
    frame = frame.drop_duplicates(["scenario", "inputs", "seed", "result"])
    frame["repeat"] = frame.groupby(["scenario", "inputs", "seed"]).cumcount()
    groups = frame.sort_values("seed").groupby(["scenario", "method", "flag count", "inputs", "repeat"])
    return [[newest_first[index] for index in group.index] for _, group in groups]


def by_scenario(groups: list[Runs]) -> dict[Scenario, list[Runs]]:
    """Return the groups of trained runs under their scenarios."""
    trained = [runs for runs in groups if was_trained(runs[0])]
    return {scenario_of(alike[0][0]): alike for alike in grouped(trained, lambda runs: scenario_of(runs[0]))}


def _inputs_but_the_seed(record: ScoredRecord) -> str:
    """Return all that decides a run's result, apart from its seed.

    With --target-fraction the seed draws the target's images, so only the pool that they come from has to agree.
    """
    settings = record.settings
    target_labels = record.data.target_labels if settings["target_fraction"] == 1 else None
    data = [record.data.source, record.target_pool, target_labels, scored_data(record)]
    code = record.code.model_dump() if record.code else None
    inputs = [record.method, settings, record.evaluation.precision, record.world_size, data, code]
    return json.dumps(inputs, sort_keys=True)


def _with_target_pools(records: list[ScoredRecord]) -> list[ScoredRecord]:
    """Return the records with `target_pool` filled in, which format 1 lacks.

    A run on a fraction of the target is taken to have drawn from the one whole target whose size fits.
    """
    whole_targets = [record.data for record in records if record.config.get("target_fraction", 1) == 1]

    def pool(record: ScoredRecord) -> str:
        data, fraction = record.data, record.config.get("target_fraction", 1)
        if fraction == 1:
            return data.target_images
        fitting = {
            whole.target_images
            for whole in whole_targets
            if (whole.source, whole.test) == (data.source, data.test)
            and max(round(fraction * whole.target_image_count), 1) == data.target_image_count
        }
        return fitting.pop() if len(fitting) == 1 else f"{data.target_image_count} images"

    return [record.model_copy(update={"target_pool": record.target_pool or pool(record)}) for record in records]
