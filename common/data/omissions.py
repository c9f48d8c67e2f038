"""A reader's notes on what it left out, and on readings that it had to choose between."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

Unit = Literal["images", "boxes", "identities", "files"]


@dataclass(frozen=True)
class Omission:
    unit: Unit
    cause: str
    number: int
    example: str
    suspect: bool  # whether it suggests a misreading, as opposed to following from the format's rules


class Omissions:
    """Counts by cause. Each count belongs to a place, so reading a file twice counts nothing twice."""

    def __init__(self) -> None:
        self._counts: dict[tuple[Unit, str, bool], dict[str, int]] = defaultdict(dict)
        self.remarks: set[str] = set()  # whole sentences, such as which of two readings was taken
        self.images_named = 0  # by all of the annotation files together

    def note(self, unit: Unit, cause: str, place: object, number: int = 1, suspect: bool = False) -> None:
        """Record that `number` of `unit` were left out at `place`, which is a file or an image."""
        if number:
            self._counts[unit, cause, suspect][str(place)] = int(number)

    def totals(self) -> list[Omission]:
        return [
            Omission(unit, cause, sum(places.values()), next(iter(places)), suspect)
            for (unit, cause, suspect), places in self._counts.items()
        ]
