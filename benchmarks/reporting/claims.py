"""The papers' claims, each held against the records."""

from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks.experiments.catalogue import EXPERIMENTS
from benchmarks.profiling.cost_records import CostRecord
from benchmarks.rendering.tables import Table
from benchmarks.reporting.comparison import grouped
from benchmarks.reporting.intervals import Difference, difference
from benchmarks.reporting.matching import Result
from benchmarks.reporting.published import benchmark_of, published_row

SUPPORTED, UNSUPPORTED, UNTESTABLE = "supported", "not supported", "not testable"
NEARLY_HALF, A_QUARTER_LESS = 0.6, 0.75  # the largest ratios that bear out FOUS's two claims on cost
REPRODUCED = 1.0  # mAP under a published figure that still counts as reaching it


@dataclass(frozen=True)
class Claim:
    """In `experiment`, one row has a higher mAP than some others. Rows are given by their place."""

    text: str
    source: str
    experiment: str
    better: int
    worse: tuple[int, ...]
    margin: float = 0  # that the gap must exceed


CLAIMS = [
    Claim("DAPS beats source only", "DAPS", "equal", 2, (0,)),
    Claim("DDAM-PS beats DAPS", "DDAM-PS Table 2", "ddam-table2", 1, (0,)),
    Claim("The two bridges help", "DDAM-PS Table 3", "ddam-table3", 3, (0,)),
    Claim("Disparity alone helps", "DDAM-PS Table 3", "ddam-table3", 4, (0,)),
    Claim("The decoupled NAE helps", "DDAM-PS Table 3", "ddam-table3", 6, (0,)),
    Claim("On 75% of the target it is at most 1 behind DAPS", "DDAM-PS Table 4", "ddam-table4", 2, (0,), -1),
    Claim("FOUS beats DAPS", "FOUS Table 2", "fous-table2", 1, (0,)),
    Claim("FOUS beats its baseline", "FOUS Table 3", "fous-table3", 0, (4,)),
    Claim("Label-flexible training helps", "FOUS Table 3", "fous-table3", 0, (1,)),
    Claim("Attention helps", "FOUS Table 3", "fous-table3", 0, (2,)),
    Claim("Alignment helps", "FOUS Table 3", "fous-table3", 0, (3,)),
    Claim("Its attention beats CBAM, ECA, SGE and GCT", "FOUS Table 5", "fous-table5", 0, (1, 2, 3, 4)),
    Claim("DSCA beats DAPS", "DSCA", "equal", 5, (2,)),
]


def claim_tables(found: dict[str, list[Result]], costs: list[CostRecord]) -> list[Table]:
    tables = []
    examples = [result.example for results in found.values() for result in results]
    for records in grouped(examples, lambda record: (frozenset((record.source, record.target)), record.recipe)):
        pair, recipe = sorted((records[0].source, records[0].target)), records[0].recipe
        own = {
            name: [
                r
                for r in results
                if r.example.recipe == recipe and sorted((r.example.source, r.example.target)) == pair
            ]
            for name, results in found.items()
            if name in EXPERIMENTS and not EXPERIMENTS[name].variants[0].validation
        }
        if not any(own.values()):
            continue
        own["equal"] = own["equal"] or own["papers"]
        rows = [[claim.text, claim.source, *_verdict(claim, own[claim.experiment])] for claim in CLAIMS]
        kind = " (synthetic)" if records[0].data.synthetic else ""
        notes = [
            "Supported: in both directions, over two seeds or more, the 95% paired interval bears it out.",
            "Not supported: it does not. That may be for want of seeds or identities, and says nothing of other data.",
            "With several rivals, the evidence is the gap to the strongest.",
        ]
        title = f"Claims on accuracy: {' and '.join(pair)}{kind}, {recipe} recipe"
        tables.append(
            Table(title, ["claim", "source", "verdict", "Δ mAP, by target"], rows + list(_levels(own)), notes)
        )
    if rows := list(_cost_rows(costs)):
        notes = [f"Supported: FOUS takes at most {NEARLY_HALF} of DAPS's FLOPs, or {A_QUARTER_LESS} of its time."]
        notes.append("Both are for a training step once pseudo-labels have started, from cost.md.")
        tables.append(
            Table("Claims on cost", ["claim", "reading", "conditions", "verdict", "FOUS / DAPS"], rows, notes)
        )
    return tables


def _verdict(claim: Claim, results: list[Result]) -> tuple[str, str]:
    gaps: dict[str, Difference] = {}
    for result in results:  # those without further flags come first
        own = [difference(result.rows[claim.better].runs, result.rows[worse].runs) for worse in claim.worse]
        if all(own):
            gaps.setdefault(result.example.target, min(filter(None, own), key=lambda gap: gap.low))
    if not gaps:
        return UNTESTABLE, "not run"
    evidence = "; ".join(f"{target} {gap}" for target, gap in sorted(gaps.items()))
    if len(gaps) == 1:
        return f"{UNTESTABLE}: one direction", evidence
    if min(gap.seeds for gap in gaps.values()) == 1:
        return f"{UNTESTABLE}: one seed", evidence
    return SUPPORTED if all(gap.low > claim.margin for gap in gaps.values()) else UNSUPPORTED, evidence


def _levels(found: dict[str, list[Result]]) -> Iterator[list[str]]:
    for name in ("ddam-table2", "fous-table2"):
        cited = EXPERIMENTS[name].variants[1].published
        assert cited is not None
        gaps: dict[str, float] = {}
        for result in found[name]:
            if (benchmark := benchmark_of(result.example)) and (runs := result.rows[1].runs):
                ours = sum(record.metrics.mAP for record in runs) / len(runs)
                gaps.setdefault(result.example.target, ours - float(published_row(*cited)[f"{benchmark}_mAP"]))
        verdict = UNTESTABLE if len(gaps) < 2 else SUPPORTED if min(gaps.values()) >= -REPRODUCED else UNSUPPORTED
        evidence = "; ".join(f"{target} {gap:+.1f}" for target, gap in sorted(gaps.items()))
        text = f"{cited[1]} comes within {REPRODUCED:.0f} of its published mAP"
        yield [text, f"{cited[1]} Table 2", verdict, evidence or "needs CUHK-SYSU and PRW"]


def _cost_rows(costs: list[CostRecord]) -> Iterator[list[str]]:
    def conditions(record: CostRecord) -> str:
        config = record.config
        return f"{record.recipe} recipe, batch {config['batch_size']}, {config['precision']}, {record.hardware}"

    def others(record: CostRecord) -> dict:
        return {name: value for name, value in record.changes.items() if name != "keep_source"}

    readings = sorted((r for r in costs if r.method == "fous"), key=lambda r: (conditions(r), len(r.changes)))
    for fous in readings:
        same = (
            r for r in costs if r.method == "daps" and (conditions(r), r.changes) == (conditions(fous), others(fous))
        )
        if (daps := next(same, None)) is None:
            continue
        reading = "source kept" if fous.config["keep_source"] else "source dropped"
        for text, ratio, limit in (
            ("Nearly half the computation", fous.step_gflop / daps.step_gflop, NEARLY_HALF),
            ("25% less time", fous.step_seconds / daps.step_seconds, A_QUARTER_LESS),
        ):
            yield [text, reading, conditions(fous), SUPPORTED if ratio <= limit else UNSUPPORTED, f"{ratio:.2f}"]
