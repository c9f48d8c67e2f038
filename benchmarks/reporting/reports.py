"""A whole report: every table and figure that the records under a folder give."""

from pathlib import Path

from benchmarks.experiments.catalogue import EXPERIMENTS
from benchmarks.experiments.schema import Experiment
from benchmarks.experiments.swept import SweptExperiment
from benchmarks.rendering.tables import Table
from benchmarks.reporting.claims import claim_tables
from benchmarks.reporting.comparison import comparison_numbers, comparison_tables
from benchmarks.reporting.cost_claims import cost_claim_tables
from benchmarks.reporting.cost_tables import cost_tables
from benchmarks.reporting.figures import grid_figure, overview_figures
from benchmarks.reporting.file_matching import file_results
from benchmarks.reporting.grouping import group_seeds
from benchmarks.reporting.loading import Loaded
from benchmarks.reporting.matching import built_in_results
from benchmarks.reporting.outputs import Outputs
from benchmarks.reporting.overview import with_every_method
from benchmarks.reporting.published import published_tables
from benchmarks.reporting.results import Result
from benchmarks.reporting.studies import study_numbers, study_tables
from common.runtime.errors import some
from common.runtime.progress import log


def write_report(loaded: Loaded, out: Path) -> list[Table]:
    """Write everything into `out`, and return the tables of all runs, of the costs and of the experiment files."""
    outputs, records = Outputs(out, loaded.notes), list(loaded.records.values())
    if unscored := [folder for folder, record in loaded.records.items() if not record.metrics]:
        log.info("In no table, since their targets have nothing to score on: %s", some(unscored))
    of_files = _write_files(loaded, loaded.experiments, outputs)  # first, so that each gets its file's name
    of_runs = outputs.tables(outputs.reserve("comparison"), comparison_tables(records), comparison_numbers(records))
    of_costs = outputs.tables(outputs.reserve("cost"), cost_tables(loaded.costs))
    outputs.tables(outputs.reserve("published"), published_tables(), measured=False)
    _write_built_in(loaded, outputs)
    outputs.finish(delete_stale=True)
    return of_runs + of_costs + of_files


def write_file_reports(loaded: Loaded, experiments: list[SweptExperiment], out: Path) -> list[Table]:
    """Write only the tables and figures of these experiment files, and return the tables."""
    outputs = Outputs(out, loaded.notes)
    tables = _write_files(loaded, experiments, outputs)
    outputs.finish(delete_stale=False)
    return tables


def _write_built_in(loaded: Loaded, outputs: Outputs) -> None:
    groups = group_seeds(loaded.records.values())
    studies = {name: (experiment, built_in_results(experiment, groups)) for name, experiment in EXPERIMENTS.items()}
    claims = claim_tables(list(studies.values())) + cost_claim_tables(list(EXPERIMENTS.values()), loaded.costs)
    outputs.tables(outputs.reserve("claims"), claims)
    of_all_methods = []
    for name, (experiment, results) in studies.items():
        _write_study(outputs.reserve(name), experiment, results, outputs)
        if experiment.other_methods:
            of_all_methods += results
    for name, figure in overview_figures(with_every_method(of_all_methods, groups)):
        outputs.figure(outputs.reserve(name), figure)


def _write_files(loaded: Loaded, experiments: list[SweptExperiment], outputs: Outputs) -> list[Table]:
    newest_first = sorted(experiments, key=lambda swept: swept.swept_at, reverse=True)
    stems = [outputs.reserve(swept.name, exactly=True) for swept in newest_first]
    tables = []
    for stem, swept in zip(stems, newest_first, strict=True):
        experiment = swept.experiment
        results = file_results(swept, group_seeds([*loaded.records.values(), *swept.predictions]))
        if not results:
            log.info("The experiment %s has no table, since none of its runs has scores to show", swept.name)
        claims = claim_tables([(experiment, results)]) + cost_claim_tables([experiment], loaded.costs)
        tables += _write_study(stem, experiment, results, outputs)
        tables += outputs.tables(outputs.reserve(f"{stem}-claims"), claims)
        for name, figure in overview_figures(results):
            outputs.figure(outputs.reserve(f"{stem}-{name}"), figure)
    return tables


def _write_study(stem: str, experiment: Experiment, results: list[Result], outputs: Outputs) -> list[Table]:
    if figure := grid_figure(experiment, results):
        outputs.figure(stem, figure)
    numbers = [line for result in results for line in study_numbers(experiment, result)]
    return outputs.tables(stem, study_tables(experiment, results), numbers)
