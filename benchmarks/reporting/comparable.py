"""Choosing, among all the runs that fit an experiment's rows, the newest that can be compared with each other."""

import json
from collections.abc import Callable, Hashable
from typing import NamedTuple

from benchmarks.experiments.variants import Variant
from benchmarks.reporting.frames import grouped
from benchmarks.reporting.grouping import Runs, recency, same_test, scored_data, was_trained
from benchmarks.reporting.results import Row
from benchmarks.runs.records import ScoredRecord
from common.runtime.errors import some

OTHER_TEST, OTHER_PRECISION = "other test data", "another precision"
# All trained rows of a table agree in these. Each stands under the words for a run that departs from it.
CONDITIONS: dict[str, Callable[[ScoredRecord], Hashable]] = {
    "other source data": lambda record: record.data.source,
    "other target images": lambda record: record.target_pool,
    OTHER_TEST: scored_data,
    OTHER_PRECISION: lambda record: record.evaluation.precision,
}


class Candidate(NamedTuple):
    """Runs that could fill a row."""

    row: int
    runs: Runs

    @property
    def run(self) -> ScoredRecord:
        return self.runs[0]


def comparable_rows(variants: list[Variant], fitting: list[list[Runs]]) -> list[Row]:
    """Return a row for each variant, given for each the groups of runs that fit it.

    The trained rows share their data and, unless the experiment varies it, their precision. The rows of one method also
    share its code, their number of devices and every setting that is not varied. A guest only has to share the test
    split. Each row says what was left out, and why.
    """
    candidates = [Candidate(row, runs) for row, groups in enumerate(fitting) for runs in groups]
    if not candidates:
        return [Row(variant, []) for variant in variants]
    varied = {name for variant in variants for name in variant.settings}
    has_source = any(candidate.run.source for candidate in candidates)

    def is_guest(run: ScoredRecord) -> bool:
        return not was_trained(run) or (has_source and run.source is None)

    kept = _comparable([candidate for candidate in candidates if not is_guest(candidate.run)], varied)
    example = max(kept or candidates, key=lambda candidate: recency(candidate.runs)).run
    kept += [candidate for candidate in candidates if is_guest(candidate.run) and same_test(candidate.run, example)]
    # Where several candidates remain for a row, the last in this order fills it.
    shown = dict(sorted(kept, key=lambda candidate: (recency(candidate.runs), len(candidate.runs))))

    rows = []
    for row, variant in enumerate(variants):
        runs = shown.get(row, [])
        of_this_method = [other for other in shown.values() if other[0].method == variant.method]
        nearest = runs or (of_this_method[0] if of_this_method else [example])
        left_out = [why_left_out(other, nearest, varied) for other in fitting[row] if other is not runs]
        rows.append(Row(variant, runs, left_out, is_guest=bool(runs) and is_guest(runs[0])))
    return rows


def _comparable(candidates: list[Candidate], varied: set[str]) -> list[Candidate]:
    """Return the newest candidates that share their conditions, with one version of each method."""
    shared = [condition for words, condition in CONDITIONS.items() if words != OTHER_PRECISION]
    if "precision" not in varied:
        shared.append(CONDITIONS[OTHER_PRECISION])

    def version(run: ScoredRecord) -> Hashable:
        fixed = {name: value for name, value in run.settings.items() if name not in varied}
        return json.dumps(fixed, sort_keys=True), run.world_size, run.code.method if run.code else None

    alike = _newest_set(candidates, lambda run: tuple(condition(run) for condition in shared))
    by_method = grouped(alike, lambda candidate: candidate.run.method)
    return [candidate for of_one_method in by_method for candidate in _newest_set(of_one_method, version)]


def _newest_set(candidates: list[Candidate], key: Callable[[ScoredRecord], Hashable]) -> list[Candidate]:
    """Return the newest candidates of equal `key`. A set that fills two rows goes before one that compares nothing."""

    def rank(members: list[Candidate]) -> tuple:
        rows_filled = len({member.row for member in members})
        return rows_filled > 1, max(recency(member.runs) for member in members), rows_filled

    return max(grouped(candidates, lambda candidate: key(candidate.run)), key=rank, default=[])


def why_left_out(runs: Runs, shown: Runs, varied: set[str]) -> str:
    """Return a phrase such as "2 older runs with other target images", given the runs that are shown instead."""
    run, other = runs[0], shown[0]
    if run.source == other.source and was_trained(run) == was_trained(other):
        causes = [words for words, condition in CONDITIONS.items() if condition(run) != condition(other)]
    else:
        causes = [] if same_test(run, other) else [OTHER_TEST]
    if run.method == other.method:
        settings, other_settings = run.settings, other.settings
        names = (settings.keys() | other_settings.keys()) - varied - {"precision"}
        if differing := sorted(name for name in names if settings.get(name) != other_settings.get(name)):
            causes.append(f"other settings ({some(differing)})")
        if run.world_size != other.world_size:
            causes.append("another number of devices")
        if run.code != other.code:
            causes.append("other code" if run.code else "no record of the code")
    age = "newer" if recency(runs) > recency(shown) else "older"
    return f"{count_runs(runs, age)} with {' and '.join(causes) or 'another result for the same seed'}"


def count_runs(runs: Runs, adjective: str) -> str:
    return f"{len(runs)} {adjective} {'run' if len(runs) == 1 else 'runs'}"
