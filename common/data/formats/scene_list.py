"""Datasets that are one list of scenes. Splits and queries that they do not give are drawn."""

import zlib
from abc import abstractmethod
from collections import Counter, defaultdict
from dataclasses import replace
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Any, ClassVar

import numpy as np

from common.data.dataset import Dataset
from common.data.listing import files, natural
from common.data.order import scenes_in_order
from common.data.protocols import whole_gallery
from common.data.scenes import UNLABELLED, Frame, Protocol, Query, Scene
from common.runtime.errors import UserError, some

TRAIN_SHARE = 0.6
SEED = 0  # not the run's, so that all runs share one test


class SceneList(Dataset):
    suffix: ClassVar[str]  # of the annotation file

    @classmethod
    def recognises(cls, folder: Path) -> bool:
        return bool(files(folder, cls.suffix))

    def annotation_files(self) -> dict[Path, str | None]:
        """One file, or one for each split, with the split that it is named after."""
        found = [self.file] if self.file else files(self.root, self.suffix)
        splits = {path: path.stem.lower() for path in found if path.stem.lower() in ("train", "test")}
        if not splits and len(found) > 1:
            raise UserError(f"{self.root}: it holds {some(path.name for path in found)}. Give the path of one.")
        return dict(splits) or {found[0]: None}

    def frame(self, written: str) -> Frame:
        """The image that an annotation names: relative to the dataset's folder, or to `images/` in it."""
        name = PureWindowsPath(written).as_posix()
        folder = self.root.parent if self.root.name == "annotations" else self.root
        places = (folder / name, folder / "images" / name, self.root / name)
        return Frame(name, next(filter(Path.exists, places), places[0]))

    @abstractmethod
    def read(self) -> dict[str | None, list[Scene]]:
        """The scenes under "train" and "test", or all under None."""

    @cached_property
    def _given(self) -> dict[str | None, list[Scene]]:
        return {split: sorted(own, key=lambda scene: natural(scene.frame.name)) for split, own in self.read().items()}

    @cached_property
    def _splits(self) -> tuple[list[Scene], list[Scene]]:
        given = self._given
        train, test = draw_split(given[None]) if None in given else (given.get("train", []), given.get("test", []))
        return scenes_in_order(train), scenes_in_order(test)

    @property
    def scorable(self) -> bool:
        return bool(draw_queries(self._splits[1]))

    def train_frames(self) -> list[Frame]:
        return [scene.frame for scene in self._splits[0]]

    def train_scenes(self) -> list[Scene]:
        return self._splits[0]

    def read_protocol(self, name: str) -> Protocol:
        return whole_gallery(name, self._splits[1], draw_queries(self._splits[1]), self.root)

    def drawn(self) -> dict[str, Any] | None:
        train, test = self._splits
        parts = {
            split: {scene.frame.name: scene.identities.tolist() for scene in scenes}
            for split, scenes in (("train", train), ("test", test))
        }
        return {"seed": SEED, **parts, "queries": describe(draw_queries(test))}


def draw_split(scenes: list[Scene]) -> tuple[list[Scene], list[Scene]]:
    """Each camera's first 60% train, which keeps neighbouring frames together and depends on no label.

    An identity stays labelled in one part only. Those that would serve in either are dealt out by the seed.
    """
    by_camera = defaultdict(list)
    for scene in scenes:
        by_camera[scene.frame.camera].append(scene)
    train, test = [], []
    for own in by_camera.values():
        cut = round(TRAIN_SHARE * len(own))
        train += own[:cut]
        test += own[cut:]
    taught, tested = (Counter(i for scene in part for i in set(scene.identities.tolist())) for part in (train, test))
    shared = sorted((taught.keys() & tested.keys()) - {UNLABELLED})
    either = sorted((i for i in shared if tested[i] > 1), key=lambda i: zlib.crc32(f"{SEED} {i}".encode()))
    to_test = either[1::2]
    return _unlabel(train, to_test), _unlabel(test, sorted(set(shared) - set(to_test)))


def _unlabel(scenes: list[Scene], identities: list[int]) -> list[Scene]:
    gone = set(identities)
    return [
        replace(scene, identities=np.array([UNLABELLED if i in gone else i for i in scene.identities.tolist()], int))
        for scene in scenes
    ]


def describe(queries: list[Query]) -> list[dict[str, Any]]:
    return [{"image": query.frame.name, "box": query.box, "identity": query.identity} for query in queries]


def draw_queries(scenes: list[Scene]) -> list[Query]:
    """One box of each identity that is in two images or more, chosen by a hash so that it never changes."""
    boxes: dict[int, dict[str, Query]] = defaultdict(dict)
    for scene in scenes:
        for box, identity in zip(scene.boxes.tolist(), scene.identities.tolist(), strict=True):
            boxes[identity].setdefault(scene.frame.name, Query(scene.frame, tuple(box), identity))
    return [
        min(places.values(), key=lambda query: zlib.crc32(f"{SEED} {query.identity} {query.frame.name}".encode()))
        for identity, places in sorted(boxes.items())
        if identity != UNLABELLED and len(places) > 1
    ]
