"""Paired bootstrap intervals for a difference in mAP."""

from dataclasses import dataclass

import numpy as np

from benchmarks.runs.records import ScoredRecord

DRAWS = 2000


@dataclass(frozen=True)
class Difference:
    mean: float
    low: float  # of the 95% interval
    high: float
    seeds: int

    def __str__(self) -> str:
        mean, low, high = (f"{round(value, 1) + 0:+.1f}" for value in (self.mean, self.low, self.high))
        return f"{mean} [{low}, {high}]"

    @property
    def ahead(self) -> bool:
        """By more than the noise. One seed cannot show that, since it leaves out the noise of training."""
        return self.seeds > 1 and self.low > 0


def difference(runs: list[ScoredRecord], others: list[ScoredRecord]) -> Difference | None:
    """`runs` less `others`, on the seeds that both have. Seeds and identities are drawn with replacement."""
    theirs = {record.seed: record.evaluation for record in others if record.evaluation.identity_ap}
    pairs = [(r.evaluation, theirs[r.seed]) for r in runs if r.seed in theirs and r.evaluation.identity_ap]
    if not pairs:
        return None
    gaps = np.array([np.subtract(own.identity_ap, other.identity_ap) for own, other in pairs])
    queries = np.array(pairs[0][0].identity_queries)
    rng = np.random.RandomState(0)  # whose stream numpy keeps from release to release
    seeds, identities = (rng.multinomial(count, np.full(count, 1 / count), DRAWS) for count in gaps.shape)
    weights = identities * queries
    drawn = (seeds @ gaps * weights).sum(1) / (len(gaps) * weights.sum(1))
    low, high = np.percentile(drawn, [2.5, 97.5]).tolist()
    return Difference(float(np.average(gaps.mean(0), weights=queries)), low, high, len(gaps))
