"""How an experiment's rows stand in one direction: their means, their gaps to the baseline, and the clear winner."""

import math
from functools import cached_property

from benchmarks.experiments.schema import Experiment
from benchmarks.reporting import columns, notes, published
from benchmarks.reporting.intervals import Difference, depends_on_seed, difference
from benchmarks.reporting.results import Result, Row
from common.runtime.errors import some
from common.settings import as_flags
from common.training.config import shared_defaults


class Standings:
    def __init__(self, experiment: Experiment, result: Result) -> None:
        self.experiment, self.result = experiment, result
        # A table that any method can join keeps all seeds, since one new run would otherwise change every other row.
        self.shown = result if experiment.other_methods else result.on_shared_seeds()
        first_row = min(self.shown.rows, key=lambda row: math.inf if row.variant.entry is None else row.variant.entry)
        self.baseline = self.shown.row(experiment.baseline) if experiment.baseline else first_row

    @property
    def rows(self) -> list[Row]:
        """The rows in the experiment's order, or in the order of their values if they are one grid of numbers."""
        axis = self.experiment.axis
        if axis and all(isinstance(variant.point[axis], int | float) for variant in self.experiment.variants):
            return sorted(self.shown.rows, key=lambda row: row.variant.point.get(axis, math.inf))
        return self.shown.rows

    def gap(self, row: Row) -> Difference | None:
        """Return the row's mAP less the baseline's."""
        return None if self.baseline is None or row is self.baseline else difference(row.runs, self.baseline.runs)

    @cached_property
    def winner(self) -> str | None:
        """The name of the row that is ahead of all its rivals. A lead over a broken run counts for nothing."""
        rivals = [row for row in self.rows if not row.is_reference and not _reads_target_labels(row)]
        if len(rivals) < 2 or any(row.is_broken for row in rivals):
            return None
        for row in rivals:
            gaps = (difference(row.runs, other.runs) for other in rivals if other is not row)
            if all(gap and gap.ahead for gap in gaps):
                return row.variant.name
        return None

    def cells(self, name: str, headings: list[str]) -> list[str]:
        """Return the named row's text under each of the headings."""
        row = self.shown.row(name)
        cells = published.cells(row, published.benchmark_of(self.result.example)) if row else {}
        if row and row.runs:
            cells |= columns.cells(row.runs)
            if "Δ mAP" in headings and (gap := self.gap(row)):
                cells["Δ mAP"] = str(gap)
        else:
            cells.setdefault(headings[0], "left out" if row and row.left_out else "not run")
        return [cells.get(heading, "") for heading in headings]

    def notes(self, headings: list[str]) -> list[str]:
        """Return the notes for a table with these columns."""
        measured, remarks = notes.titled_runs(self.rows), []
        if "mAP" in headings:
            remarks += [*notes.score_notes(measured), *self._interval_notes(), *self._setting_notes()]
            remarks += [*notes.code_notes(measured), *self.experiment.notes]
        if "GMACs" in headings:
            remarks += notes.cost_notes(measured)
        return [*remarks, *notes.mark_notes(measured), *notes.left_out_notes(self.rows)]

    def _interval_notes(self) -> list[str]:
        remarks, measured = [], [row for row in self.rows if row.runs]
        if sum(len(row.runs) for row in measured) < sum(len(row.runs) for row in self.result.rows):
            remarks.append("Only the seeds that every row has. The others are in comparison.md.")
        if self.baseline and self.baseline.runs and len(measured) > 1:
            remarks.append(f"Δ: the gap to the row {self.baseline.title}, with a 95% paired bootstrap interval.")
            if len({row.seeds for row in self.shown.trained_rows}) > 1:
                remarks.append("The rows differ in their seeds, and Δ uses only those that both of its rows have.")
            if any(len(row.runs) == 1 and depends_on_seed(row.runs) for row in measured):
                remarks.append("With one seed, the interval leaves out the noise of training.")
        if self.winner:
            rivals = "in the papers' setting" if any(row.is_reference for row in measured) else "without target labels"
            remarks.append(f"Bold: ahead of every other row {rivals}, by more than the noise.")
        return remarks

    def _setting_notes(self) -> list[str]:
        """Return notes on the settings that a file gives all rows, and on shared ones in which rows differ unasked."""
        given, remarks = self.experiment.settings, []
        if given:
            remarks.append(f"Settings: {' '.join(as_flags(given))}.")
        runs = [row.runs[0] for row in self.result.trained_rows]
        varied = {name for row in self.rows for name in row.variant.settings}
        settings = [run.settings for run in runs]
        differing = [
            name
            for name in shared_defaults()
            if name not in varied and any(each[name] != settings[0][name] for each in settings)
        ]
        if differing and self.result.scenario.recipe != "paper":  # there, each method has its own schedule
            remarks.append(f"The rows also differ in these shared settings: {some(differing)}.")
        if len({run.world_size for run in runs}) > 1:
            remarks.append("The rows were trained on different numbers of devices.")
        return remarks


def _reads_target_labels(row: Row) -> bool:
    """The oracle is known by its name too, since it is no rival even before it has run."""
    return row.variant.method == "oracle" or any(run.data.target_labels for run in row.runs)
