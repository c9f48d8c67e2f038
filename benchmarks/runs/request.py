"""What a user asks to have run, through `benchmarks.run` or the Python API. It needs no torch until it is planned."""

import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmarks.runs.loggers import Logger
from benchmarks.runs.records import Record
from benchmarks.runs.scoring import Scoring
from common.data import builtin
from common.data.dataset import Dataset
from common.data.formats.recognition import open_datasets
from common.data.pooling import pool
from common.runtime.errors import UserError
from common.runtime.progress import log
from common.settings import flag
from common.training.recipes import Recipe
from methods import DEFAULT_RECIPES

if TYPE_CHECKING:
    from benchmarks.runs.job import Job
    from benchmarks.runs.planner import Planner
    from common.training.method import Method

Location = str | Path | Dataset


def default_recipe(datasets: Sequence[Location], methods: Sequence["str | type[Method] | None"]) -> Recipe:
    """Return the recipe that all these methods choose for themselves, or else the one that suits the datasets."""
    if len(choices := set(map(DEFAULT_RECIPES.get, methods))) == 1 and (choice := choices.pop()):
        return choice
    return "small" if all(dataset in builtin.PAIR for dataset in datasets) else "paper"


@dataclass(frozen=True)
class Request:
    method: "str | type[Method]"
    sources: Sequence[Location]
    target: Location | None  # None for the built-in pair
    recipe: Recipe | None = None  # None for the default
    both: bool = False
    seed: int = 0
    settings: Mapping[str, Any] = field(default_factory=dict)
    scoring: Scoring = field(default_factory=Scoring)

    @property
    def datasets(self) -> Sequence[Location]:
        """The sources, then the target."""
        if self.target is None and self.sources:
            raise UserError("give both --source and --target, or neither for the built-in pair")
        return builtin.PAIR if self.target is None else [*self.sources, self.target]

    @property
    def chosen_recipe(self) -> Recipe:
        if self.recipe not in (None, *typing.get_args(Recipe)):
            raise UserError(f"unknown recipe '{self.recipe}'. Choose from {', '.join(typing.get_args(Recipe))}.")
        return self.recipe or default_recipe(self.datasets, [self.method])

    def planners(self) -> list["Planner"]:
        """Open the datasets, and return a planner for each direction."""
        if self.both and len(self.datasets) != 2:
            raise UserError("--both swaps the source and the target, so it needs exactly one --source")
        *sources, target = open_datasets(self.datasets)

        from benchmarks.runs.planner import Planner  # It imports torch, which takes seconds.

        forward = Planner(pool(sources) if sources else None, target)
        return [forward, Planner(target, sources[0])] if self.both else [forward]

    def jobs(self) -> list["Job"]:
        """Return each direction's job, for running on this machine. All are checked before any is returned."""
        planners, recipe = self.planners(), self.chosen_recipe

        from common.training.hardware import require_hardware

        setup = planners[0].setup(self.method, recipe, self.settings)
        if setup.trains:
            require_hardware(recipe, named=self.recipe is not None)
        elif idle := self.settings.keys() - setup.values().keys() - {"logger"}:
            log.info("%s trains nothing, so these have no effect: %s", setup.name, ", ".join(map(flag, sorted(idle))))
        return [planner.plan(self.method, recipe, self.seed, self.settings, self.scoring) for planner in planners]

    def run(self, out: Path, warm_ups: Path | None = None, loggers: Sequence[Logger] = ()) -> dict[Path, Record]:
        """Carry out the jobs, and return their records by their folders."""
        from benchmarks.runs.execution import run_job
        from benchmarks.runs.folders import locate
        from common.runtime import distributed

        records = {}
        with distributed.process_group():
            for job in self.jobs():
                record = run_job(job, out, warm_ups, loggers)
                records[distributed.on_first_rank(partial(locate, job, out)).path] = record
        return records
