"""One name for each dataset in a report: the same after its folder was renamed, and another for a namesake."""

import hashlib
import re
from collections import defaultdict

from benchmarks.runs.records import ScoredRecord

Place = tuple[str | None, str | None]  # a dataset's name, and where it lay if the record says so
MAX_STEM_BYTES = 200  # file systems allow 255, and a suffix follows


def with_dataset_names(records: list[ScoredRecord]) -> list[ScoredRecord]:
    """Return the records, which must come oldest first, with `source` and `target` as the tables show them."""
    places: list[list[Place]] = []
    last_seen: dict[tuple, int] = {}
    for index, record in enumerate(records):
        content, now = (record.data.source, record.target_pool, record.data.test), list(_places(record))
        if content in last_seen and (before := places[last_seen[content]]) != now:  # the same data has moved
            moved = dict(zip(before, now, strict=True))
            places = [[moved.get(place, place) for place in pair] for pair in places]
        last_seen[content] = index
        places.append(now)
    newest_name = {where: name for pair in places for name, where in pair if where}
    namesakes = defaultdict(set)
    for where, name in newest_name.items():
        namesakes[name].add(where)

    def shown(name: str | None, where: str | None) -> str | None:
        if where is None:
            return name
        if len(namesakes[name := newest_name[where]]) == 1:
            return name
        paths = [_without_hashes(other) for other in namesakes[name]]
        return _without_hashes(where) if len(set(paths)) == len(paths) else where

    return [
        record.model_copy(update={"source": shown(*source), "target": shown(*target)})
        for record, (source, target) in zip(records, places, strict=True)
    ]


def _places(record: ScoredRecord) -> tuple[Place, Place]:
    source, target = record.source_place, record.target_place
    if target is None and record.source == record.target:  # in format 1, only their content tells them apart
        source, target = f"{record.source} ({record.data.source:.6})", f"{record.target} ({record.data.test:.6})"
    return (record.source, source), (record.target, target)


def _without_hashes(where: str) -> str:
    return re.sub(r"@[0-9a-f]{8}\b", "", where)


def file_stem(text: str, taken: set[str]) -> str:
    """Return a file's name for `text` that is short enough, and that differs from those `taken` in more than case."""
    stem = re.sub(r"[^\w.]+", "-", text).strip("-")
    if len(encoded := stem.encode()) > MAX_STEM_BYTES:
        stem = encoded[: MAX_STEM_BYTES - 9].decode(errors="ignore") + "-" + hashlib.sha256(encoded).hexdigest()[:8]
    used = {name.casefold() for name in taken}
    choices = [stem, *(f"{stem}-{number}" for number in range(2, len(used) + 2))]
    return next(choice for choice in choices if choice.casefold() not in used)
