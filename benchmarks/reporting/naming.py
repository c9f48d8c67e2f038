"""One name for each dataset in a report: the same after its folder was renamed, and another for a namesake."""

import hashlib
import re
from functools import cache
from typing import NamedTuple

from benchmarks.runs.records import ScoredRecord

MAX_STEM_BYTES = 200  # file systems allow 255, and a suffix follows


class Named(NamedTuple):
    """A dataset as a record names it."""

    name: str | None  # None for the source of a run that takes none
    place: str | None  # where it lay, if the record says so


def with_dataset_names(records: list[ScoredRecord]) -> list[ScoredRecord]:
    """Return the records, which must come oldest first, with `source` and `target` as the tables show them."""
    pairs = _following_moves(records)
    newest_name = {place: name for pair in pairs for name, place in pair if place}

    @cache
    def shown(dataset: Named) -> str | None:
        if dataset.place is None:
            return dataset.name
        name = newest_name[dataset.place]
        namesakes = [place for place in newest_name if newest_name[place] == name]
        if len(namesakes) == 1:
            return name
        folders_differ = len(set(map(_without_hashes, namesakes))) == len(namesakes)
        return _without_hashes(dataset.place) if folders_differ else dataset.place

    return [
        record.model_copy(update={"source": shown(source), "target": shown(target)})
        for record, (source, target) in zip(records, pairs, strict=True)
    ]


def _following_moves(records: list[ScoredRecord]) -> list[list[Named]]:
    """Return each record's source and target. Data that a later record found in another place is given that place."""
    pairs: list[list[Named]] = []
    last_with_content: dict[tuple, int] = {}
    for index, record in enumerate(records):
        content, pair = (record.data.source, record.target_pool, record.data.test), _datasets(record)
        if content in last_with_content and (earlier := pairs[last_with_content[content]]) != pair:
            moved = dict(zip(earlier, pair, strict=True))
            pairs = [[moved.get(dataset, dataset) for dataset in each] for each in pairs]
        last_with_content[content] = index
        pairs.append(pair)
    return pairs


def _datasets(record: ScoredRecord) -> list[Named]:
    source, target = record.source_place, record.target_place
    if target is None and record.source == record.target:  # in format 1, only their content tells them apart
        source, target = f"{record.source} ({record.data.source:.6})", f"{record.target} ({record.data.test:.6})"
    return [Named(record.source, source), Named(record.target, target)]


def _without_hashes(place: str) -> str:
    return re.sub(r"@[0-9a-f]{8}\b", "", place)


def file_stem(text: str, taken: set[str]) -> str:
    """Return a file's name for `text` that is short enough, and that differs from those `taken` in more than case."""
    stem = re.sub(r"[^\w.]+", "-", text).strip("-")
    if len(encoded := stem.encode()) > MAX_STEM_BYTES:
        stem = encoded[: MAX_STEM_BYTES - 9].decode(errors="ignore") + "-" + hashlib.sha256(encoded).hexdigest()[:8]
    used = {name.casefold() for name in taken}
    choices = [stem, *(f"{stem}-{number}" for number in range(2, len(used) + 2))]
    return next(choice for choice in choices if choice.casefold() not in used)
