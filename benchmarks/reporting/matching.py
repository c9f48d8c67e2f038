"""Finding an experiment's runs among the records."""

import json
from dataclasses import dataclass
from typing import Any

from benchmarks.cli import as_flags
from benchmarks.experiments import OWN_SCHEDULE
from benchmarks.records import ScoredRecord
from benchmarks.reporting.comparison import setting_of
from benchmarks.variants import Experiment, Variant
from common.data.validation import VALIDATION

Runs = list[ScoredRecord]  # that differ in nothing but the seed


@dataclass(frozen=True)
class Row:
    variant: Variant
    runs: Runs  # empty if it was not run

    @property
    def label(self) -> str:
        return self.variant.label or (self.runs[0].title if self.runs else self.variant.method)


@dataclass(frozen=True)
class Result:
    """An experiment in one direction, under one recipe, protocol and set of further flags."""

    setting: str
    rows: list[Row]

    @property
    def example(self) -> ScoredRecord:
        return next(row.runs[0] for row in self.rows if row.runs)

    @property
    def direction(self) -> str:
        return self.setting.replace(f": {self.example.recipe} recipe", "").replace(", all-cameras", "")


def results(experiment: Experiment, arranged: list[list[Runs]]) -> list[Result]:
    """Each setting in which two or more of its variants were run."""
    varied = {name for variant in experiment.variants for name in variant.settings}
    everything = [runs for table in arranged for runs in table]
    found = []
    for table in arranged:
        first = table[0][0]
        validation = first.evaluation.protocol == VALIDATION
        if first.recipe not in experiment.recipes or validation != experiment.variants[0].validation:
            continue
        variants = [v for v in experiment.variants if v.runs_for(first.recipe, first.recipe_column)]
        candidates = table + [runs for runs in everything if _on_both_schedules(runs[0], first)]
        further = {json.dumps(_further(runs[0], varied), sort_keys=True) for runs in table}
        for flags in map(json.loads, sorted(further, key=lambda text: (len(text), text))):
            rows = [Row(variant, _best_match(variant, flags, candidates)) for variant in variants]
            if sum(_further(row.runs[0], varied) == flags for row in rows if row.runs) > 1:
                found.append(Result(" ".join([setting_of(first)[0], *as_flags(flags)]), rows))
    return found


def _on_both_schedules(record: ScoredRecord, other: ScoredRecord) -> bool:
    """Whether `record` is one run under `paper` and `equal`, and belongs with `other`, which has the other name."""
    if record.method in OWN_SCHEDULE or {record.recipe, other.recipe} != {"paper", "equal"}:
        return False
    return setting_of(record.model_copy(update={"recipe": other.recipe})) == setting_of(other)


def _further(record: ScoredRecord, varied: set[str]) -> dict[str, Any]:
    return {name: value for name, value in record.changes.items() if name not in varied}


def _best_match(variant: Variant, flags: dict[str, Any], candidates: list[Runs]) -> Runs:
    """Should it have run in several ways, such as two precisions, the one with the most seeds."""

    def matches(record: ScoredRecord) -> bool:
        wanted = {name: value for name, value in flags.items() if name in record.config} | variant.settings
        same = all(record.config.get(name) == value for name, value in wanted.items())
        return record.method == variant.method and same and record.changes.keys() <= wanted.keys()

    return max((runs for runs in candidates if matches(runs[0])), key=len, default=[])
