"""Finding an experiment file's runs among the records, by the identities that its last sweep planned."""

from dataclasses import replace

from benchmarks.experiments.swept import PlannedRow, SweptExperiment
from benchmarks.reporting.comparable import comparable_rows, count_runs, why_left_out
from benchmarks.reporting.grouping import Runs, scenario_of, was_trained
from benchmarks.reporting.results import Result
from benchmarks.runs.records import ScoredRecord


def file_results(swept: SweptExperiment, groups: list[Runs]) -> list[Result]:
    """Return a result for each direction that has scores, from the runs of the last sweep or from newer ones."""
    results = []
    for planned_rows in swept.directions:
        identities = {identity for row in planned_rows for identity in row.identities}
        if planned_runs := [run for runs in groups for run in runs if run.identity in identities]:
            example = max(planned_runs, key=lambda run: (run.source is not None, was_trained(run)))
            results.append(_result(swept, planned_rows, example, groups))
    return results


def _result(
    swept: SweptExperiment, planned_rows: list[PlannedRow], example: ScoredRecord, groups: list[Runs]
) -> Result:
    current, outdated = zip(*(_runs_of(row, swept, example, groups) for row in planned_rows), strict=True)
    rows = []
    for row, older in zip(comparable_rows([row.variant for row in planned_rows], list(current)), outdated, strict=True):
        reasons = [
            why_left_out(runs, row.runs, set())
            if row.runs
            else f"{count_runs(runs, 'older')} with other code, data or precision than the sweep's"
            for runs in older
        ]
        rows.append(replace(row, left_out=row.left_out + reasons))
    scenario = scenario_of(example)
    if scenario.recipe:  # a run that is the same under two recipes may have been recorded under the other
        scenario = replace(scenario, recipe=swept.experiment.recipe)
    return Result(scenario, {}, rows)


def _runs_of(
    row: PlannedRow, swept: SweptExperiment, example: ScoredRecord, groups: list[Runs]
) -> tuple[list[Runs], list[Runs]]:
    """Return the row's groups of runs that the sweep planned or that came after it, and then its outdated ones."""
    current: list[Runs] = []
    outdated: list[Runs] = []
    for group in groups:
        runs = [run for run in group if run.seed < swept.experiment.seeds or run.identity in row.identities]
        if any(run.identity in row.identities for run in runs):
            current.append(runs)
        elif runs and _has_settings_of(runs[0], row) and scenario_of(runs[0]) == scenario_of(example):
            # The time of a record of format 1, which has no code, is only its file's.
            is_newer = any(run.code and run.finished_at and run.finished_at > swept.swept_at for run in runs)
            (current if is_newer else outdated).append(runs)
    return current, outdated


def _has_settings_of(record: ScoredRecord, row: PlannedRow) -> bool:
    if row.config is None or record.method != row.variant.method:
        return False
    settings = record.settings
    may_differ = {"precision"} - row.variant.settings.keys()
    return all(settings.get(name) == value for name, value in row.config.items() if name not in may_differ)
