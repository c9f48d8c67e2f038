"""Finding a built-in experiment's runs among the records, by their settings."""

import json
from dataclasses import replace
from functools import cache
from typing import Any

from benchmarks.experiments.schema import Experiment
from benchmarks.experiments.variants import GPU_RECIPES, Variant
from benchmarks.reporting.comparable import comparable_rows, why_left_out
from benchmarks.reporting.frames import grouped
from benchmarks.reporting.grouping import (
    Runs,
    Scenario,
    by_scenario,
    needs_no_source,
    recency,
    same_test,
    scenario_of,
    was_trained,
)
from benchmarks.reporting.results import Result, Row
from benchmarks.runs.records import ScoredRecord
from common.data.validation import VALIDATION
from common.training.recipes import Transfer
from methods import METHODS, find_method

Flags = dict[str, Any]


def built_in_results(experiment: Experiment, groups: list[Runs]) -> list[Result]:
    """Return a result for each scenario, and each set of flags, under which two or more of the rows were run."""
    return [
        with_references(result, groups)
        for scenario, in_scenario in by_scenario(groups).items()
        if _has_table_for(experiment, scenario)
        for result in _results_for(experiment, scenario, in_scenario, groups)
    ]


def _has_table_for(experiment: Experiment, scenario: Scenario) -> bool:
    if experiment.other_methods and scenario.source is None:
        return False
    recipe = scenario.recipe if scenario.recipe in GPU_RECIPES else "small"
    return recipe in experiment.table_for and (scenario.protocol == VALIDATION) == (experiment.protocol == VALIDATION)


def _results_for(
    experiment: Experiment, scenario: Scenario, in_scenario: list[Runs], groups: list[Runs]
) -> list[Result]:
    example = in_scenario[0][0]
    trained = in_scenario + [runs for runs in groups if _is_same_on_both_schedules(runs[0], scenario)]
    guests = [runs for runs in groups if _may_be_guest(runs[0], scenario)]
    variants = experiment.variants_among(list(dict.fromkeys(runs[0].method for runs in trained)))
    variants = [variant for variant in variants if variant.runs_for(example.recipe, example.recipe_column)]
    varied = {name for variant in experiment.variants for name in variant.settings}

    results = []
    for flags in _flag_sets(in_scenario, varied):
        fitting = [[runs for runs in trained + guests if _fits(runs[0], variant, flags)] for variant in variants]
        examples = [choices[0][0] for choices in fitting if choices]
        if scenario.source is None:  # the table is worth having only if it compares runs that take no source
            examples = [run for run in examples if was_trained(run)]
        flags_of_rows = [_flags_of(run, varied) for run in examples]
        # Flags that reach only one row are that row's ablation, and not a variation of the whole table.
        rows_reached = sum(bool(row_flags) == bool(flags) for row_flags in flags_of_rows)
        if flags in flags_of_rows and rows_reached > 1:
            rows = comparable_rows(variants, fitting)
            # A method that the experiment does not name gets no row just to say that it was not run.
            rows = [row for row in rows if row.runs or row.left_out or row.variant.entry is not None]
            results.append(Result(scenario, flags, rows))
    return results


def _flags_of(record: ScoredRecord, varied: set[str]) -> Flags:
    """Return the run's departures from its recipe, apart from the settings that the experiment varies."""
    return {name: value for name, value in record.changes.items() if name not in varied}


def _flag_sets(groups: list[Runs], varied: set[str]) -> list[Flags]:
    """Return each set of flags that any of the runs has, with the shortest first."""
    texts = {json.dumps(_flags_of(runs[0], varied), sort_keys=True) for runs in groups}
    return [json.loads(text) for text in sorted(texts, key=lambda text: (len(text), text))]


def _fits(record: ScoredRecord, variant: Variant, flags: Flags) -> bool:
    """Return whether the record has the variant's settings and those of `flags` that it can have, and no others."""
    if record.method != variant.method:
        return False
    settings = record.settings if was_trained(record) else record.config
    wanted = {name: value for name, value in flags.items() if name in settings} | variant.settings
    return all(settings.get(name) == value for name, value in wanted.items()) and record.changes.keys() <= wanted.keys()


def _may_be_guest(record: ScoredRecord, scenario: Scenario) -> bool:
    """Return whether the record is of a method without a source that a row of this scenario could name."""
    if not needs_no_source(record) or (other := scenario_of(record)) == scenario:
        return False
    same_scoring = (other.target, other.protocol, other.options) == (
        scenario.target,
        scenario.protocol,
        scenario.options,
    )
    return same_scoring and other.recipe in (None, scenario.recipe)


def _is_same_on_both_schedules(record: ScoredRecord, scenario: Scenario) -> bool:
    """Return whether the record was made under the other of `paper` and `equal`, and is the same run under both."""
    if {record.recipe, scenario.recipe} != set(GPU_RECIPES):
        return False
    return replace(scenario_of(record), recipe=scenario.recipe) == scenario and not has_own_schedule(record.method)


@cache
def has_own_schedule(method: str) -> bool:
    """Return whether `paper` and `equal` differ for a method. They are taken to for one from outside the package."""
    if method not in METHODS:
        return True
    recipe = find_method(method).recipe
    return any(recipe("paper", transfer) != recipe("equal", transfer) for transfer in (Transfer(2, 1), Transfer(1, 2)))


def with_references(result: Result, groups: list[Runs]) -> Result:
    """Return the result with a row for each further method that takes no source and was scored on its test split."""
    named, example = {row.variant.method for row in result.rows}, result.example
    references = [
        runs
        for runs in groups
        if needs_no_source(runs[0]) and runs[0].method not in named and same_test(runs[0], example)
    ]
    rows = list(result.rows)
    for choices in grouped(references, lambda runs: runs[0].method):
        runs = max(choices, key=lambda runs: (runs[0].recipe == example.recipe, -len(runs[0].changes), recency(runs)))
        run = runs[0]
        versions = [other for other in choices if (other[0].recipe, other[0].changes) == (run.recipe, run.changes)]
        left_out = [why_left_out(other, runs, set()) for other in versions if other is not runs]
        rows.append(Row(Variant(run.method, run.changes, name=run.method), runs, left_out, is_guest=True))
    return replace(result, rows=rows)
