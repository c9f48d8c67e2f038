"""Bootstrap intervals for a difference in mAP."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from benchmarks.reporting.grouping import Runs, needs_no_source, same_test, was_trained

DRAWS = 2000


@dataclass(frozen=True)
class Difference:
    mean: float
    low: float  # the ends of the 95% interval
    high: float
    seeds: int  # the number of seeds on the side that has fewer

    def __str__(self) -> str:
        mean, low, high = (f"{value:+z.1f}" for value in (self.mean, self.low, self.high))
        return f"{mean} [{low}, {high}]"

    @property
    def ahead(self) -> bool:
        """Whether the lead is larger than the noise. One seed cannot show that, as it omits the noise of training."""
        return self.seeds > 1 and self.low > 0


def depends_on_seed(runs: Runs) -> bool:
    """Return whether another seed would give another result. It would not for a method that trains nothing."""
    return was_trained(runs[0]) or not needs_no_source(runs[0])


def difference(runs: Runs, others: Runs) -> Difference | None:
    """Return the mAP of `runs` less that of `others`, or None if they have no test split or no seed in common.

    Identities and seeds are drawn with replacement, and both sides get the same identities. If both were trained on
    the same source, they also get the same seeds, from those that both have. Otherwise the seeds of one side mean
    nothing to the other, and each side draws its own.
    """
    runs, others = ([run for run in side if run.evaluation.identity_ap] for side in (runs, others))
    if not runs or not others or not same_test(runs[0], others[0]):
        return None
    same_seeds = was_trained(runs[0]) and was_trained(others[0]) and runs[0].source == others[0].source
    if same_seeds:
        shared = {run.seed for run in runs} & {run.seed for run in others}
        if not shared:
            return None
        runs, others = ([run for run in side if run.seed in shared] for side in (runs, others))
    ours, theirs = (np.array([run.evaluation.identity_ap for run in side]) for side in (runs, others))  # (seeds, ids)
    queries = np.array(runs[0].evaluation.identity_queries)
    our_seeds, identities, their_seeds = _draws(len(ours), len(queries), len(theirs))
    gaps = our_seeds @ (ours - theirs) if same_seeds else our_seeds @ ours - their_seeds @ theirs
    drawn = np.average(gaps, axis=1, weights=identities * queries)
    low, high = np.percentile(drawn, [2.5, 97.5]).tolist()
    mean = float(np.average(ours.mean(0) - theirs.mean(0), weights=queries))
    seeds = min((len(side) for side in (runs, others) if depends_on_seed(side)), default=1)
    return Difference(mean, low, high, seeds)


@lru_cache(maxsize=8)
def _draws(*counts: int) -> list[np.ndarray]:
    """For each count, draw that many items with replacement, and return each item's share, of shape (DRAWS, count)."""
    rng = np.random.RandomState(0)  # numpy keeps this generator's stream from release to release
    return [rng.multinomial(count, np.full(count, 1 / count), DRAWS) / count for count in counts]
