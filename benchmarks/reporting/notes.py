"""The notes under a table, which say how its figures were taken and what could mislead."""

from collections.abc import Callable

from benchmarks.experiments.variants import PREDICTIONS
from benchmarks.reporting.frames import grouped
from benchmarks.reporting.grouping import Runs, needs_no_source, was_trained
from benchmarks.reporting.results import BROKEN, EXTRA_INPUT, REFERENCE, Row
from benchmarks.runs.records import ScoredRecord
from common.runtime.errors import some

TitledRuns = list[tuple[str, Runs]]  # each row's title and runs


def titled_runs(rows: list[Row]) -> TitledRuns:
    return [(row.title, row.runs) for row in rows if row.runs]


def _distinct(rows: TitledRuns, describe: Callable[[ScoredRecord], str]) -> str:
    return "; ".join(sorted({describe(run) for _, runs in rows for run in runs}))


def score_notes(rows: TitledRuns) -> list[str]:
    queries = _distinct(rows, lambda run: str(run.evaluation.queries))
    start = "Last epoch, in" if any(was_trained(runs[0]) for _, runs in rows) else "In"
    notes = [f"{start} percent, over {queries} queries."]
    if any(len(runs) > 1 for _, runs in rows):
        notes.append("± is the sample deviation over seeds.")
    if share := _value_by_row(rows, "colour_share", ".0%"):
        notes.append(f"The share of an untrained colour histogram in a search's similarity (--colour-share): {share}.")
    if bias := _value_by_row(rows, "score_bias", "g"):
        notes.append(f"Added to the logit of each detection's score (--score-bias): {bias}.")
    if outside := [title for title, runs in rows if runs[0].method == PREDICTIONS]:
        notes.append(f"Scored from predictions files, and not trained here: {'; '.join(outside)}.")
    return notes


def _value_by_row(rows: TitledRuns, setting: str, number_format: str) -> str:
    """Return a setting's commonest value in the trained rows, and name those that differ. Return "" if all have 0."""
    values = [(title, runs[0].config.get(setting, 0)) for title, runs in rows if was_trained(runs[0])]
    if not any(value for _, value in values):
        return ""
    commonest, *others = sorted(grouped(values, lambda row: row[1]), key=len, reverse=True)
    exceptions = [f"{alike[0][1]:{number_format}} for {some(title for title, _ in alike)}" for alike in others]
    usual = f"{commonest[0][1]:{number_format}}"
    return f"{usual}, but {'; '.join(exceptions)}" if exceptions else usual


def cost_notes(rows: TitledRuns) -> list[str]:
    def inference(run: ScoredRecord) -> str:
        height, width = run.cost.gmacs_image
        if not was_trained(run):
            return f"{width}x{height} for {run.title}"
        return f"{width}x{height}, {run.cost.gmacs_proposals} proposals, {run.cost.gmacs_detections} detections"

    notes, timed = [], [(title, runs) for title, runs in rows if was_trained(runs[0])]
    if counted := [(title, runs) for title, runs in rows if runs[0].method != PREDICTIONS]:
        conditions = _distinct(counted, inference)
        start = "Parameters include what only training uses. " if timed else ""
        notes.append(f"{start}GMACs: inference on one image ({conditions}).")
    if timed:
        machines = _distinct(timed, lambda run: f"{run.hardware}, {run.evaluation.precision}")
        notes.append(f"s/iter: last epoch's median ({machines}).")
    return notes


def mark_notes(rows: TitledRuns) -> list[str]:
    """Return what each mark beside a title stands for. Rows with the same mark for the same reason share a note."""
    marks = [(title, mark, reason) for title, runs in rows for mark, reason in _marks(runs)]
    notes = []
    for alike in grouped(marks, lambda entry: entry[1:]):
        _, mark, reason = alike[0]
        notes.append(f"{mark} {'; '.join(title for title, _, _ in alike)}: {reason}.")
    return notes


def _marks(runs: Runs) -> list[tuple[str, str]]:
    marks = []
    for reason in dict.fromkeys(run.reference for run in runs if run.reference):
        recipe = f" ({runs[0].recipe} recipe)" if was_trained(runs[0]) and needs_no_source(runs[0]) else ""
        marks.append((REFERENCE, f"{reason}{recipe}, which is outside the papers' setting"))
    marks += [(EXTRA_INPUT, reason) for reason in dict.fromkeys(run.extra_input for run in runs if run.extra_input)]
    for alike in grouped((run for run in runs if run.flaws), lambda run: tuple(run.flaws)):
        seeds = f"{'seed' if len(alike) == 1 else 'seeds'} {', '.join(str(run.seed) for run in alike)}"
        marks.append((BROKEN, f"broken in {seeds}, since {' and '.join(alike[0].flaws)}"))
    return marks


def code_notes(rows: TitledRuns) -> list[str]:
    """Return a note if the trained rows do not all come from one version of the shared code, or may not."""
    trained = [(title, runs) for title, runs in rows if was_trained(runs[0])]
    versions = grouped(trained, lambda row: _shared_code(row[1]))
    if len(versions) > 1:
        listed = "; ".join(f"{_shared_code(same[0][1])} for {some(title for title, _ in same)}" for same in versions)
        return [f"The rows come from different shared code, which may cause part of their gaps: {listed}."]
    commits = sorted({run.commit or "unknown" for _, runs in trained for run in runs if not run.code})
    if len(commits) > 1:
        return [f"These records name only a commit, so their code may differ: {', '.join(commits)}."]
    return []


def _shared_code(runs: Runs) -> str:
    return runs[0].code.shared[:8] if runs[0].code else "not recorded"


def left_out_notes(rows: list[Row]) -> list[str]:
    listed = "; ".join(f"{row.title}, {reason}" for row in rows for reason in row.left_out)
    return [f"Left out as not comparable: {listed}. They are in comparison.md."] if listed else []
