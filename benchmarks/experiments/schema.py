"""The keys of an experiment, as a user's file and the built-in files give them. docs/experiments.md explains each."""

import itertools
import math
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StrictBool, StrictInt, model_validator

from benchmarks.experiments.variants import PREDICTIONS, Variant
from benchmarks.runs.records import table_order
from common.settings import as_flags
from common.training.recipes import Recipe

MAX_GRID_POINTS = 1000
MAX_SEEDS = 1000

Text = Annotated[str, Field(min_length=1)]
OneOrMore = Annotated[
    list[Text], Field(min_length=1), BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class RowEntry(_Section):
    """One entry of `rows`: a method to run, or predictions files to score."""

    label: str = ""
    method: Text | None = None
    settings: dict[str, Any] = {}
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}
    predictions: dict[str, OneOrMore] = {}  # by the target's name, one file for each seed
    only: Literal["small", "target PRW", "target CUHK-SYSU"] | None = None
    published: tuple[str, str] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.method) == bool(self.predictions):
            raise ValueError("give either the key method or the key predictions")
        if self.predictions and (self.settings or self.grid):
            raise ValueError(f"{'grid' if self.grid else 'settings'}: a row of predictions trains nothing, so has none")
        if self.predictions and not self.label:
            raise ValueError("label: a row of predictions needs one")
        for name, values in self.grid.items():
            if name in self.settings:
                raise ValueError(f"grid.{name}: the row's settings give it too")
            if twice := [value for place, value in enumerate(values) if value in values[:place]]:
                raise ValueError(f"grid.{name}: it lists {twice[0]} twice")
        if (points := math.prod(map(len, self.grid.values()))) > MAX_GRID_POINTS:
            raise ValueError(f"grid: its {points:,} points are over the limit of {MAX_GRID_POINTS:,}")
        return self

    @property
    def name(self) -> str:
        """What claims and messages call the entry."""
        return self.label or " ".join([str(self.method), *as_flags(self.settings)])


class Claim(_Section):
    """The row `better` has a higher mAP than each of the rows `worse`, by more than `margin`."""

    text: Text
    source: str = ""  # where it is made, such as "FOUS Table 3"
    better: Text
    worse: OneOrMore
    margin: float = 0


class PublishedClaim(_Section):
    """On the real datasets, the row's mAP is at most `within` under its published one."""

    text: Text
    source: str = ""
    row: Text
    within: float = 1


class CostClaim(_Section):
    """A training step of a row takes at most `at_most` times the FLOPs or the time of the row `against`."""

    text: Text
    measure: Literal["FLOPs", "time"]
    at_most: float
    against: Text
    readings: dict[str, Text]  # each way to read the claim, and the row that stands for it


class Experiment(_Section):
    """The runs behind one table, and what is claimed about them."""

    title: str = ""
    source: OneOrMore | None = None
    target: Text | None = None
    both: StrictBool | None = None  # unless it is given, both ways wherever the data allows it
    recipe: Recipe | None = None
    seeds: Annotated[StrictInt, Field(ge=1, le=MAX_SEEDS)] = 1
    protocol: Text | None = None
    true_boxes: StrictBool = False
    cbgm: StrictBool = False
    settings: dict[str, Any] = {}
    rows: Annotated[list[RowEntry], Field(min_length=1)]

    baseline: Text | None = None  # the row that the others are compared with; by default the first
    side_by_side: StrictBool = True
    costs: StrictBool = False
    notes: list[str] = []
    claims: list[Claim] = []
    published_claims: list[PublishedClaim] = []
    cost_claims: list[CostClaim] = []

    # A built-in experiment runs on any data and recipe, and uses these to say where it applies.
    other_methods: StrictBool = False  # whether each method that `rows` does not name gets a row too
    equal_schedule: StrictBool = False  # whether the recipe `equal` takes the place of `paper`
    table_for: list[Literal["paper", "equal", "small"]] = ["paper", "equal", "small"]  # "small": any CPU recipe

    def describe_entry(self, index: int) -> str:
        """Return how a message names the entry at this place in `rows`."""
        return f'row {index + 1} ("{self.rows[index].name}")'

    @property
    def axis(self) -> str | None:
        """The setting whose values label the rows, if the table is nothing but one unlabelled grid over it."""
        first = self.rows[0]
        is_one_grid = all((entry.name, entry.grid.keys()) == (first.name, first.grid.keys()) for entry in self.rows)
        return next(iter(first.grid)) if is_one_grid and len(first.grid) == 1 and not first.label else None

    @property
    def variants(self) -> list[Variant]:
        """The rows of the table, with one for each point of a grid."""
        variants, axis = [], self.axis
        for index, entry in enumerate(self.rows):
            for values in itertools.product(*entry.grid.values()):
                point = dict(zip(entry.grid, values, strict=True))
                if axis:
                    label = name = str(point[axis])
                else:
                    name = f"{entry.name}, {describe_point(point)}" if point else entry.name
                    label = name if entry.label else ""
                method, settings = entry.method or PREDICTIONS, entry.settings | point
                variants.append(Variant(method, settings, label, name, index, point, entry.only, entry.published))
        return variants

    def variants_among(self, methods: list[str]) -> list[Variant]:
        """Return `variants` and, if the experiment takes other methods, a row for each of `methods` that it lacks."""
        if not self.other_methods:
            return self.variants
        named = {variant.method for variant in self.variants}
        further = [Variant(name, name=name) for name in methods if name not in named]
        return sorted([*self.variants, *further], key=lambda variant: table_order(variant.method))


def describe_point(point: dict[str, Any]) -> str:
    """Return a grid's point as a label shows it, such as "temperature = 0.03"."""
    return ", ".join(f"{name.replace('_', ' ')} = {value}" for name, value in point.items())
