"""COCO JSON with an identity on each annotation, as CVAT, Roboflow, CocoVID and others write it."""

import mmap
from collections import Counter, defaultdict
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from common.data.formats.annotation_files import AnnotationFiles, once_per_file
from common.data.formats.coco_identities import Identities
from common.data.formats.coco_json import Annotation, CocoFile, Id, read_coco
from common.data.formats.vocabulary import Role, class_roles, why_left_out
from common.data.order import in_order
from common.data.scenes import UNLABELLED, Frame, Query, Scene, corners
from common.runtime.errors import UserError, reading, some

FIRST_TEST_IDENTITY = 10**6  # each file is numbered afresh, so the test split's numbers start out of the way


class COCO(AnnotationFiles):
    """Splits that the data gives are read one by one, so a target's training annotations need not be sound."""

    format = "coco"
    marks = ("one .json, or one for each split, such as train.json and test.json",)
    suffixes = (".json",)

    @classmethod
    def resembles(cls, path: Path) -> bool:
        if not _contains(path, b'"images"'):
            return False
        return _contains(path, b'"annotations"') or (_contains(path, b'"file_name"') and _contains(path, b'"id"'))

    def has_boxes(self, path: Path) -> bool:
        return _contains(path, b'"bbox"')

    def image_names(self, path: Path) -> list[str]:
        return [image.name for image in self._file(path).images]

    @cached_property
    def labelled(self) -> bool:
        path = self.annotation_files.get("train") or self.annotation_files.get(None)
        return path is None or self._file(path).annotations is not None

    @cached_property
    def synthetic(self) -> bool:
        return self._file(next(reversed(self.annotation_files.values()))).synthetic

    def read(self) -> list[Scene]:
        path = self.annotation_files[None]
        if self._file(path).queries is not None:
            raise UserError(f"{path}: only a test split's file, such as test.json, may list queries")
        return self._scenes(path)[0]

    def train_frames(self) -> list[Frame]:
        if None in self.annotation_files:
            return super().train_frames()
        return self._frames(self.annotation_files["train"]) if "train" in self.annotation_files else []

    def train_scenes(self) -> list[Scene]:
        return super().train_scenes() if None in self.annotation_files else self._given("train")[0]

    def test_scenes(self) -> list[Scene]:
        return super().test_scenes() if None in self.annotation_files else self._given("test")[0]

    @cached_property
    def queries(self) -> list[Query]:
        listed = self._given("test")[1]
        return super().queries if listed is None else listed

    def drawn(self) -> dict[str, Any] | None:
        if None in self.annotation_files:
            return super().drawn()
        return self.drawn_queries() if self.scorable and self._given("test")[1] is None else None

    def _given(self, split: str) -> tuple[list[Scene], list[Query] | None]:
        """Return the scenes and the listed queries of a split that has a file to itself."""
        return self._scenes(self.annotation_files[split]) if split in self.annotation_files else ([], None)

    @once_per_file
    def _file(self, path: Path) -> CocoFile:
        return read_coco(path)

    def _frames(self, path: Path) -> list[Frame]:
        paths, frames = self.image_paths(path), []
        for image in self._file(path).images:
            video = image.video and f"video {image.video}"
            frame = Frame(image.name, paths[image.name], image.camera or video, video, seconds=image.seconds)
            if image.number is not None or image.seconds is not None:
                number = round(1000 * (image.seconds or 0)) if image.number is None else image.number
                sequence = video or f"{image.camera}:{image.name.rpartition('/')[0]}"
                frame = replace(frame, sequence=sequence, number=number)
            frames.append(frame)
        # A split that is drawn goes by the cameras that the file states, so there the names are read afterwards.
        return frames if None in self.annotation_files else in_order(frames)

    @once_per_file
    def _scenes(self, path: Path) -> tuple[list[Scene], list[Query] | None]:
        """Return a file's scenes, and its queries if it lists them."""
        file = self._file(path)
        with reading(path, "COCO file"):
            by_role = self._sort_out(file, path)
        first = FIRST_TEST_IDENTITY if path == self.annotation_files.get("test") else 0
        numbering = Identities(file, by_role["person"], first, self.omissions)
        listed = set(file.queries or [])
        scenes, queries = [], {}
        for image, frame in zip(file.images, self._frames(path), strict=True):
            people, ignored, crowds = (by_role[role].get(image.id, []) for role in ("person", "ignored", "crowd"))
            boxes, identities = _boxes(people), [numbering.of(image, person) for person in people]
            scene = replace(self.scene(frame, boxes, identities, path), stated_size=image.size)
            if ignored or crowds:
                scene = replace(scene, ignored=_boxes(ignored), crowds=_boxes(crowds))
            scenes.append(scene)
            for row, person in enumerate(people):
                if person.id in listed and identities[row] != UNLABELLED:
                    queries[person.id] = Query(frame, tuple(boxes[row].tolist()), identities[row])
        if file.queries is None or path != self.annotation_files.get("test"):
            return scenes, None
        if stray := [query for query in file.queries if query not in queries]:
            raise UserError(f"{path}: the query {some(stray)} is not a labelled annotation's id")
        return scenes, [queries[query] for query in file.queries]

    def _sort_out(self, file: CocoFile, path: Path) -> dict[Role, dict[Id, list[Annotation]]]:
        """Group the annotations by their role and then by their image, and count those that are not people."""
        roles = class_roles(file.categories, path, self.omissions)
        by_role: dict[Role, dict[Id, list[Annotation]]] = defaultdict(lambda: defaultdict(list))
        causes: Counter[str] = Counter()
        for index, annotation in enumerate(file.annotations or []):
            if not isinstance(annotation, Annotation | None):
                raise ValueError(f"annotations.{index} has no image_id")
            if annotation is None or annotation.box is None or annotation.image is None:
                causes["no bbox or no image_id"] += 1
                continue
            if isinstance(annotation.box, str):
                raise ValueError(f"annotations.{index}.bbox is {annotation.box}, not four numbers")
            role = roles.get(annotation.category, "person")
            if role != "person":
                causes[why_left_out(role, file.categories[annotation.category])] += 1
            elif annotation.crowd and annotation.identity is None:  # CVAT marks any mask as a crowd
                role = "crowd"
                causes["crowds, in which a detection is no error"] += 1
            elif annotation.ignored:
                role = "ignored"
                causes["hidden or marked to be ignored, whose detection is no error"] += 1
            by_role[role][annotation.image].append(annotation)
        if stray := by_role["person"].keys() - {image.id for image in file.images}:
            raise UserError(f"{path}: annotations name the image_id {some(stray)}, which no image has")
        for cause, count in causes.items():
            self.omissions.note("boxes", cause, path.relative_to(self.root), count)
        return by_role


def _boxes(annotations: list[Annotation]) -> np.ndarray:
    packed = b"".join(annotation.box for annotation in annotations if isinstance(annotation.box, bytes))
    return corners(np.frombuffer(packed, np.float64))


def _contains(path: Path, text: bytes) -> bool:
    with reading(path, "COCO file"), path.open("rb") as file:
        if not path.stat().st_size:
            return False
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return content.find(text) >= 0
