"""Each experiment's claims on cost, held against the cost records."""

from collections.abc import Iterator

from benchmarks.experiments.schema import CostClaim, Experiment
from benchmarks.experiments.variants import Variant
from benchmarks.profiling.cost_records import CostRecord
from benchmarks.rendering.tables import Table
from benchmarks.reporting.claims import CONTRADICTED, NOISY, SUPPORTED


def cost_claim_tables(experiments: list[Experiment], costs: list[CostRecord]) -> list[Table]:
    """Return a table for each experiment whose claims on cost have records to be judged by."""
    tables = []
    for experiment in experiments:
        judged = sorted(_judged(experiment, costs), key=lambda entry: (_conditions(entry[2]), len(entry[2].changes)))
        if not judged:
            continue
        rows = [
            [claim.text, reading, _conditions(record), *_verdict(claim, record, rival)]
            for claim, reading, record, rival in judged
        ]
        *_, record, rival = judged[0]
        limits = ", or ".join(f"{claim.at_most:g} of the {claim.measure}" for claim in experiment.cost_claims)
        notes = [
            f"Supported: {record.title} takes at most {limits} that {rival.title} takes.",
            "Each is for a training step once pseudo-labels have started, from cost.md.",
            "Too noisy to tell: the ranges of the timings allow either verdict.",
        ]
        headers = ["claim", "reading", "conditions", "verdict", f"{record.title} / {rival.title}"]
        tables.append(Table("Claims on cost", headers, rows, notes))
    return tables


def _conditions(record: CostRecord) -> str:
    config = record.config
    return f"{record.recipe} recipe, batch {config['batch_size']}, {config['precision']}, {record.hardware}"


def _judged(experiment: Experiment, costs: list[CostRecord]) -> Iterator[tuple[CostClaim, str, CostRecord, CostRecord]]:
    """Yield each claim and reading with a record of it, and the rival's record under the same conditions."""
    variants = {variant.name: variant for variant in experiment.variants}
    varied = {name for variant in experiment.variants for name in variant.settings}

    def records_of(variant: Variant) -> dict[str, CostRecord]:
        """Return its records, by their conditions and further flags."""
        return {
            repr(
                (_conditions(record), sorted(item for item in record.changes.items() if item[0] not in varied))
            ): record
            for record in costs
            if record.method == variant.method
            and all(record.config.get(name) == value for name, value in variant.settings.items())
            and record.changes.keys() & varied <= variant.settings.keys()
        }

    for claim in experiment.cost_claims:
        rivals = records_of(variants[claim.against])
        for reading, row in claim.readings.items():
            for conditions, record in records_of(variants[row]).items():
                if conditions in rivals:
                    yield claim, reading, record, rivals[conditions]


def _verdict(claim: CostClaim, record: CostRecord, rival: CostRecord) -> tuple[str, str]:
    if claim.measure == "FLOPs":
        lowest = ratio = highest = record.step_gflop / rival.step_gflop
    else:
        ours, theirs = (each.samples.get("step") or [each.step_seconds] for each in (record, rival))
        lowest, ratio, highest = (
            min(ours) / max(theirs),
            record.step_seconds / rival.step_seconds,
            max(ours) / min(theirs),
        )
    verdict = SUPPORTED if highest <= claim.at_most else CONTRADICTED if lowest > claim.at_most else NOISY
    return verdict, f"{ratio:.2f}"
