"""Names that tell datasets apart in logs, folders and tables."""

import copy
from collections.abc import Sequence

from common.data.dataset import Dataset


def name_apart(datasets: Sequence[Dataset]) -> list[Dataset]:
    """Return the datasets, with those that share a name renamed to the shortest ends of their paths that differ.

    `siteA/data` and `siteB/data` get just those names. One dataset that is given twice keeps one name.
    """
    renamed = []
    for dataset in datasets:
        parts = dataset.location.parts
        namesakes = {other.location.parts for other in datasets if other.name == dataset.name} - {parts}
        if namesakes:
            length = 2 if dataset.file else 1  # a file's name alone, such as train.json, would say little
            while any(other[-length:] == parts[-length:] for other in namesakes):
                length += 1
            dataset = copy.copy(dataset)
            dataset.name = "/".join(parts[-length:]).lstrip("/")
        renamed.append(dataset)
    return renamed
