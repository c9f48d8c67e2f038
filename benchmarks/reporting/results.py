"""An experiment's rows together with their runs."""

from dataclasses import dataclass, field, replace
from typing import Any

from benchmarks.experiments.schema import describe_point
from benchmarks.experiments.variants import Variant
from benchmarks.reporting.grouping import Runs, Setting, is_reference, stands_apart
from benchmarks.runs.records import ScoredRecord
from common.settings import as_flags

BROKEN, REFERENCE = "†", "‡"


def marked(label: str, runs: Runs) -> str:
    """Return the label with the marks of a reference row and of a broken run. Notes under the table explain both."""
    marks = REFERENCE * any(run.reference for run in runs) + BROKEN * any(run.flaws for run in runs)
    return f"{label} {marks}".strip()


@dataclass(frozen=True)
class Row:
    variant: Variant
    runs: Runs  # empty if it was not run, or if none of its runs can be compared with the other rows
    left_out: list[str] = field(default_factory=list)  # for each group of its runs that is not shown, the reason

    @property
    def title(self) -> str:
        """The label that the experiment gives, or else the method's title and the row's settings."""
        variant = self.variant
        if variant.label:
            return variant.label
        fixed = {name: value for name, value in variant.settings.items() if name not in variant.point}
        title = " ".join([self.runs[0].title if self.runs else variant.method, *as_flags(fixed)])
        return f"{title}, {describe_point(variant.point)}" if variant.point else title

    @property
    def label(self) -> str:
        return marked(self.title, self.runs)

    @property
    def is_reference(self) -> bool:
        return any(map(is_reference, self.runs))

    @property
    def is_trained(self) -> bool:
        """Whether it has runs, and they were trained here under the table's recipe."""
        return bool(self.runs) and not stands_apart(self.runs[0])


@dataclass(frozen=True)
class Result:
    """An experiment in one direction, under one recipe, protocol and set of further flags."""

    setting: Setting
    flags: dict[str, Any]
    rows: list[Row]

    @property
    def title(self) -> str:
        return " ".join([str(self.setting), *as_flags(self.flags)])

    @property
    def short_title(self) -> str:
        """The direction, and whatever else is unusual."""
        setting = self.setting
        direction = setting.direction + ("" if setting.direction.startswith("synthetic") else setting.kind)
        return " ".join([", ".join([direction, *setting.unusual]), *as_flags(self.flags)])

    @property
    def example(self) -> ScoredRecord:
        """A record that has the table's data and scoring."""
        return max((row for row in self.rows if row.runs), key=lambda row: row.is_trained).runs[0]

    def row(self, name: str) -> Row | None:
        return next((row for row in self.rows if row.variant.name == name), None)

    def on_shared_seeds(self) -> "Result":
        """Return it without the seeds that a trained row lacks, which would put gaps between the means by chance."""
        seeds = [{run.seed for run in row.runs} for row in self.rows if row.is_trained]
        if not seeds or not (shared := set.intersection(*seeds)):
            return self
        rows = [
            replace(row, runs=[run for run in row.runs if run.seed in shared]) if row.is_trained else row
            for row in self.rows
        ]
        return replace(self, rows=rows)
