"""MOTChallenge: a sequence, a folder of sequences, or such folders for splits. Each sequence is a camera."""

from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from common.data.formats.drawing import draw_queries
from common.data.formats.mot_sequences import DIGITS, TRUTH, Sequence, find_sequences
from common.data.formats.mot_truth import BOX, FRAME, TRACK, read_truth, sort_out
from common.data.formats.scene_list import SceneList
from common.data.formats.vocabulary import splits_in_use
from common.data.images import image_info
from common.data.listing import FOOTAGE_SUFFIXES, IMAGE_SUFFIXES, walk
from common.data.scenes import UNLABELLED, Frame, Protocol, Scene, corners
from common.runtime.errors import UserError, reading


class MOT(SceneList):
    """Hidden people stay in the scenes until the split is drawn, so that visibility does not change the split."""

    format = "mot"
    marks = (TRUTH,)

    @classmethod
    def recognises(cls, folder: Path) -> bool:
        converted = any((folder / f"{split}.json").is_file() for split in ("train", "test"))
        return any(sequence.truth and not (converted and sequence.split) for sequence in find_sequences(folder))

    def read(self) -> list[Scene] | dict[str, list[Scene]]:
        by_use: dict[str | None, list[Scene]] = defaultdict(list)
        first_identity = 0
        for sequence, use in self._sequences.items():
            scenes = self._scenes(sequence, first_identity)
            first_identity = max(first_identity, *(1 + int(s.identities.max(initial=UNLABELLED)) for s in scenes))
            by_use[use] += scenes
        return by_use[None] if None in by_use else {use: scenes for use, scenes in by_use.items() if use}

    def train_scenes(self) -> list[Scene]:
        return [self._without_hidden(scene) for scene in super().train_scenes()]

    def test_scenes(self) -> list[Scene]:
        return [self._without_hidden(scene) for scene in super().test_scenes()]

    def read_protocol(self, name: str) -> Protocol:
        searchable = {query.identity for query in self.queries}
        tracks = draw_queries(super().test_scenes()) if self._hidden else []
        hidden = tuple(row for row, track in enumerate(tracks) if track.identity not in searchable)
        return replace(super().read_protocol(name), hidden_queries=hidden)

    def survey(self) -> None:
        with reading(self.root, "dataset folder"):
            known = {path for sequence in self._sequences for path in sequence.images.values()}
            self.omissions.images_named = len(known)
            unused = {sequence.folder.resolve() for sequence in self._all_sequences if sequence not in self._sequences}
            for path in walk(self.root, unused):
                if path.suffix.lower() in IMAGE_SUFFIXES and path not in known:
                    self.omissions.note("images", "not a numbered frame of a sequence", path, suspect=True)

    @cached_property
    def _all_sequences(self) -> list[Sequence]:
        with reading(self.root, "dataset folder"):
            return find_sequences(self.root)

    @cached_property
    def _sequences(self) -> dict[Sequence, str | None]:
        """The sequences to read, each with "train" or "test" if the folders give both."""
        kept = self._distinct_sequences()
        in_use = splits_in_use({sequence.split for sequence in kept if sequence.split})
        if len(in_use) < 2:
            return dict.fromkeys(kept)
        for sequence in kept:
            if sequence.split is None:
                raise UserError(f"{sequence.folder}: it lies beside the splits' folders. Move it into one of them.")
            if sequence.split not in in_use:
                self._pass_over(sequence, f"in the split '{sequence.split}', which is not used")
        if "val" in in_use:
            self.omissions.remarks.add("It has no labelled test split, so the validation split is scored.")
        return {sequence: in_use[sequence.split] for sequence in kept if sequence.split in in_use}

    def _distinct_sequences(self) -> list[Sequence]:
        kept: list[Sequence] = []
        for sequence in self._all_sequences:
            if self.labelled and not sequence.truth:
                self._pass_over(sequence, f"in sequences without {TRUTH}")
            elif any(map(sequence.is_copy_of, kept)):
                self._pass_over(sequence, "in copies of a sequence for other detectors")
            else:
                kept.append(sequence)
        return kept

    def _pass_over(self, sequence: Sequence, cause: str) -> None:
        with reading(sequence.folder, "sequence"):
            count = sum(path.suffix.lower() in IMAGE_SUFFIXES for path in walk(sequence.folder))
        self.omissions.note("images", cause, sequence.folder, count)

    @cached_property
    def _base(self) -> Path:
        """The folder that frames are named from: the one that holds all the sequences in use."""
        parents = {sequence.folder.parent for sequence in self._sequences}
        return max(parents.pop(), self.root) if len(parents) == 1 and self.labelled else self.root

    def _frames(self, sequence: Sequence) -> dict[int, Frame]:
        camera = "/".join(sequence.folder.relative_to(self._base).parts) or sequence.folder.name
        rate, frames = sequence.frame_rate, {}
        for number, path in sequence.images.items():
            name = path.relative_to(self._base).as_posix()
            frames[number] = Frame(name, path, camera, camera, number, number / rate if rate else None)
        return frames

    def _scenes(self, sequence: Sequence, first_identity: int) -> list[Scene]:
        path, frames = sequence.truth or sequence.folder / TRUTH, self._frames(sequence)
        place = path.relative_to(self.root).as_posix()
        rows = read_truth(path)
        numbers = rows[:, FRAME] + self._frame_offset(rows[:, FRAME], list(frames), path)
        marks = sort_out(rows, path, self.omissions, place)

        present = np.isin(numbers, list(frames))
        self.omissions.note("boxes", "of frames that are absent", place, (marks["person"] & ~present).sum())
        # Tracks run on past the frame's edge.
        size = image_info(next(iter(frames.values())))
        boxes = corners(rows[:, BOX]).clip(0, [size.width, size.height] * 2)
        inside = (boxes[:, 2:] > boxes[:, :2]).all(1)
        self.omissions.note("boxes", "empty or outside the frame", place, (marks["person"] & present & ~inside).sum())
        marks = {role: mark & present & inside for role, mark in marks.items()}
        self.omissions.note("boxes", "visibility 0, whose detection is no error", place, marks["hidden"].sum())

        tracks = np.unique(rows[marks["person"] & (rows[:, TRACK] >= 0), TRACK])
        identities = np.where(rows[:, TRACK] < 0, UNLABELLED, first_identity + tracks.searchsorted(rows[:, TRACK]))
        scenes = []
        for number, frame in frames.items():
            span = np.arange(*numbers.searchsorted([number, number + 1]))
            people, ignored, crowds = (span[marks[role][span]] for role in ("person", "ignored", "crowd"))
            scene = self.scene(frame, boxes[people], identities[people], path)
            scenes.append(
                replace(scene, ignored=boxes[ignored], crowds=boxes[crowds], stated_size=sequence.stated_size)
            )
            if marks["hidden"][people].any():
                self._hidden[frame] = marks["hidden"][people]
        return scenes

    def _frame_offset(self, annotated: np.ndarray, in_files: list[int], path: Path) -> int:
        """Return what turns a row's frame into the number in its file's name. The format counts both from 1."""
        if not len(annotated):
            return 0
        offset = 0
        if in_files[0] == 0 and annotated[0] > 0:
            offset = -1
        elif in_files[0] == 1 and annotated[0] == 0:
            offset = 1
        distinct = np.unique(annotated) + offset
        if annotated[-1] <= len(in_files) and 2 * np.isin(distinct, in_files).sum() <= len(distinct):
            raise UserError(
                f"{path}: its frames run from {annotated[0]:.0f} to {annotated[-1]:.0f}, and the files' numbers from "
                f"{in_files[0]} to {in_files[-1]}. Either it counts the files in their order, or most of its frames "
                "are absent. Name each file after its frame in gt.txt."
            )
        if offset:
            self.omissions.remarks.add(
                f"The numbering of {path.relative_to(self.root)} and of its images differs by one, so frame "
                f"{1 if offset < 0 else 0} is taken to be the image numbered {in_files[0]}. If it is the image "
                f"numbered {1 - in_files[0]}, renumber the images so that both count from 1."
            )
        return offset

    @cached_property
    def _hidden(self) -> dict[Frame, np.ndarray]:
        """For each frame with hidden people, which of its boxes they are. `read` fills this."""
        return {}

    def _without_hidden(self, scene: Scene) -> Scene:
        if (hidden := self._hidden.get(scene.frame)) is None:
            return scene
        ignored = np.concatenate([scene.ignored, scene.boxes[hidden]])
        return replace(scene, boxes=scene.boxes[~hidden], identities=scene.identities[~hidden], ignored=ignored)


class UnlabelledMOT(MOT):
    """Sequences without ground truth, such as a challenge's test split. They can be a target."""

    marks = ("img1/",)

    @classmethod
    def recognises(cls, folder: Path) -> bool:
        """Any other footage beside the sequences makes it a plain folder of images."""
        folders = {sequence.image_folder for sequence in find_sequences(folder)}
        footage = (path for path in walk(folder) if path.suffix.lower() in FOOTAGE_SUFFIXES)
        return bool(folders) and all(path.parent in folders and DIGITS.search(path.stem) for path in footage)

    @property
    def labelled(self) -> bool:
        return False

    @property
    def scorable(self) -> bool:
        return False

    @cached_property
    def _sequences(self) -> dict[Sequence, str | None]:
        return dict.fromkeys(self._distinct_sequences())

    def train_frames(self) -> list[Frame]:
        return [frame for sequence in self._sequences for frame in self._frames(sequence).values()]

    def read(self) -> list[Scene]:
        raise UserError(f"{self.location}: no sequence in it has {TRUTH}, so it can only be a target to adapt to")

    def drawn(self) -> None:
        return None
