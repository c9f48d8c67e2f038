"""An experiment's rows together with their runs."""

import json
from dataclasses import dataclass, field, replace
from typing import Any

from benchmarks.experiments.schema import describe_point
from benchmarks.experiments.variants import Variant
from benchmarks.reporting.frames import grouped
from benchmarks.reporting.grouping import Runs, Scenario, is_reference
from benchmarks.runs.records import ScoredRecord
from common.settings import as_flags
from methods import TITLES

BROKEN, REFERENCE, EXTRA_INPUT = "†", "‡", "§"


def marked(title: str, runs: Runs) -> str:
    """Return a row's title with the marks that its runs call for. Notes under the table explain each mark."""
    applies = {
        REFERENCE: any(run.reference for run in runs),
        EXTRA_INPUT: any(run.extra_input for run in runs),
        BROKEN: any(run.flaws for run in runs),
    }
    marks = "".join(mark for mark in applies if applies[mark])
    return f"{title} {marks}" if marks else title


@dataclass(frozen=True)
class Row:
    variant: Variant
    runs: Runs  # empty if the row was not run, or if none of its runs can be compared with the other rows
    left_out: list[str] = field(default_factory=list)  # for each group of its runs that is not shown, the reason
    # A guest shares only the test split with the table. It was not trained here, or not on the table's source.
    is_guest: bool = False

    @property
    def title(self) -> str:
        """The label that the experiment gives, or else the method's title and the row's settings."""
        if self.variant.label:
            return self.variant.label
        point = self.variant.point
        return f"{self.title_without_grid}, {describe_point(point)}" if point else self.title_without_grid

    @property
    def title_without_grid(self) -> str:
        """The method's title, and those of the row's settings that no grid varies."""
        variant = self.variant
        fixed = {name: value for name, value in variant.settings.items() if name not in variant.point}
        title = self.runs[0].title if self.runs else TITLES.get(variant.method, variant.method)
        return " ".join([title, *as_flags(fixed)])

    @property
    def marked_title(self) -> str:
        return marked(self.title, self.runs)

    @property
    def is_reference(self) -> bool:
        return any(map(is_reference, self.runs))

    @property
    def is_broken(self) -> bool:
        return any(run.flaws for run in self.runs)

    @property
    def seeds(self) -> frozenset[int]:
        return frozenset(run.seed for run in self.runs)


@dataclass(frozen=True)
class Result:
    """An experiment in one direction, under one recipe and one protocol."""

    scenario: Scenario
    flags: dict[str, Any]  # the settings that the command line gave to all rows of a built-in experiment
    rows: list[Row]

    @property
    def title(self) -> str:
        return " ".join([str(self.scenario), *as_flags(self.flags)])

    @property
    def short_title(self) -> str:
        """The direction, and whatever else is unusual."""
        scenario = self.scenario
        remark = "" if scenario.direction.startswith("synthetic") else scenario.data_remark
        return " ".join([", ".join([scenario.direction + remark, *scenario.unusual_scoring]), *as_flags(self.flags)])

    @property
    def trained_rows(self) -> list[Row]:
        """The rows whose runs were trained on the table's data, under its recipe."""
        return [row for row in self.rows if row.runs and not row.is_guest]

    @property
    def example(self) -> ScoredRecord:
        """A record that has the table's data and scoring."""
        return next(row.runs[0] for row in (*self.trained_rows, *self.rows) if row.runs)

    def row(self, name: str) -> Row | None:
        return next((row for row in self.rows if row.variant.name == name), None)

    def on_shared_seeds(self) -> "Result":
        """Return the result without the seeds that a trained row lacks, since they would move the means by chance."""
        seeds = [row.seeds for row in self.trained_rows]
        shared = frozenset.intersection(*seeds) if seeds else None
        if not shared:
            return self
        rows = [
            row if row.is_guest else replace(row, runs=[run for run in row.runs if run.seed in shared])
            for row in self.rows
        ]
        return replace(self, rows=rows)


def pair_directions(results: list[Result]) -> list[list[Result]]:
    """Return the results in pairs that differ in nothing but their direction. One without a partner stands alone."""

    def all_but_direction(result: Result) -> tuple:
        scenario = result.scenario
        datasets = frozenset((scenario.source, scenario.target))
        return datasets, scenario.recipe, scenario.unusual_scoring, json.dumps(result.flags, sort_keys=True)

    pairs = []
    for alike in grouped(results, all_but_direction):
        is_pair = len(alike) == 2 and alike[0].scenario.target != alike[1].scenario.target
        pairs += [alike] if is_pair else [[result] for result in alike]
    return pairs
