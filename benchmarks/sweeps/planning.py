"""From variants to the commands of a sweep."""

import itertools
import shlex
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmarks.experiments.variants import Variant
from benchmarks.runs.scoring import Scoring
from benchmarks.sweeps.launchers import Command
from common.data.formats.recognition import open_dataset
from common.data.validation import VALIDATION
from common.runtime.progress import log
from common.settings import as_flags
from common.training.recipes import Recipe
from methods import find_method

if TYPE_CHECKING:
    from benchmarks.runs.job import Job


@dataclass(frozen=True)
class PlannedRun:
    job: "Job"
    command: Command
    folder: Path
    pretraining: str | None = None  # the hash of the one that it shares

    @property
    def finished(self) -> bool:
        return (self.folder / "record.json").exists()

    def __str__(self) -> str:
        return shlex.join(["python", *self.command])


def pretraining_folder(out: Path, pretraining: str) -> Path:
    return out / "warm-ups" / pretraining


def plan_sweep(
    variants: Iterable[Variant],
    pair: tuple[str, str],
    recipe: Recipe,
    seeds: int,
    settings: dict[str, Any],
    scoring: Scoring,
    out: Path,
) -> list[PlannedRun]:
    """Every run's settings and data are checked here, before the first starts."""
    datasets = {location: open_dataset(location) for location in pair}

    from benchmarks.runs.planner import Planner

    directions = [pair, pair[::-1]]
    if not datasets[pair[1]].labelled:  # it can be no source, and has no oracle
        directions, variants = [pair], [v for v in variants if find_method(v.method).needs != "target labels"]
    planners = {(source, target): Planner(datasets[source], datasets[target]) for source, target in directions}
    runs: dict[Path, PlannedRun] = {}
    for seed, (source, target), variant in itertools.product(range(seeds), directions, variants):
        planner = planners[source, target]
        if not variant.runs_for(recipe, planner.transfer.column):
            continue
        own = variant.given(settings).settings
        own_recipe = "equal" if variant.equal and recipe == "paper" else recipe
        own_scoring = replace(scoring, protocol=VALIDATION) if variant.validation else scoring
        job = planner.plan(variant.method, own_recipe, seed, own, own_scoring)
        basics = {"method": variant.method, "source": source, "target": target, "recipe": own_recipe, "seed": seed}
        marks = {name: value for name, value in vars(own_scoring).items() if value}
        command = ["-m", "benchmarks.run", *as_flags(basics | own | {"out": out} | marks)]
        runs.setdefault(job.folder(out), PlannedRun(job, command, job.folder(out)))
    return _sharing(list(runs.values()), out)


def _sharing(runs: list[PlannedRun], out: Path) -> list[PlannedRun]:
    """Runs with one warm-up get a folder for it. In each seed, the first of each such group goes before the rest."""
    hashes = [pretraining[1] if (pretraining := run.job.pretraining) else None for run in runs]
    counts, ranked = Counter(hashes), []
    for index, (run, own) in enumerate(zip(runs, hashes, strict=True)):
        if own and counts[own] > 1:
            run = replace(run, command=[*run.command, "--warm-ups", str(pretraining_folder(out, own))], pretraining=own)
        ranked.append((run.job.seed, bool(own) and hashes.index(own) < index, index, run))
    return [run for *_, run in sorted(ranked)]


def estimate_seconds(runs: list[PlannedRun]) -> float:
    """For the unfinished runs, one after another and each from its start. It logs the figure too."""
    if not (todo := [run for run in runs if not run.finished]):
        return 0

    from benchmarks.sweeps.estimate import measure_pace

    log.info("Timing a few steps, to estimate the time of %d runs", len(todo))
    pace = measure_pace(todo[0].job)
    seconds, warmed = 0.0, set()
    for run in todo:
        shared = run.job.pretraining if run.pretraining in warmed else None
        seconds += pace.seconds(run.job, shared[0] if shared else 0)
        warmed |= {run.pretraining} - {None}
    duration = f"{seconds / 3600:,.1f} hours" if seconds > 7200 else f"{seconds / 60:.0f} minutes"
    log.info(
        "%d of %d runs are unfinished. One at a time they take roughly %s on %s.",
        len(todo),
        len(runs),
        duration,
        pace.hardware,
    )
    return round(seconds)
