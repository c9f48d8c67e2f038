"""Several labelled datasets as one source."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from common.data.dataset import Dataset
from common.data.scenes import UNLABELLED, Frame, Protocol, Scene, renumber
from common.runtime.errors import UserError


def pool(sources: Sequence[Dataset]) -> Dataset:
    """Return one dataset with the training splits of all the sources. A single source is returned as it is."""
    return sources[0] if len(sources) == 1 else Pool(sources)


class Pool(Dataset):
    """The members' training splits, one after another. No identity, camera or image name is shared between them."""

    format = "pool"

    def __init__(self, members: Sequence[Dataset]) -> None:
        super().__init__(members[0].root, "+".join(member.name for member in members))
        self.members = list(members)

    @property
    def scorable(self) -> bool:
        return False

    @property
    def synthetic(self) -> bool:
        return any(member.synthetic for member in self.members)

    def train_frames(self) -> list[Frame]:
        return [
            _set_apart(frame, number)
            for number, member in enumerate(self.members, 1)
            for frame in member.train_frames()
        ]

    def train_scenes(self) -> list[Scene]:
        pooled, first_identity = [], 0
        owners: dict[object, int] = {}
        for number, member in enumerate(self.members, 1):
            scenes = renumber(member.train_scenes())
            count = 1 + max((int(scene.identities.max(initial=UNLABELLED)) for scene in scenes), default=UNLABELLED)
            if not count:
                raise UserError(f"{member.location}: no person in its training split has an identity")
            for scene in scenes:
                # Its people would be taught as two identities each.
                if (owner := owners.setdefault(scene.frame.path.resolve(), number)) != number:
                    raise UserError(
                        f"{scene.frame.path}: the sources {self.members[owner - 1].location} and {member.location} "
                        "both have this image. Give only one of them."
                    )
                identities = np.where(scene.identities == UNLABELLED, UNLABELLED, scene.identities + first_identity)
                pooled.append(replace(scene, frame=_set_apart(scene.frame, number), identities=identities))
            first_identity += count
        return pooled

    def read_protocol(self, name: str) -> Protocol:
        raise UserError(f"{self.name}: pooled sources have no test split. Score on one of them at a time.")

    def drawn(self) -> dict[str, Any] | None:
        return {member.name: drawn for member in self.members if (drawn := member.drawn())} or None


def _set_apart(frame: Frame, number: int) -> Frame:
    """Prefix the member's number. Its name would do too, but renaming a folder must not change a fingerprint."""
    camera, sequence = (label and f"{number}/{label}" for label in (frame.camera, frame.sequence))
    return replace(frame, name=f"{number}/{frame.name}", camera=camera, sequence=sequence)
