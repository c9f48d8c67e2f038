"""Reasons why a finished run's scores do not stand for its method. Tables mark them, and claims leave them out."""

from collections.abc import Sequence

# float16 skips up to 16 steps while it finds its loss scale, which stays below this in all but the shortest runs.
MOST_SKIPPED = 0.1
MOST_FORCED = 0.95


def schedule_flaws(steps: int, skipped: int, epochs: int, first_labelled_epoch: int | None) -> list[str]:
    """Return the flaws of a run that trained too little: it skipped its steps, or never reached its pseudo-labels."""
    flaws = []
    if skipped > MOST_SKIPPED * steps:
        flaws.append(f"{skipped:,} of its {steps:,} steps were skipped")
    if first_labelled_epoch is not None and first_labelled_epoch >= epochs:
        flaws.append("it ends before pseudo-labelling starts")
    return flaws


def labelling_flaws(boxes: Sequence[int], forced: Sequence[int]) -> list[str]:
    """Return the flaws of a run whose detector found nobody in the target.

    Both arguments hold a count for each labelling. A forced box is its image's best, although it scored too low.
    """
    if not boxes or sum(forced) < MOST_FORCED * sum(boxes):
        return []
    if not sum(boxes):
        return ["it found no pseudo-boxes"]
    return [f"{sum(forced):,} of its {sum(boxes):,} pseudo-boxes were only their image's forced best"]
