"""Each experiment's claims on accuracy, held against the records."""

import json
import statistics

from benchmarks.experiments.published import published_row
from benchmarks.experiments.schema import Claim, Experiment, PublishedClaim
from benchmarks.rendering.tables import Table
from benchmarks.reporting.frames import grouped
from benchmarks.reporting.grouping import Runs, was_trained
from benchmarks.reporting.intervals import Difference, difference
from benchmarks.reporting.published import benchmark_of
from benchmarks.reporting.results import EXTRA_INPUT, REFERENCE, Result
from common.settings import as_flags

SUPPORTED, CONTRADICTED, NOISY, UNTESTABLE = "supported", "contradicted", "too noisy to tell", "not testable"
HEADERS = ["claim", "source", "verdict", "Δ mAP, by target"]
NOTES = [
    "Supported: over two seeds or more, the 95% paired interval bears the claim out in each direction that was run.",
    "Contradicted: in at least one direction, the whole interval lies on the other side.",
    "Too noisy to tell: neither holds, so it takes more seeds or identities. No verdict says anything of other data.",
    "With several rivals, the evidence is the gap to the strongest. Broken runs count towards no claim.",
]
PUBLISHED_NOTE = "Against a published figure, the interval is the range of the seeds."

Study = tuple[Experiment, list[Result]]


def claim_tables(studies: list[Study]) -> list[Table]:
    """Return a table of all the experiments' claims for each pair of datasets and each recipe that bears on any."""
    studies = [study for study in studies if study[0].claims or study[0].published_claims]
    subjects = sorted({_subject(result) for _, results in studies for result in results})
    tables = []
    for subject in subjects:
        rows, published_rows = [], []
        for experiment, every_result in studies:
            results = [result for result in every_result if _subject(result) == subject]
            rows += [[claim.text, claim.source, *_judge(claim, results)] for claim in experiment.claims]
            for published in experiment.published_claims:
                published_rows.append([published.text, published.source, *_judge_published(published, results)])
        notes = [*NOTES, PUBLISHED_NOTE] if published_rows else NOTES
        tables.append(Table(f"Claims on accuracy: {subject}", HEADERS, rows + published_rows, notes))
    return tables


def _subject(result: Result) -> str:
    """Return the datasets and the recipe, in words that are the same for both directions."""
    scenario = result.scenario
    datasets = " and ".join(sorted(filter(None, (scenario.source, scenario.target)))) + scenario.data_remark
    return f"{datasets}, {scenario.recipe} recipe" if scenario.recipe else datasets


def _sound_runs(result: Result, name: str) -> Runs:
    row = result.row(name)
    return [run for run in row.runs if not run.flaws] if row else []


def _judge(claim: Claim, results: list[Result]) -> tuple[str, str]:
    """Return the verdict and its evidence.

    The directions that are judged together share their flags and their scoring. Of several such sets of results, the
    one that departs least from the defaults decides.
    """
    alike = grouped(results, lambda result: (json.dumps(result.flags, sort_keys=True), result.scenario.unusual_scoring))
    for directions in sorted(alike, key=lambda same: (len(same[0].flags), len(same[0].scenario.unusual_scoring))):
        gaps = {result.scenario.target: gap for result in directions if (gap := _gap_to_strongest(claim, result))}
        if gaps:
            conditions = " ".join([*directions[0].scenario.unusual_scoring, *as_flags(directions[0].flags)])
            caveats = ([f"with {conditions}"] if conditions else []) + _caveats(claim, directions)
            evidence = f"{_listed(gaps)} ({'; '.join(caveats)})" if caveats else _listed(gaps)
            return _verdict(list(gaps.values()), claim.margin), evidence
    return UNTESTABLE, "; ".join(_caveats(claim, results)) or "not run"


def _gap_to_strongest(claim: Claim, result: Result) -> Difference | None:
    """Return the gap that speaks least for the claim, or None if any of its rows has nothing to compare."""
    gaps = []
    for rival in claim.worse:
        if (gap := difference(_sound_runs(result, claim.better), _sound_runs(result, rival))) is None:
            return None
        gaps.append(gap)
    contradicting = [gap for gap in gaps if gap.high < claim.margin]
    return min(contradicting or gaps, key=lambda gap: gap.low)


def _judge_published(claim: PublishedClaim, results: list[Result]) -> tuple[str, str]:
    gaps: dict[str, Difference] = {}
    for result in results:
        row, runs, benchmark = result.row(claim.row), _sound_runs(result, claim.row), benchmark_of(result.example)
        if row and row.variant.published and runs and benchmark and not result.flags:
            published = float(published_row(*row.variant.published)[f"{benchmark}_mAP"])
            by_seed = [run.metrics.mAP - published for run in runs]
            gaps[result.scenario.target] = Difference(statistics.fmean(by_seed), min(by_seed), max(by_seed), len(runs))
    if not gaps:
        return UNTESTABLE, "needs CUHK-SYSU and PRW"
    return _verdict(list(gaps.values()), -claim.within), _listed(gaps)


def _listed(gaps: dict[str, Difference]) -> str:
    return "; ".join(f"{target} {gaps[target]}" for target in sorted(gaps))


def _verdict(gaps: list[Difference], margin: float) -> str:
    """Return the verdict on the claim that each direction's gap exceeds the margin."""
    if any(gap.seeds == 1 for gap in gaps):
        return f"{UNTESTABLE}: one seed"
    contradicting = [gap for gap in gaps if gap.high < margin]
    if contradicting:
        verdict = CONTRADICTED if len(contradicting) == len(gaps) else f"{CONTRADICTED} in one direction"
    else:
        verdict = SUPPORTED if all(gap.low > margin for gap in gaps) else NOISY
    return f"{verdict} (one direction was run)" if len(gaps) == 1 else verdict


def _caveats(claim: Claim, results: list[Result]) -> list[str]:
    """Return what the reader must know about the claim's rows. The experiment's table gives the details."""
    caveats = []
    for result in results:
        rows = [row for name in (claim.better, *claim.worse) if (row := result.row(name))]
        runs = [run for row in rows for run in row.runs]
        for row in rows:
            caveats += [f"{REFERENCE} {row.title}: {run.reference}" for run in row.runs if run.reference]
            caveats += [f"{EXTRA_INPUT} {row.title}: {run.extra_input}" for run in row.runs if run.extra_input]
        if any(row.is_broken for row in rows):
            caveats.append("broken runs left out")
        if any(row.left_out for row in rows):
            caveats.append("runs left out as not comparable")
        if len({run.code.shared if run.code else None for run in runs if was_trained(run)}) > 1:
            caveats.append("different shared code")
    return list(dict.fromkeys(caveats))
