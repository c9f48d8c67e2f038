"""Choosing the rows of the overview figures, so that no method that was run is missing from them."""

from benchmarks.experiments.variants import Variant
from benchmarks.reporting.comparable import comparable_rows
from benchmarks.reporting.frames import grouped
from benchmarks.reporting.grouping import Runs, Scenario, by_scenario, recency
from benchmarks.reporting.matching import with_references
from benchmarks.reporting.results import Result


def with_every_method(results: list[Result], groups: list[Runs]) -> list[Result]:
    """Return `results`, and further ones for the methods that they lack in any scenario.

    A method can be lacking because its flags, its data or its precision were unlike the others'.
    """
    results, scenarios = list(results), by_scenario(groups)
    for scenario in sorted(scenarios, key=lambda scenario: scenario.source is None):
        # Each pass adds the lacking methods that can be compared with each other, and so at least one.
        while lacking := [runs for runs in scenarios[scenario] if not _is_shown(runs, scenario, results)]:
            results.append(with_references(_result_of(scenario, lacking), groups))
    return results


def _is_shown(runs: Runs, scenario: Scenario, results: list[Result]) -> bool:
    """A method without a source may be shown already as a guest in another scenario."""
    return any(
        row.runs is runs or (result.scenario == scenario and row.variant.method == runs[0].method)
        for result in results
        for row in result.rows
        if row.runs
    )


def _result_of(scenario: Scenario, groups: list[Runs]) -> Result:
    """Return a result with the newest of each method's runs that have the fewest flags."""
    by_method = grouped(groups, lambda runs: runs[0].method)
    plainest = [max(choices, key=lambda runs: (-len(runs[0].changes), recency(runs))) for choices in by_method]
    flag_sets = [runs[0].changes for runs in plainest]
    common = {name: value for name, value in flag_sets[0].items() if all(each.get(name) == value for each in flag_sets)}
    variants = [
        Variant(runs[0].method, {name: value for name, value in runs[0].changes.items() if name not in common})
        for runs in plainest
    ]
    rows = comparable_rows(variants, [[runs] for runs in plainest])
    return Result(scenario, common, [row for row in rows if row.runs])
