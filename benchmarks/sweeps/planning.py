"""From experiments to the commands of a sweep. Every run is checked here, before the first one starts."""

import itertools
import os
import shlex
from collections import Counter
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmarks.experiments.swept import PlannedRow, SweptExperiment
from benchmarks.experiments.variants import PREDICTIONS, Variant
from benchmarks.runs.scoring import Scoring
from benchmarks.sweeps.directions import Direction, open_directions
from benchmarks.sweeps.launchers import Command
from benchmarks.sweeps.preparation import settings_for_nodes
from benchmarks.sweeps.request import SweepRequest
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
    known_directions: dict[tuple, Direction] = {}
    runs: dict[str, PlannedRun] = {}
    experiments = []
    for request in requests:
        directions = open_directions(request, known_directions)
        by_direction = [_plan_direction(request, direction, out, slurm) for direction in directions]
        for rows in by_direction:
            for run in itertools.chain.from_iterable(seeds for _, seeds in rows):
                runs.setdefault(run.job.identity, run)
        if request.file is not None:
            experiments.append(_swept(request, request.file.stem, directions, by_direction))
    return Plan(_share_pretraining(list(runs.values()), out), experiments)


Rows = list[tuple[Variant, list[PlannedRun]]]  # each row with its run for each seed


def _plan_direction(request: SweepRequest, direction: Direction, out: Path, slurm: dict[str, Any] | None) -> Rows:
    experiment = request.experiment
    recipe = "equal" if experiment.equal_schedule and request.recipe == "paper" else request.recipe
    scoring = Scoring(experiment.protocol, experiment.true_boxes, experiment.cbgm)
    scoring_flags = {name: value for name, value in vars(scoring).items() if value}
    if experiment.protocol is not None:
        with request.blaming("protocol"):
            direction.planner.target.protocol(experiment.protocol)
    rows: Rows = []
    for variant in request.variants():
        if variant.only and not variant.runs_for(recipe, direction.planner.transfer.column):
            continue
        if variant.method == PREDICTIONS or _has_no_labels_for(variant, direction):
            rows.append((variant, []))
            continue
        settings, runs = settings_for_nodes(request.settings_for(variant), slurm), []
        for seed in range(experiment.seeds):
            with request.blaming("", variant.row):
                job = direction.planner.plan(variant.method, recipe, seed, settings, scoring)
            basics = {"method": variant.method, **direction.flags, "recipe": recipe, "seed": seed}
            command = ["-m", "benchmarks.run", *as_flags(basics | settings | {"out": out} | scoring_flags)]
            runs.append(PlannedRun(job, command, out))
        rows.append((variant, runs))
    return rows


def _has_no_labels_for(variant: Variant, direction: Direction) -> bool:
    return not direction.planner.target.labelled and find_method(variant.method).needs == "target labels"


def _swept(request: SweepRequest, name: str, directions: list[Direction], by_direction: list[Rows]) -> SweptExperiment:
    from benchmarks.sweeps.predictions import check_targets, score_predictions

    check_targets(request, directions)
    planned, predictions = [], []
    for direction, rows in zip(directions, by_direction, strict=True):
        planned_rows = []
        for variant, runs in rows:
            scored = score_predictions(request, variant, direction) if variant.method == PREDICTIONS else []
            predictions += scored
            # A run of format 1 has another identity than the job that it stands for.
            records = [record for run in runs if (record := run.locate().record)]
            identities = [run.job.identity for run in runs] + [record.identity for record in (*records, *scored)]
            config = runs[0].job.settings if runs else None
            planned_rows.append(PlannedRow(variant=variant, config=config, identities=sorted(set(identities))))
        planned.append(planned_rows)
    as_run = {"settings": request.experiment.settings | request.flags, "recipe": request.recipe}
    experiment = request.experiment.model_copy(update=as_run)
    return SweptExperiment(
        name=name, experiment=experiment, swept_at=datetime.now(UTC), directions=planned, predictions=predictions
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
