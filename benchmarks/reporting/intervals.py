"""Bootstrap intervals for a difference in mAP."""

from dataclasses import dataclass

import numpy as np

from benchmarks.reporting.grouping import Runs, is_reference, same_test, stands_apart

DRAWS = 2000


@dataclass(frozen=True)
class Difference:
    mean: float
    low: float  # the ends of the 95% interval
    high: float
    seeds: int  # of the side that has fewer

    def __str__(self) -> str:
        mean, low, high = (f"{round(value, 1) + 0:+.1f}" for value in (self.mean, self.low, self.high))
        return f"{mean} [{low}, {high}]"

    @property
    def ahead(self) -> bool:
        """Whether the lead is larger than the noise. One seed cannot show that, as it omits the noise of training."""
        return self.seeds > 1 and self.low > 0


def difference(runs: Runs, others: Runs) -> Difference | None:
    """Return the mAP of `runs` less that of `others`, or None if they have no test split or no seed in common.

    Identities and seeds are drawn with replacement, and both sides get the same identities. They get the same seeds
    too, from those that both have, unless one side was not trained here: its seeds mean nothing to the other.
    """
    runs, others = ([run for run in side if run.evaluation.identity_ap] for side in (runs, others))
    if not runs or not others or not same_test(runs[0], others[0]):
        return None
    paired = not (stands_apart(runs[0]) or stands_apart(others[0]))
    if paired:
        if not (shared := {run.seed for run in runs} & {run.seed for run in others}):
            return None
        runs, others = ([run for run in side if run.seed in shared] for side in (runs, others))
    ours, theirs = (np.array([run.evaluation.identity_ap for run in side]) for side in (runs, others))
    queries = np.array(runs[0].evaluation.identity_queries)
    rng = np.random.RandomState(0)  # whose stream numpy keeps from release to release

    def draw(count: int) -> np.ndarray:
        """Return (DRAWS, count): each item's share of each draw."""
        return rng.multinomial(count, np.full(count, 1 / count), DRAWS) / count

    our_seeds, weights = draw(len(ours)), draw(len(queries)) * queries
    their_seeds = our_seeds if paired else draw(len(theirs))
    drawn = np.average(our_seeds @ ours - their_seeds @ theirs, axis=1, weights=weights)
    low, high = np.percentile(drawn, [2.5, 97.5]).tolist()
    mean = float(np.average(ours.mean(0) - theirs.mean(0), weights=queries))
    # A reference that trains nothing has no noise of training, so its one run is as good as many.
    noisy = [len(side) for side in (runs, others) if side[0].steps or not is_reference(side[0])]
    return Difference(mean, low, high, min(noisy, default=1))
