"""A search's result as text, as JSON, as a CSV table and as a picture."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.deployment.gallery_files import RESULT_PICTURE, RESULT_TABLE
from benchmarks.deployment.query import QueryPicture
from benchmarks.deployment.search_results import Match, Result, pictures_of
from benchmarks.rendering import pictures
from benchmarks.rendering.tables import Cell, Table, csv_text
from common.runtime.files import write_text

MATCHES_DRAWN, FILES_NAMED = 23, 5
COLUMNS = (
    *("rank", "file", "seconds", "x1", "y1", "x2", "y2", "similarity", "score", "accepted", "confidence"),
    *("frames", "start_seconds", "end_seconds", "first_file", "last_file"),
)


@dataclass(frozen=True)
class SearchReport:
    result: Result
    query: QueryPicture
    folder: Path  # the gallery's, from which files are named
    out: Path

    def save(self) -> None:
        write_text(self.out / RESULT_TABLE, csv_text(COLUMNS, self._rows()))
        self._draw(self.out / RESULT_PICTURE)

    def json(self) -> dict[str, Any]:
        result, coverage = self.result, self.result.coverage
        return {
            "found": result.found,
            "unsure": result.unsure,
            "complete": coverage.complete,
            "answer": self._answer(),
            "accepted": result.accepted,
            "threshold": result.threshold,
            "stranger_rate": result.stranger_rate,
            "searched": {name: getattr(coverage, name) for name in ("images", "videos", "video_frames", "people")},
            "not_searched": coverage.not_searched,
            "partly_searched": coverage.partly_searched,
            "other_files": coverage.other_files,
            "unreadable": [f"{self.folder / name}: {reason}" for name, reason in coverage.not_searched.items()],
            "query_box": result.box,
            "out": str(self.out),
            "matches": [dict(zip(COLUMNS, row, strict=True)) for row in self._rows()],
        }

    def text(self) -> str:
        headers = ["Rank", "Accepted", "Confidence", "Similarity", "Best picture", "Box", "In view"]
        rows = [
            [
                *(str(rank), "yes" if match.accepted else "no", _percent(match.confidence), f"{match.similarity:.2f}"),
                *(self._place(match), " ".join(f"{value:.0f}" for value in match.box), _span(match)),
            ]
            for rank, match in enumerate(self.result.matches, 1)
        ]
        notes = [self._threshold(), *self._omissions(), f"Wrote {RESULT_PICTURE} and {RESULT_TABLE} to {self.out}"]
        return Table(self._answer(), headers, rows, notes).text() if rows else "\n".join([self._answer(), *notes[1:]])

    def _answer(self) -> str:
        """Say "Not here" only if the whole gallery was searched."""
        result, coverage = self.result, self.result.coverage
        parts = [_count(coverage.images, "image")] if coverage.images else []
        if coverage.videos:
            parts.append(f"{_count(coverage.video_frames, 'frame')} of {_count(coverage.videos, 'video')}")
        searched = " and ".join(parts)
        gaps = [
            f" {_count(len(files), 'file')} could {how}."
            for files, how in (
                (coverage.not_searched, "not be searched"),
                (coverage.partly_searched, "be searched only in part"),
            )
            if files
        ]
        if result.found:
            return f"Found: {_count(result.accepted, 'match', 'matches')} in {searched}." + "".join(gaps)
        if result.unsure:
            return f"Not sure: someone in {searched} is similar, but may be a look-alike." + "".join(gaps)
        reason = "nobody is similar enough" if coverage.people else "nobody was detected"
        verdict = "Not here" if coverage.complete else "Not found so far"
        return f"{verdict}: {reason} in {searched}." + "".join(gaps)

    def _threshold(self) -> str:
        threshold = f"A match is accepted from a similarity of {self.result.threshold:.2f}."
        if self.result.stranger_rate is None:
            return f"{threshold} That is not calibrated, because too few people share a picture in this gallery."
        rate = _percent(self.result.stranger_rate)
        return f"{threshold} Here a stranger is expected to reach that in about {rate} of searches."

    def _omissions(self) -> list[str]:
        coverage, lines = self.result.coverage, []
        for label, files in (("Not searched", coverage.not_searched), ("Partly searched", coverage.partly_searched)):
            lines += [f"{label}: {name}: {reason}" for name, reason in list(files.items())[:FILES_NAMED]]
            if len(files) > FILES_NAMED:
                lines.append(f"{label}: {len(files) - FILES_NAMED:,} more, which --json lists")
        return lines

    def _rows(self) -> list[list[Cell]]:
        return [
            [
                *(rank, self._name(match.file), match.seconds, *(round(value, 1) for value in match.box)),
                *(round(match.similarity, 4), round(match.score, 4), match.accepted),
                None if match.confidence is None else round(match.confidence, 4),
                *(match.span.frames, match.span.start_seconds, match.span.end_seconds),
                *(self._name(match.span.first_file), self._name(match.span.last_file)),
            ]
            for rank, match in enumerate(self.result.matches, 1)
        ]

    def _draw(self, path: Path) -> None:
        query, matches = self.query, self.result.matches[:MATCHES_DRAWN]
        caption = f"query\n{query.path.name}{_at(query.seconds)}"
        tiles = {0: pictures.tile(query.pixels, [pictures.Box(self.result.box, pictures.QUERY)], caption, True)}
        for match, pixels in pictures_of(matches):
            rank = next(rank for rank, other in enumerate(matches, 1) if other is match)
            colour, remark = (pictures.MATCH, "") if match.accepted else (pictures.FAINT, ", too low")
            sureness = "" if match.confidence is None else f", confidence {_percent(match.confidence)}"
            in_view = f", seen {_span(match)}" if match.seconds is not None and match.span.frames > 1 else ""
            caption = f"{rank}. similarity {match.similarity:.2f}{sureness}{remark}\n{self._place(match)}{in_view}"
            tiles[rank] = pictures.tile(pixels, [pictures.Box(match.box, colour)], caption, close_up=True)
        pictures.save_sheet(pictures.wrapped([tiles[rank] for rank in sorted(tiles)]), path, self._answer())

    def _name(self, file: Path) -> str:
        return str(file.relative_to(self.folder))

    def _place(self, match: Match) -> str:
        return self._name(match.file) + _at(match.seconds)


def _at(seconds: float | None) -> str:
    return "" if seconds is None else f" at {seconds:.1f} s"


def _span(match: Match) -> str:
    span = match.span
    if span.frames == 1:
        return "once"
    if span.start_seconds is None:
        return f"{span.first_file.name} to {span.last_file.name}"
    return f"{span.start_seconds:.1f} to {span.end_seconds:.1f} s"


def _percent(share: float | None) -> str:
    if share is None:
        return ""
    return ">99%" if share > 0.99 else "<1%" if share < 0.01 else f"{share:.0%}"


def _count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
