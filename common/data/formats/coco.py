"""COCO JSON with a `person_id` on each annotation."""

from collections import Counter, defaultdict
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from pydantic import BaseModel

from common.data.formats.scene_list import SEED, SceneList, describe, draw_queries
from common.data.order import in_order, scenes_in_order
from common.data.protocols import whole_gallery
from common.data.scenes import UNLABELLED, Frame, Protocol, Query, Scene, corners, make_scene
from common.runtime.errors import UserError, reading, some
from common.runtime.files import read_annotation


class _Image(BaseModel):
    id: int | str
    file_name: str
    camera: int | str | None = None


class _Annotation(BaseModel):
    id: int | str | None = None
    image_id: int | str
    bbox: tuple[float, float, float, float]
    category_id: int | None = None
    iscrowd: bool = False
    person_id: int | None = None


class _Category(BaseModel):
    id: int
    name: str


class _Images(BaseModel):
    """The part of a file that holds no label."""

    info: dict[str, Any] | None = None
    images: list[_Image]


class _File(_Images):
    annotations: list[_Annotation] = []
    categories: list[_Category] = []
    queries: list[int | str] | None = None  # ids of annotations


Part = TypeVar("Part", bound=_Images)


class COCO(SceneList):
    format = "coco"
    marks = ("one .json, or train.json and test.json",)
    suffix = ".json"

    @cached_property
    def _paths(self) -> dict[str | None, Path]:
        return {split: path for path, split in self.annotation_files().items()}

    @cached_property
    def synthetic(self) -> bool:
        return (self._read(next(iter(self._paths)), _Images).info or {}).get("synthetic") is True

    def read(self) -> dict[str | None, list[Scene]]:
        file = self._read(None, _File)
        if file.queries is not None:
            raise UserError(f"{self._path(None)}: only a file named test.json may list queries")
        return {None: self._scenes(None, file)}

    # Given splits are read one by one, so that the target's training annotations are never needed.

    @property
    def scorable(self) -> bool:
        return super().scorable if None in self._paths else "test" in self._paths

    def train_frames(self) -> list[Frame]:
        if None in self._paths:
            return super().train_frames()
        return in_order([self._frame(image) for image in self._read("train", _Images).images])

    def train_scenes(self) -> list[Scene]:
        return super().train_scenes() if None in self._paths else self._scenes("train", self._read("train", _File))

    def read_protocol(self, name: str) -> Protocol:
        if None in self._paths:
            return super().read_protocol(name)
        file = self._read("test", _File)
        scenes = self._scenes("test", file)
        queries = draw_queries(scenes) if file.queries is None else self._listed_queries(file, file.queries)
        return whole_gallery(name, scenes_in_order(scenes), queries, self.root)

    def drawn(self) -> dict[str, Any] | None:
        if None in self._paths:
            return super().drawn()
        if self.scorable and self._read("test", _File).queries is None:
            return {"seed": SEED, "queries": describe(self.protocol().queries)}
        return None

    def _path(self, split: str | None) -> Path:
        return self._paths.get(split, self.root / f"{split}.json")

    def _read(self, split: str | None, part: type[Part]) -> Part:
        path = self._path(split)
        with reading(path, "COCO file"):
            file = part.model_validate_json(read_annotation(path).decode("utf-8-sig"))
        for key in ("id", "file_name"):
            counts = Counter(getattr(image, key) for image in file.images)
            if repeated := [value for value, count in counts.items() if count > 1]:
                raise UserError(f"{path}: several images have the {key} {some(repeated)}")
        file.images.sort(key=lambda image: image.file_name)
        return file

    def _frame(self, image: _Image) -> Frame:
        return replace(self.frame(image.file_name), camera=None if image.camera is None else str(image.camera))

    def _scenes(self, split: str | None, file: _File) -> list[Scene]:
        path = self._path(split)
        persons = {c.id for c in file.categories if c.name.lower() in ("person", "pedestrian")}
        if len(file.categories) > 1 and not persons:
            raise UserError(f"{path}: none of its categories is named 'person' or 'pedestrian'")
        others = {category.id for category in file.categories} - persons if persons else set()
        people = defaultdict(list)
        for annotation in file.annotations:
            if annotation.category_id not in others and not annotation.iscrowd:
                people[annotation.image_id].append(annotation)
        if stray := people.keys() - {image.id for image in file.images}:
            raise UserError(f"{path}: annotations name the image_id {some(stray)}, which no image has")
        return [
            make_scene(
                self._frame(image),
                corners(np.array([person.bbox for person in people[image.id]])),
                np.array([UNLABELLED if p.person_id is None else p.person_id for p in people[image.id]]),
                path,
                None if image.camera is None else str(image.camera),
            )
            for image in file.images
        ]

    def _listed_queries(self, file: _File, listed: list[int | str]) -> list[Query]:
        frames = {image.id: self._frame(image) for image in file.images}
        labelled = {
            a.id: Query(frames[a.image_id], tuple(corners(np.array(a.bbox))[0].tolist()), a.person_id)
            for a in file.annotations
            if a.person_id is not None and a.person_id >= 0 and a.image_id in frames
        }
        if stray := [query for query in listed if query not in labelled]:
            raise UserError(f"{self._path('test')}: the query {some(stray)} is not a labelled annotation's id")
        return [labelled[query] for query in listed]
