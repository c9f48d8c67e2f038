"""From experiments to the commands of a sweep. Every run is checked here, before the first one starts."""

import itertools
import os
import shlex
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmarks.experiments.swept import PlannedRow, SweptExperiment
from benchmarks.experiments.variants import PREDICTIONS, Variant
from benchmarks.runs.records import ScoredRecord
from benchmarks.sweeps.directions import Direction, open_directions
from benchmarks.sweeps.launchers import Command
from benchmarks.sweeps.predictions import check_targets, score_predictions
from benchmarks.sweeps.preparation import settings_for_nodes
from benchmarks.sweeps.request import SweepRequest
from common.runtime.errors import UserError
from common.settings import as_flags
from methods import METHODS, find_method

if TYPE_CHECKING:
    from benchmarks.runs.folders import RunFolder
    from benchmarks.runs.job import Job


@dataclass(frozen=True)
class PlannedRun:
    job: "Job"
    command: Command
    out: Path
    pretraining: str | None = None  # the hash of the pre-training that it shares with other runs

    def locate(self) -> "RunFolder":
        """Look at the disk for the run's folder, and for a valid record in it."""
        from benchmarks.runs.folders import locate

        return locate(self.job, self.out)

    @property
    def folder(self) -> Path:
        return self.locate().path

    @property
    def finished(self) -> bool:
        return self.locate().finished

    def __str__(self) -> str:
        """Return the command as a shell takes it."""
        path = os.environ.get("PYTHONPATH") if self.job.setup.name not in METHODS else None
        return (f"PYTHONPATH={shlex.quote(path)} " if path else "") + shlex.join(["python", *self.command])


@dataclass(frozen=True)
class Plan:
    runs: list[PlannedRun]  # in the order in which to start them
    experiments: list[SweptExperiment]  # one for each experiment file


def pretraining_folder(out: Path, pretraining: str) -> Path:
    return out / "warm-ups" / pretraining


def plan_sweep(requests: list[SweepRequest], out: Path, slurm: dict[str, Any] | None = None) -> Plan:
    """Return the runs that the requests need. A run that several rows or experiments need is planned once."""
    opened: dict[tuple, Direction] = {}
    runs: dict[str, PlannedRun] = {}
    experiments = []
    for request in requests:
        directions = open_directions(request, opened)
        check_targets(request, directions)
        rows_by_direction = [_plan_rows(request, direction, out, slurm) for direction in directions]
        for row in itertools.chain.from_iterable(rows_by_direction):
            for run in row.runs:
                runs.setdefault(run.job.identity, run)
        if request.file is not None:
            experiments.append(_describe(request, request.file.stem, rows_by_direction))
    return Plan(_share_pretraining(list(runs.values()), out), experiments)


@dataclass(frozen=True)
class _Row:
    """One row in one direction. For each seed it has either a run or a scored predictions file."""

    variant: Variant
    runs: list[PlannedRun]
    predictions: list[ScoredRecord]


def _plan_rows(request: SweepRequest, direction: Direction, out: Path, slurm: dict[str, Any] | None) -> list[_Row]:
    planner, rows = direction.planner, []
    if request.scoring.protocol is not None:
        with request.blaming("protocol"):
            planner.target.protocol(request.scoring.protocol)
    for variant in request.variants():
        if variant.only and not variant.runs_for(request.recipe, planner.transfer.column):
            continue
        if variant.method == PREDICTIONS:
            rows.append(_Row(variant, [], score_predictions(request, variant, planner.target)))
        elif find_method(variant.method).needs == "target labels" and not planner.target.labelled:
            rows.append(_Row(variant, [], []))
        else:
            settings = settings_for_nodes(request.settings_for(variant), slurm)
            seeds = range(request.experiment.seeds)
            runs = [_plan_run(request, direction, variant, seed, settings, out) for seed in seeds]
            rows.append(_Row(variant, runs, []))
    return rows


def _plan_run(
    request: SweepRequest, direction: Direction, variant: Variant, seed: int, settings: dict[str, Any], out: Path
) -> PlannedRun:
    def plan(settings: dict[str, Any]) -> "Job":
        return direction.planner.plan(variant.method, request.recipe, seed, settings, request.scoring)

    try:
        job = plan(settings)
    except UserError as error:
        culprit = _setting_at_fault(plan, settings, error) if request.file else None
        with request.blaming(request.key_of(culprit, variant) if culprit else "", variant.entry):
            raise
    flags = {"method": variant.method, **direction.flags, "recipe": request.recipe, "seed": seed}
    scoring = {name: value for name, value in vars(request.scoring).items() if value}
    return PlannedRun(job, ["-m", "benchmarks.run", *as_flags(flags | settings | {"out": out} | scoring)], out)


def _setting_at_fault(
    plan: Callable[[dict[str, Any]], object], settings: dict[str, Any], error: UserError
) -> str | None:
    """Return the setting without which planning succeeds or, failing that, meets another error."""

    def error_with(settings: dict[str, Any]) -> str | None:
        try:
            plan(settings)
        except UserError as other:
            return str(other)
        return None

    if error_with({}) == str(error):  # the fault is the data's or the method's
        return None
    without = {name: error_with({key: settings[key] for key in settings if key != name}) for name in settings}
    suspects = [name for name in settings if without[name] != str(error)]
    return min(suspects, key=lambda name: without[name] is not None, default=None)


def _describe(request: SweepRequest, name: str, rows_by_direction: list[list[_Row]]) -> SweptExperiment:
    """Return what `report` needs to know of an experiment file."""

    def planned(row: _Row) -> PlannedRow:
        identities = {run.job.identity for run in row.runs} | {record.identity for record in row.predictions}
        # A finished run of format 1 has another identity than the job that it stands for.
        identities |= {record.identity for run in row.runs if (record := run.locate().record)}
        config = row.runs[0].job.settings if row.runs else None
        return PlannedRow(variant=row.variant, config=config, identities=sorted(identities))

    as_run = {"settings": request.experiment.settings | request.flags, "recipe": request.recipe}
    return SweptExperiment(
        name=name,
        experiment=request.experiment.model_copy(update=as_run),
        swept_at=datetime.now(UTC),
        directions=[list(map(planned, rows)) for rows in rows_by_direction],
        predictions=[record for rows in rows_by_direction for row in rows for record in row.predictions],
    )


def _share_pretraining(runs: list[PlannedRun], out: Path) -> list[PlannedRun]:
    """Give runs with the same pre-training a folder to share it through, and order all runs by their seeds.

    Within a seed, the first run of each pre-training goes before the runs that can start from it.
    """
    hashes = [pretraining[1] if (pretraining := run.job.pretraining) else None for run in runs]
    counts, ranked = Counter(hashes), []
    for index, (run, pretraining_hash) in enumerate(zip(runs, hashes, strict=True)):
        if pretraining_hash and counts[pretraining_hash] > 1:
            command = [*run.command, "--warm-ups", str(pretraining_folder(out, pretraining_hash))]
            run = replace(run, command=command, pretraining=pretraining_hash)
        follows_another = bool(pretraining_hash) and hashes.index(pretraining_hash) < index
        ranked.append((run.job.seed, follows_another, index, run))
    return [run for *_, run in sorted(ranked)]
