"""What every format's reader provides."""

from abc import ABC, abstractmethod
from collections import defaultdict
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from common.data.scenes import UNLABELLED, Frame, Protocol, Query, Scene
from common.data.validation import VALIDATION, hold_out
from common.runtime.errors import UserError


class Dataset(ABC):
    """A folder in a known format. Each method opens only the files that it needs."""

    format: ClassVar[str]
    marks: ClassVar[tuple[str, ...]]  # what identifies the format: by default any one of these paths
    protocols: ClassVar[tuple[str, ...]] = ("all-cameras", "cross-camera")  # the default comes first
    subsets: ClassVar[tuple[str, ...]] = ()  # those with only some of the queries
    labelled: ClassVar[bool] = True

    def __init__(self, root: Path, name: str, file: Path | None = None) -> None:
        self.root = root
        self.name = name
        self.file = file  # the annotation file, if the user named one

    @classmethod
    def recognises(cls, folder: Path) -> bool:
        return any((folder / mark).exists() for mark in cls.marks)

    @property
    def scorable(self) -> bool:
        """Whether it has a test split to score on."""
        return True

    def drawn(self) -> dict[str, Any] | None:
        """The splits and queries that were drawn because the folder gives none, for the run's folder."""
        return None

    @property
    def synthetic(self) -> bool:
        return False

    @abstractmethod
    def train_frames(self) -> list[Frame]:
        """The training images, in an order that does not depend on their boxes or identities."""

    @abstractmethod
    def train_scenes(self) -> list[Scene]:
        """The same images with their annotations."""

    @abstractmethod
    def read_protocol(self, name: str) -> Protocol:
        """The test images, queries and galleries of one of `protocols`."""

    def protocol(self, name: str | None = None) -> Protocol:
        name = name or self.protocols[0]
        if name == VALIDATION:
            return self.whole_gallery(name, *hold_out(self.train_scenes(), self.root))
        if name not in self.protocols:
            raise UserError(
                f"{self.root}: the {self.format} format has no protocol '{name}'. "
                f"Choose from {', '.join(self.protocols)}, {VALIDATION}."
            )
        protocol = self.read_protocol(name)
        if not protocol.true_matches.any():
            raise UserError(f"{self.root}: under '{name}' no query has a true match in its gallery")
        return protocol

    def whole_gallery(self, name: str, scenes: list[Scene], queries: list[Query]) -> Protocol:
        """Every test image but the query's own, and under `cross-camera` none of its camera."""
        position = {scene.frame.name: index for index, scene in enumerate(scenes)}
        if stray := [query.frame.name for query in queries if query.frame.name not in position]:
            raise UserError(f"{self.root}: the query image {stray[0]} is not among the test images")
        group = np.arange(len(scenes))
        if name == "cross-camera":
            if any(scene.camera is None for scene in scenes):
                raise UserError(f"{self.root}: 'cross-camera' needs a camera for every test image")
            group = np.unique([str(scene.camera) for scene in scenes], return_inverse=True)[1]
        own_group = group[[position[query.frame.name] for query in queries]]

        seen: dict[int, dict[int, int]] = defaultdict(dict)  # identity, image, the first such box
        count = 0
        for image, scene in enumerate(scenes):
            for row, identity in enumerate(scene.identities.tolist(), count):
                if identity != UNLABELLED:
                    seen[identity].setdefault(image, row)
            count += len(scene.boxes)
        tables = {identity: np.array(list(places.items())) for identity, places in seen.items()}
        nowhere = np.zeros((0, 2), np.int64)
        found = [tables.get(query.identity, nowhere) for query in queries]
        found = [table[group[table[:, 0]] != own] for table, own in zip(found, own_group, strict=True)]
        counts = np.array([len(table) for table in found], np.int64)
        images, rows = np.concatenate([nowhere, *found]).T
        return Protocol(
            name,
            scenes,
            queries,
            gallery=lambda query: group != own_group[query],
            match_query=np.repeat(np.arange(len(queries)), counts),
            match_image=images,
            match_box=np.concatenate([np.zeros((0, 4), np.float32), *(s.boxes for s in scenes)])[rows],
            true_matches=counts,
            context_sizes=(30, 4),
        )
