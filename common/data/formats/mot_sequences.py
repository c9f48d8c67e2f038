"""The folders of MOTChallenge sequences: where they lie, and which frames they hold."""

import configparser
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from common.data.formats.vocabulary import split_of_folder
from common.data.listing import IMAGE_SUFFIXES, files, subfolders
from common.runtime.errors import UserError, reading, some
from common.runtime.files import read_annotation

TRUTH = "gt/gt.txt"
IMAGE_FOLDERS = ("img1", "img", "images")
DIGITS = re.compile(r"[0-9]+")
DETECTOR_SUFFIX = re.compile(r"-(DPM|FRCNN|SDP)$")  # MOT17 has each sequence once for each of three detectors


@dataclass(frozen=True)
class Sequence:
    """One recording's folder, and the split whose folder it lies in."""

    folder: Path
    split: str | None

    @cached_property
    def truth(self) -> Path | None:
        return next(filter(Path.is_file, (self.folder / TRUTH, self.folder / "gt.txt")), None)

    @cached_property
    def image_folder(self) -> Path:
        names = (self._info.get("imdir") or IMAGE_FOLDERS[0], *IMAGE_FOLDERS)
        return next(filter(Path.is_dir, (self.folder / name for name in names)), self.folder / names[0])

    @cached_property
    def images(self) -> dict[int, Path]:
        """The frames, in order, by their numbers."""
        with reading(self.image_folder, "folder of frames"):
            paths = files(self.image_folder, *IMAGE_SUFFIXES)
        if not (images := _by_frame_number(paths)):
            raise UserError(f"{self.image_folder}: it holds no frames with a number in their names")
        return dict(sorted(images.items()))

    @cached_property
    def frame_rate(self) -> float | None:
        return self._positive("framerate")

    @cached_property
    def stated_size(self) -> tuple[int, int] | None:
        width, height = self._positive("imwidth"), self._positive("imheight")
        return (round(width), round(height)) if width and height else None

    def is_copy_of(self, other: "Sequence") -> bool:
        """Say whether the two folders' names differ only in a detector, and their frames and annotations agree."""

        def content(sequence: Sequence) -> tuple[object, ...]:
            with reading(sequence.folder, "sequence"):
                sizes = {number: path.stat().st_size for number, path in sequence.images.items()}
                return sizes, sequence.truth and read_annotation(sequence.truth).split()

        names = {DETECTOR_SUFFIX.sub("", str(sequence.folder)) for sequence in (self, other)}
        return len(names) == 1 and content(self) == content(other)

    @cached_property
    def _info(self) -> dict[str, str]:
        path = self.folder / "seqinfo.ini"
        if not path.is_file():
            return {}
        parser = configparser.ConfigParser(interpolation=None, strict=False)
        with reading(path, "sequence description"):
            parser.read_file(read_annotation(path).decode("utf-8-sig").splitlines())
        return {key: value.strip('"') for section in parser.values() for key, value in section.items()}

    def _positive(self, key: str) -> float | None:
        with reading(self.folder / "seqinfo.ini", "sequence description"):
            value = float(self._info.get(key) or 0)
        return value if value > 0 else None


def find_sequences(folder: Path) -> list[Sequence]:
    """List the sequences that are the folder itself, or lie in it, or lie in its folders for splits."""
    candidates = [Sequence(folder, None)]
    for child in subfolders(folder):
        split = split_of_folder(child.name)
        candidates += [Sequence(path, split) for path in (child, *(subfolders(child) if split else []))]
    return [sequence for sequence in candidates if _is_sequence(sequence)]


def _by_frame_number(paths: list[Path]) -> dict[int, Path]:
    """Take the images whose names follow the commonest pattern, and find the number in it that counts them.

    That is the smallest of the numbers that tell the images apart, so a camera's number or a time stamp is not it.
    """
    by_pattern = defaultdict(list)
    for path in paths:
        if DIGITS.search(path.stem):
            by_pattern[DIGITS.sub("0", path.stem)].append(path)
    frames = max(by_pattern.values(), key=len, default=[])
    columns = list(zip(*(map(int, DIGITS.findall(path.stem)) for path in frames), strict=True))
    counters = [column for column in reversed(columns) if len(set(column)) == len(frames)]
    if frames and not counters:
        number = Counter(columns[-1]).most_common(1)[0][0]
        twins = [path.name for path, last in zip(frames, columns[-1], strict=True) if last == number]
        raise UserError(f"{frames[0].parent}: {some(twins, 3)} are all frame {number}. Keep one of them.")
    numbers = counters[0] if len(frames) == 1 else min(counters, key=max, default=())
    return dict(zip(numbers, frames, strict=True))


def _is_sequence(sequence: Sequence) -> bool:
    folder = sequence.folder
    if (folder / TRUTH).is_file():
        return True
    if not (folder / "img1").is_dir():
        return False
    # Beside img2, a folder img1 is only one camera of several.
    return bool(sequence.truth) or {child.name for child in subfolders(folder)} <= {"img1", "det", "gt"}
