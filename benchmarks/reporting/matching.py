"""Finding an experiment's runs among the records."""

import json
from dataclasses import replace
from functools import cache
from typing import Any

from benchmarks.experiments.schema import Experiment
from benchmarks.experiments.swept import PlannedRow, SweptExperiment
from benchmarks.experiments.variants import GPU_RECIPES, Variant
from benchmarks.reporting.comparable import comparable_rows, why_left_out
from benchmarks.reporting.frames import grouped
from benchmarks.reporting.grouping import (
    Runs,
    Setting,
    by_setting,
    is_reference,
    recency,
    same_test,
    setting_of,
    stands_apart,
)
from benchmarks.reporting.results import Result, Row
from benchmarks.runs.records import ScoredRecord
from common.data.validation import VALIDATION
from common.runtime.errors import UserError
from common.training.recipes import Transfer
from methods import find_method


def built_in_results(experiment: Experiment, groups: list[Runs]) -> list[Result]:
    """Return a result for each setting, and each set of further flags, under which two or more rows were run."""
    results = []
    for table in by_setting(groups):
        example = table[0][0]
        setting = setting_of(example)
        if (setting.recipe if setting.recipe in GPU_RECIPES else "small") not in experiment.table_for:
            continue
        if (setting.protocol == VALIDATION) != (experiment.protocol == VALIDATION):
            continue
        pool = table + [runs for runs in groups if _on_both_schedules(runs[0], setting)]
        variants = experiment.variants_among(list(dict.fromkeys(runs[0].method for runs in pool)))
        variants = [variant for variant in variants if variant.runs_for(setting.recipe, example.recipe_column)]
        varied = {name for variant in experiment.variants for name in variant.settings}
        flag_sets = {json.dumps(_further_flags(runs[0], varied), sort_keys=True) for runs in table}
        for flags in map(json.loads, sorted(flag_sets, key=lambda text: (len(text), text))):
            candidates = [[runs for runs in pool if _fits(runs[0], variant, flags)] for variant in variants]
            used = [_further_flags(fitting[0][0], varied) for fitting in candidates if fitting]
            # Flags that reach only one row are that row's ablation, and not another setting for the whole table.
            if flags in used and sum(bool(row_flags) == bool(flags) for row_flags in used) > 1:
                rows = comparable_rows(variants, candidates)
                rows = [row for row in rows if row.runs or row.left_out or row.variant.row < len(experiment.rows)]
                results.append(with_references(Result(setting, flags, rows), groups))
    return results


def file_results(swept: SweptExperiment, groups: list[Runs]) -> list[Result]:
    """Return a result for each direction of an experiment file, from the runs of its last sweep or newer ones."""
    results = []
    for planned in swept.directions:
        identities = {identity for row in planned for identity in row.identities}
        examples = [run for runs in groups for run in runs if run.identity in identities]
        if not examples:
            continue
        example = min(examples, key=stands_apart)
        setting = replace(setting_of(example), recipe=swept.experiment.recipe or example.recipe)
        current, outdated = zip(*(_current_runs(swept, row, setting, groups) for row in planned), strict=True)
        rows = comparable_rows([row.variant for row in planned], list(current))
        for place, row in enumerate(rows):
            reasons = [why_left_out(runs, row.runs, set()) if row.runs else _outdated(runs) for runs in outdated[place]]
            rows[place] = replace(row, left_out=row.left_out + reasons)
        results.append(with_references(Result(setting, {}, rows), groups))
    return results


def _current_runs(
    swept: SweptExperiment, row: PlannedRow, setting: Setting, groups: list[Runs]
) -> tuple[list[Runs], list[Runs]]:
    """Return the row's groups of runs that the sweep asked for or that came after it, and then the outdated ones."""
    current, outdated = [], []
    for group in groups:
        runs = [run for run in group if run.seed < swept.experiment.seeds or run.identity in row.identities]
        if any(run.identity in row.identities for run in runs):
            current.append(runs)
        elif runs and row.config and runs[0].method == row.variant.method and setting_of(runs[0]) == setting:
            settings = runs[0].settings
            if all(settings.get(name) == value for name, value in row.config.items() if name != "precision"):
                is_newer = any(run.code and run.finished_at and run.finished_at > swept.swept_at for run in runs)
                (current if is_newer else outdated).append(runs)
    return current, outdated


def _outdated(runs: Runs) -> str:
    return f"{len(runs)} older run{'s' * (len(runs) > 1)} with other code, data or precision than the sweep's"


def with_references(result: Result, groups: list[Runs]) -> Result:
    """Return the result with a row for each reference method that was scored on its test split, as the last rows."""
    named, example = {row.variant.method for row in result.rows}, result.example
    references = [runs for runs in groups if is_reference(runs[0]) and same_test(runs[0], example)]
    rows = list(result.rows)
    for choices in grouped((runs for runs in references if runs[0].method not in named), lambda runs: runs[0].method):
        runs = max(choices, key=lambda runs: (runs[0].recipe == example.recipe, -len(runs[0].changes), recency(runs)))
        run = runs[0]
        versions = [other for other in choices if (other[0].recipe, other[0].changes) == (run.recipe, run.changes)]
        reasons = [why_left_out(other, runs, set()) for other in versions if other is not runs]
        rows.append(Row(Variant(run.method, run.changes, name=run.method, row=-1), runs, reasons))
    return replace(result, rows=sorted(rows, key=lambda row: row.is_reference))


def _further_flags(record: ScoredRecord, varied: set[str]) -> dict[str, Any]:
    return {name: value for name, value in record.changes.items() if name not in varied}


def _fits(record: ScoredRecord, variant: Variant, flags: dict[str, Any]) -> bool:
    """Return whether the record has the variant's settings and those of `flags` that it can have, and no others."""
    if record.method != variant.method:
        return False
    settings = record.settings
    wanted = {name: value for name, value in flags.items() if name in settings} | variant.settings
    return all(settings.get(name) == value for name, value in wanted.items()) and record.changes.keys() <= wanted.keys()


def _on_both_schedules(record: ScoredRecord, setting: Setting) -> bool:
    """Return whether the record was made under the other of `paper` and `equal`, and is the same run under both."""
    if {record.recipe, setting.recipe} != set(GPU_RECIPES) or stands_apart(record):
        return False
    return replace(setting_of(record), recipe=setting.recipe) == setting and not has_own_schedule(record.method)


@cache
def has_own_schedule(method: str) -> bool:
    """Return whether `paper` and `equal` differ for a method. One that cannot be imported here is assumed to."""
    try:
        recipe = find_method(method).recipe
    except UserError:
        return True
    return any(recipe("paper", transfer) != recipe("equal", transfer) for transfer in (Transfer(2, 1), Transfer(1, 2)))
