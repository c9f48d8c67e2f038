"""What a user asks to have run, in the words of the command line or of the Python API."""

import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmarks.runs.scoring import Scoring
from common.data import builtin
from common.data.dataset import Dataset
from common.data.formats.recognition import open_datasets
from common.data.pooling import pool
from common.runtime.errors import UserError
from common.runtime.progress import log
from common.settings import field_names, flag
from common.training.recipes import Recipe

if TYPE_CHECKING:
    from benchmarks.runs.job import Job
    from benchmarks.runs.planner import Planner
    from common.training.method import Method

Location = str | Path | Dataset
BOTH_OR_NEITHER = "give both --source and --target, or neither for the built-in pair"


def default_recipe(datasets: Sequence[Location]) -> Recipe:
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
            raise UserError(BOTH_OR_NEITHER)
        return builtin.PAIR if self.target is None else [*self.sources, self.target]

    @property
    def chosen_recipe(self) -> Recipe:
        if self.recipe not in (None, *typing.get_args(Recipe)):
            raise UserError(f"unknown recipe '{self.recipe}'. Choose from {', '.join(typing.get_args(Recipe))}.")
        return self.recipe or default_recipe(self.datasets)

    def planners(self) -> list["Planner"]:
        """Open the datasets, and return a planner for each direction."""
        *sources, target = open_datasets(self.datasets)
        if self.both and len(sources) != 1:
            raise UserError("--both swaps the source and the target, so it needs exactly one --source")

        from benchmarks.runs.planner import Planner  # it imports torch, which takes seconds

        source = pool(sources) if sources else None
        return [Planner(source, target), *([Planner(target, sources[0])] if self.both else [])]

    def jobs(self) -> list["Job"]:
        """Return each direction's job, for training on this machine. All are checked before any is returned."""
        planners, recipe = self.planners(), self.chosen_recipe

        from benchmarks.runs.setup import named_method
        from common.training.hardware import require_hardware
        from common.training.untrained import UntrainedMethod

        name, method = named_method(self.method)
        if not issubclass(method, UntrainedMethod):
            planners[0].setup(self.method, recipe, self.settings)  # A mistake in these is named before the hardware.
            require_hardware(recipe, named=self.recipe is not None)
        elif idle := self.settings.keys() - field_names(method.Config) - {"logger"}:
            log.info("%s trains nothing, so these have no effect: %s", name, ", ".join(map(flag, sorted(idle))))
        return [planner.plan(self.method, recipe, self.seed, self.settings, self.scoring) for planner in planners]
