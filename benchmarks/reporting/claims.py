"""Each experiment's claims on accuracy, held against the records."""

import json
import statistics

from benchmarks.experiments.published import published_row
from benchmarks.experiments.schema import Claim, Experiment, PublishedClaim
from benchmarks.rendering.tables import Table
from benchmarks.reporting.frames import grouped
from benchmarks.reporting.grouping import Runs
from benchmarks.reporting.intervals import Difference, difference
from benchmarks.reporting.notes import code_notes
from benchmarks.reporting.published import benchmark_of
from benchmarks.reporting.results import Result
from common.settings import as_flags

SUPPORTED, CONTRADICTED, NOISY, UNTESTABLE = "supported", "contradicted", "too noisy to tell", "not testable"
NOTES = [
    "Supported: over two seeds or more, the 95% paired interval bears the claim out in each direction that was run.",
    "Contradicted: in at least one direction, the whole interval lies on the other side.",
    "Too noisy to tell: neither holds, so it takes more seeds or identities. No verdict says anything of other data.",
    "With several rivals, the evidence is the gap to the strongest. Broken runs count towards no claim.",
]

Study = tuple[Experiment, list[Result]]


def claim_tables(studies: list[Study], title: str = "Claims on accuracy") -> list[Table]:
    """Return a table of all the experiments' claims for each pair of datasets and each recipe that bears on any."""
    studies = [
        (experiment, results) for experiment, results in studies if experiment.claims or experiment.published_claims
    ]
    tables = []
    for of_one_pair in sorted(
        grouped((result for _, results in studies for result in results), _pair), key=lambda results: _pair(results[0])
    ):
        (datasets, recipe), kind = _pair(of_one_pair[0]), of_one_pair[0].setting.kind
        gaps, levels = [], []
        for experiment, every_result in studies:
            results = _plainest([result for result in every_result if _pair(result) == (datasets, recipe)])
            gaps += [[claim.text, claim.source, *_judge(claim, results)] for claim in experiment.claims]
            levels += [
                [claim.text, claim.source, *_judge_level(claim, results)] for claim in experiment.published_claims
            ]
        headers = ["claim", "source", "verdict", "Δ mAP, by target"]
        tables.append(Table(f"{title}: {' and '.join(datasets)}{kind}, {recipe} recipe", headers, gaps + levels, NOTES))
    return tables


def _pair(result: Result) -> tuple[tuple[str, ...], str]:
    setting = result.setting
    return tuple(sorted(filter(None, (setting.source, setting.target)))), setting.recipe


def _plainest(results: list[Result]) -> list[list[Result]]:
    """Return the results by their flags and scoring, which a claim's directions must share. The fewest come first."""
    alike = grouped(results, lambda result: (json.dumps(result.flags, sort_keys=True), tuple(result.setting.unusual)))
    return sorted(alike, key=lambda group: (len(group[0].flags), len(group[0].setting.unusual)))


def _sound_runs(result: Result, name: str) -> Runs:
    row = result.row(name)
    return [run for run in row.runs if not run.flaws] if row else []


def _judge(claim: Claim, alike: list[list[Result]]) -> tuple[str, str]:
    """Return the verdict and its evidence, from the plainest results that have the claim's rows."""
    for results in alike:
        gaps: dict[str, Difference] = {}
        for result in results:
            to_rivals = [
                difference(_sound_runs(result, claim.better), _sound_runs(result, name)) for name in claim.worse
            ]
            if all(to_rivals):
                strongest = min(filter(None, to_rivals), key=lambda gap: (gap.high >= claim.margin, gap.low))
                gaps[result.setting.target] = strongest
        if gaps:
            evidence = "; ".join(f"{target} {gap}" for target, gap in sorted(gaps.items()))
            conditions = " ".join([*results[0].setting.unusual, *as_flags(results[0].flags)])
            if caveats := [*([f"with {conditions}"] if conditions else []), *_caveats(claim, results)]:
                evidence += f" ({'; '.join(caveats)})"
            return _verdict(list(gaps.values()), claim.margin), evidence
    return UNTESTABLE, "; ".join(_caveats(claim, [result for results in alike for result in results])) or "not run"


def _verdict(gaps: list[Difference], margin: float) -> str:
    if min(gap.seeds for gap in gaps) == 1:
        return f"{UNTESTABLE}: one seed"
    against = sum(gap.high < margin for gap in gaps)
    verdict = CONTRADICTED if against else SUPPORTED if all(gap.low > margin for gap in gaps) else NOISY
    if len(gaps) == 1:
        return f"{verdict} (one direction was run)"
    return f"{verdict} in one direction" if 0 < against < len(gaps) else verdict


def _caveats(claim: Claim, results: list[Result]) -> list[str]:
    """Return what the claim's rows lost or mixed. The experiment's table gives the details."""
    caveats = []
    for result in results:
        rows = [row for name in (claim.better, *claim.worse) if (row := result.row(name))]
        if any(run.flaws for row in rows for run in row.runs):
            caveats.append("broken runs left out")
        if any(run.reference for row in rows for run in row.runs):
            caveats.append("outside the papers' setting")
        if any(row.left_out for row in rows):
            caveats.append("runs left out as not comparable")
        measured = [(row.title, row.runs) for row in rows if row.runs]
        if code_notes(measured) and any(runs[0].code for _, runs in measured):
            caveats.append("different shared code")
    return list(dict.fromkeys(caveats))


def _judge_level(claim: PublishedClaim, alike: list[list[Result]]) -> tuple[str, str]:
    gaps: dict[str, float] = {}
    for result in (result for results in alike for result in results if not result.flags):
        row, runs = result.row(claim.row), _sound_runs(result, claim.row)
        if row and row.variant.published and runs and (benchmark := benchmark_of(result.example)):
            published = float(published_row(*row.variant.published)[f"{benchmark}_mAP"])
            gaps.setdefault(result.setting.target, statistics.fmean(run.metrics.mAP for run in runs) - published)
    verdict = UNTESTABLE if len(gaps) < 2 else SUPPORTED if min(gaps.values()) >= -claim.within else CONTRADICTED
    return verdict, "; ".join(
        f"{target} {gap:+.1f}" for target, gap in sorted(gaps.items())
    ) or "needs CUHK-SYSU and PRW"
