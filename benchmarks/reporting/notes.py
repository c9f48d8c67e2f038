"""The notes under a table: how its figures were taken, and whatever could mislead."""

from collections.abc import Callable

from benchmarks.experiments.variants import PREDICTIONS
from benchmarks.reporting.frames import grouped
from benchmarks.reporting.grouping import Runs, stands_apart
from benchmarks.reporting.results import BROKEN, REFERENCE, Row
from benchmarks.runs.records import ScoredRecord
from common.runtime.errors import some

Labelled = list[tuple[str, Runs]]  # each row's label and runs


def _each(rows: Labelled, describe: Callable[[ScoredRecord], str]) -> str:
    return "; ".join(sorted({describe(run) for _, runs in rows for run in runs}))


def score_notes(rows: Labelled) -> list[str]:
    notes = [f"Last epoch, in percent, over {_each(rows, lambda run: str(run.evaluation.queries))} queries."]
    if any(len(runs) > 1 for _, runs in rows):
        notes.append("± is the sample deviation over seeds.")
    if outside := [label for label, runs in rows if runs[0].method == PREDICTIONS]:
        notes.append(f"Scored from predictions files, and not trained here: {'; '.join(outside)}.")
    return notes


def cost_notes(rows: Labelled) -> list[str]:
    def work(record: ScoredRecord) -> str:
        cost = record.cost
        height, width = cost.gmacs_image
        return f"{width}x{height}, {cost.gmacs_proposals} proposals, {cost.gmacs_detections} detections"

    rows = [(label, runs) for label, runs in rows if runs[0].method != PREDICTIONS]
    timed = [(label, runs) for label, runs in rows if runs[0].cost.step_seconds is not None]
    machines = _each(timed, lambda run: f"{run.hardware}, {run.evaluation.precision}")
    notes = [f"Parameters include what only training uses. GMACs: inference on one image ({_each(rows, work)})."]
    return notes * bool(rows) + [f"s/iter: last epoch's median ({machines})."] * bool(timed)


def mark_notes(rows: Labelled) -> list[str]:
    """Return what each mark beside a label stands for."""
    notes = []
    for label, runs in rows:
        if run := next((run for run in runs if run.reference), None):
            recipe = f" It was trained with the {run.recipe} recipe." if run.steps and not run.source else ""
            notes.append(f"{REFERENCE} {label} stands apart from the papers' setting: {run.reference}.{recipe}")
        for alike in grouped((run for run in runs if run.flaws), lambda run: tuple(run.flaws)):
            seeds = f"seed{'s' * (len(alike) > 1)} {', '.join(str(run.seed) for run in alike)}"
            notes.append(f"{BROKEN} {label} is broken ({seeds}): {'; '.join(alike[0].flaws)}.")
    return notes


def code_notes(rows: Labelled) -> list[str]:
    """Return a note if the trained rows do not all come from one version of the shared code, or may not."""
    rows = [(label, runs) for label, runs in rows if not stands_apart(runs[0])]

    def version(row: tuple[str, Runs]) -> str:
        code = row[1][0].code
        return code.shared[:8] if code else "not recorded"

    versions = grouped(rows, version)
    if len(versions) > 1:
        listed = "; ".join(f"{version(same[0])} for {some(label for label, _ in same)}" for same in versions)
        return [f"The rows come from different shared code, which may cause part of their gaps: {listed}."]
    commits = sorted({run.commit or "unknown" for _, runs in rows for run in runs if not run.code})
    if len(commits) > 1:
        return [f"These records name only a commit, so their code may differ: {', '.join(commits)}."]
    return []


def left_out_notes(rows: list[Row]) -> list[str]:
    listed = "; ".join(f"{row.title}, {reason}" for row in rows for reason in row.left_out)
    return [f"Left out as not comparable: {listed}. They are in comparison.md."] if listed else []
