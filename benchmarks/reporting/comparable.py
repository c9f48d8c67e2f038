"""Choosing, among all the runs that fit an experiment's rows, the newest that can be compared with each other."""

import json
from collections.abc import Callable, Hashable

from benchmarks.experiments.variants import Variant
from benchmarks.reporting.frames import grouped
from benchmarks.reporting.grouping import Runs, recency, same_test, stands_apart
from benchmarks.reporting.results import Row
from benchmarks.runs.records import ScoredRecord
from common.runtime.errors import some

Candidate = tuple[int, Runs]  # a row's place, and runs that could fill it

# All trained rows of a table agree in these. Each stands under the words that say how a run departs from it.
CONDITIONS: dict[str, Callable[[ScoredRecord], Hashable]] = {
    "other source data": lambda record: record.data.source,
    "other target images": lambda record: record.target_pool,
    "other test data": lambda record: record.data.test,
    "another precision": lambda record: record.evaluation.precision,
}


def comparable_rows(variants: list[Variant], candidates: list[list[Runs]]) -> list[Row]:
    """Return a row for each variant, given the groups of runs that fit it.

    All rows share their data and, unless the experiment varies it, their precision. The rows of one method also share
    its code, their number of devices and every setting that is not varied. Each row says what was left out, and why.
    """
    varied = {name for variant in variants for name in variant.settings}

    def conditions(record: ScoredRecord) -> Hashable:
        shared = CONDITIONS.keys() - ({"another precision"} if "precision" in varied else set())
        return tuple(CONDITIONS[words](record) for words in sorted(shared))

    def version(record: ScoredRecord) -> Hashable:
        rest = {name: value for name, value in record.settings.items() if name not in varied}
        return json.dumps(rest, sort_keys=True), record.world_size, record.code and record.code.method

    everything = [(place, runs) for place, fitting in enumerate(candidates) for runs in fitting]
    trained = _newest_set([(place, runs) for place, runs in everything if not stands_apart(runs[0])], conditions)
    kept = [
        candidate
        for of_one_method in grouped(trained, lambda candidate: candidate[1][0].method)
        for candidate in _newest_set(of_one_method, version)
    ]
    if not everything:
        return [Row(variant, []) for variant in variants]
    example = max((runs for _, runs in kept or everything), key=recency)[0]
    kept += [(place, runs) for place, runs in everything if stands_apart(runs[0]) and same_test(runs[0], example)]
    newest = dict(sorted(kept, key=lambda candidate: (recency(candidate[1]), len(candidate[1]))))

    rows = []
    for place, variant in enumerate(variants):
        shown = newest.get(place, [])
        siblings = [runs for runs in (shown, *newest.values()) if runs and runs[0].method == variant.method]
        others = [runs for runs in candidates[place] if runs is not shown]
        reasons = [why_left_out(runs, siblings[0] if siblings else [example], varied) for runs in others]
        rows.append(Row(variant, shown, reasons))
    return rows


def _newest_set(candidates: list[Candidate], key: Callable[[ScoredRecord], Hashable]) -> list[Candidate]:
    """Return the newest candidates of equal `key`. A set that fills two rows goes before one that compares nothing."""

    def rank(members: list[Candidate]) -> tuple:
        rows = len({place for place, _ in members})
        return rows > 1, max(recency(runs) for _, runs in members), rows

    return max(grouped(candidates, lambda candidate: key(candidate[1][0])), key=rank, default=[])


def why_left_out(runs: Runs, shown: Runs, varied: set[str]) -> str:
    """Return a phrase such as "2 older runs with other target images", given runs that are shown in their place."""
    run, other = runs[0], shown[0]
    causes = [words for words, condition in CONDITIONS.items() if condition(run) != condition(other)]
    if stands_apart(run) or stands_apart(other):
        causes = ["other test data"] * (not same_test(run, other))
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
    count = f"{len(runs)} {age} run{'s' * (len(runs) > 1)}"
    return f"{count} with {' and '.join(causes) or 'another result for the same seed'}"
