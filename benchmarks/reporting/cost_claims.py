"""Each experiment's claims on cost, held against the cost records."""

from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.experiments.schema import CostClaim, Experiment
from benchmarks.experiments.variants import Variant
from benchmarks.profiling.cost_records import CostRecord
from benchmarks.rendering.tables import Table
from benchmarks.reporting.claims import CONTRADICTED, NOISY, SUPPORTED


class Evidence(NamedTuple):
    """A record for one reading of a claim, and the rival's record under the same conditions."""

    claim: CostClaim
    reading: str
    record: CostRecord
    rival: CostRecord


def cost_claim_tables(experiments: list[Experiment], costs: list[CostRecord]) -> list[Table]:
    """Return a table for each experiment whose claims on cost have records to be judged by."""
    tables = []
    for experiment in experiments:
        if evidence := list(_find_evidence(experiment, costs)):
            evidence.sort(key=lambda each: (_conditions(each.record), len(each.record.changes)))
            tables.append(_table(experiment, evidence))
    return tables


def _table(experiment: Experiment, evidence: list[Evidence]) -> Table:
    rows = [[each.claim.text, each.reading, _conditions(each.record), *_verdict(each)] for each in evidence]
    method, rival = evidence[0].record.title, evidence[0].rival.title
    limits = ", or ".join(f"{claim.at_most:g} of the {claim.measure}" for claim in experiment.cost_claims)
    notes = [
        f"Supported: {method} takes at most {limits} that {rival} takes.",
        "Each is for a training step once pseudo-labels have started, from cost.md.",
        "Too noisy to tell: the ranges of the timings allow either verdict.",
    ]
    return Table("Claims on cost", ["claim", "reading", "conditions", "verdict", f"{method} / {rival}"], rows, notes)


def _conditions(record: CostRecord) -> str:
    config = record.config
    return f"{record.recipe} recipe, batch {config['batch_size']}, {config['precision']}, {record.hardware}"


def _find_evidence(experiment: Experiment, costs: list[CostRecord]) -> Iterator[Evidence]:
    variants = {variant.name: variant for variant in experiment.variants}
    varied = {name for variant in experiment.variants for name in variant.settings}

    def records_of(variant: Variant) -> dict[tuple[str, str], CostRecord]:
        """Return the variant's records, each under its conditions and its further flags."""
        records = {}
        for record in costs:
            has_settings = all(record.config.get(name) == value for name, value in variant.settings.items())
            has_no_others = record.changes.keys() & varied <= variant.settings.keys()
            if record.method == variant.method and has_settings and has_no_others:
                flags = sorted((name, value) for name, value in record.changes.items() if name not in varied)
                records[_conditions(record), repr(flags)] = record
        return records

    for claim in experiment.cost_claims:
        rivals = records_of(variants[claim.against])
        for reading, row in claim.readings.items():
            for conditions, record in records_of(variants[row]).items():
                if conditions in rivals:
                    yield Evidence(claim, reading, record, rivals[conditions])


def _verdict(evidence: Evidence) -> tuple[str, str]:
    """Return the verdict, and the ratio of the two costs. FLOPs are exact, and times have a range."""
    claim, _, record, rival = evidence
    if claim.measure == "FLOPs":
        lowest = ratio = highest = record.step_gflop / rival.step_gflop
    else:
        ours, theirs = (each.samples.get("step") or [each.step_seconds] for each in (record, rival))
        ratio = record.step_seconds / rival.step_seconds
        lowest, highest = min(ours) / max(theirs), max(ours) / min(theirs)
    if highest <= claim.at_most:
        return SUPPORTED, f"{ratio:.2f}"
    return CONTRADICTED if lowest > claim.at_most else NOISY, f"{ratio:.2f}"
