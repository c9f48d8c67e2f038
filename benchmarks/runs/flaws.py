"""Reasons why a finished run's scores do not stand for its method. Tables mark them, and claims leave them out."""

from collections.abc import Sequence

# float16 skips up to 16 steps while it finds its loss scale, which stays below this in all but the shortest runs.
MOST_SKIPPED = 0.1
MOST_FORCED = 0.95


def skipped_steps(skipped: int, steps: int) -> list[str]:
    return [f"{skipped:,} of its {steps:,} steps were skipped"] if skipped > MOST_SKIPPED * steps else []


def ends_before_labelling(first_labelled_epoch: int | None, epochs: int) -> list[str]:
    never_labels = first_labelled_epoch is not None and first_labelled_epoch >= epochs
    return ["it ends before pseudo-labelling starts"] if never_labels else []


def forced_pseudo_boxes(boxes: Sequence[int], forced: Sequence[int]) -> list[str]:
    """Both hold a count for each labelling. A forced box is its image's best, although it scored too low."""
    if not boxes or sum(forced) < MOST_FORCED * sum(boxes):
        return []
    if not sum(boxes):
        return ["it found no pseudo-boxes"]
    return [f"{sum(forced):,} of its {sum(boxes):,} pseudo-boxes were only their image's forced best"]
