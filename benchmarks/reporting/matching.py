"""Finding an experiment's runs among the records."""

import json
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

from benchmarks.experiments.catalogue import OWN_SCHEDULE
from benchmarks.experiments.variants import Experiment, Variant
from benchmarks.reporting.comparison import setting_of
from benchmarks.runs.records import ScoredRecord
from common.data.validation import VALIDATION
from common.settings import as_flags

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
        """The setting, less what is usual."""
        short = self.setting.replace(f": {self.example.recipe} recipe", "")
        short = short.replace(", all-cameras", "").replace(", gallery-100,", ",").removesuffix(", gallery-100")
        return short.replace(" (synthetic)", "") if short.startswith("synthetic") else short

    def on_shared_seeds(self) -> "Result":
        """Without the seeds that a row lacks, which would put gaps between the means that no setting causes."""
        shared = set.intersection(*({record.seed for record in row.runs} for row in self.rows if row.runs))
        rows = [replace(row, runs=[record for record in row.runs if record.seed in shared]) for row in self.rows]
        return replace(self, rows=rows) if shared else self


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
            rows = _rows(variants, flags, varied, candidates)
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


def _matches(record: ScoredRecord, variant: Variant, flags: dict[str, Any]) -> bool:
    wanted = {name: value for name, value in flags.items() if name in record.config} | variant.settings
    same = all(record.config.get(name) == value for name, value in wanted.items())
    return record.method == variant.method and same and record.changes.keys() <= wanted.keys()


def _rows(variants: list[Variant], flags: dict[str, Any], varied: set[str], candidates: list[Runs]) -> list[Row]:
    """A method's rows agree in all that the experiment does not vary.

    Its runs may not, say at two precisions or from before a recipe changed. Then the kind with most rows stands.
    """
    chosen: dict[int, Runs] = {}
    for method in {variant.method for variant in variants}:
        kinds: dict[str, dict[int, Runs]] = defaultdict(dict)
        for runs in sorted(candidates, key=len):
            rest = {name: value for name, value in runs[0].config.items() if name not in varied}
            for index, variant in enumerate(variants):
                if variant.method == method and _matches(runs[0], variant, flags):
                    kinds[json.dumps([rest, runs[0].world_size], sort_keys=True)][index] = runs
        chosen |= max(kinds.values(), key=lambda own: (len(own), sum(map(len, own.values()))), default={})
    return [Row(variant, chosen.get(index, [])) for index, variant in enumerate(variants)]
