"""The interface between a dataset's files and the rest of the harness."""

import os
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from common.data.listing import CLUTTER, IMAGE_SUFFIXES
from common.data.omissions import Omissions
from common.data.protocols import CROSS_TIME, whole_gallery
from common.data.scenes import Frame, Protocol, Scene, make_scene
from common.data.validation import VALIDATION, hold_out
from common.runtime.errors import UserError, reading


class Dataset(ABC):
    """A reader of one format. Each method opens only the files that it needs.

    Most new readers are simpler as a `SceneList`, which has one method to write.

    Args:
        root: The dataset's folder.
        name: What logs and tables call it. The default is the folder's name.
        file: The one file in `root` to read, if the user named a file.
    """

    format: ClassVar[str] = "custom"
    marks: ClassVar[tuple[str, ...]] = ()  # paths within a folder, any one of which identifies the format
    protocols: ClassVar[tuple[str, ...]] = ("all-cameras", "cross-camera", CROSS_TIME)  # the default comes first
    subsets: ClassVar[tuple[str, ...]] = ()  # the protocols that have only some of the default one's queries

    def __init__(self, root: str | Path, name: str | None = None, file: Path | None = None) -> None:
        self.root = Path(root).expanduser().resolve()
        self.name = name or self.root.name
        self.file = file
        self.location = file or self.root  # the path that the user gave, which may lie above `root`
        self.omissions = Omissions()

    @classmethod
    def recognises(cls, folder: Path) -> bool:
        """Say whether a folder has this format's layout."""
        return any((folder / mark).exists() for mark in cls.marks)

    @property
    def labelled(self) -> bool:
        """Whether it has annotations at all."""
        return True

    @property
    def scorable(self) -> bool:
        """Whether it has a test split to score on."""
        return True

    @property
    def synthetic(self) -> bool:
        """Whether its images are rendered, which tables must say."""
        return False

    @abstractmethod
    def train_frames(self) -> list[Frame]:
        """Return the training images. Neither they nor their order may depend on boxes or identities."""

    @abstractmethod
    def train_scenes(self) -> list[Scene]:
        """Return the same images, in the same order, with their boxes and identities."""

    @abstractmethod
    def read_protocol(self, name: str) -> Protocol:
        """Return the test images, queries and galleries of one of `protocols`. `whole_gallery` builds most."""

    def protocol(self, name: str | None = None) -> Protocol:
        """Return the named protocol or the default one, and refuse one that could score nothing."""
        name = name or self.protocols[0]
        if name == VALIDATION:
            return whole_gallery(name, *hold_out(self.train_scenes(), self.root), self.root)
        if (CROSS_TIME if name.startswith(CROSS_TIME) else name) not in self.protocols:
            raise UserError(
                f"{self.root}: the {self.format} format has no protocol '{name}'. "
                f"Choose from {', '.join(self.protocols)}, {VALIDATION}."
            )
        protocol = self.read_protocol(name)
        if not protocol.true_matches.any():
            raise UserError(f"{self.root}: under '{name}' no query has a true match in its gallery")
        return protocol

    def drawn(self) -> dict[str, Any] | None:
        """Describe the splits and queries that were drawn because the data gives none, for the run's folder."""
        return None

    def survey(self) -> None:  # noqa: B027 (a reader need not have one)
        """Note in `omissions` the files that reading passes over. Only the accounting needs this."""

    def note_unlisted(self, folder: Path, listed: set[str]) -> None:
        """Count the images in a folder whose names are not among those `listed`."""
        self.omissions.images_named = len(listed)
        with reading(folder, "folder of images"):
            for name in sorted(set(os.listdir(folder)) - listed):  # noqa: PTH208 (a Path for each is slow)
                if name.lower().endswith(IMAGE_SUFFIXES) and not name.startswith(CLUTTER):
                    self.omissions.note("images", "in neither split", folder / name)

    def scene(self, frame: Frame, boxes: Any, identities: Any, origin: Path | None = None) -> Scene:
        """Make a checked scene. Boxes of no width or height are dropped, and counted in `omissions`.

        Args:
            frame: The image.
            boxes: (N, 4) x1, y1, x2, y2 in the pixels of the upright image.
            identities: (N,) integers. A negative one marks a bystander, whose identity is not known.
            origin: The annotation file, which messages name.
        """
        boxes = np.asarray(boxes, np.float64).reshape(-1, 4)
        scene = make_scene(frame, boxes, np.asarray(identities, np.int64), origin or self.root)
        self.omissions.note("boxes", "no width or height", frame.name, len(boxes) - len(scene.boxes))
        return scene
