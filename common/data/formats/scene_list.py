"""The simplest way to write a reader: list the scenes, and let the splits, queries and protocols follow."""

from abc import abstractmethod
from functools import cached_property
from typing import Any

from common.data.dataset import Dataset
from common.data.formats.drawing import SEED, TRAIN_SHARE, draw_queries, draw_split
from common.data.listing import natural
from common.data.order import scenes_in_order
from common.data.protocols import whole_gallery
from common.data.scenes import Frame, Protocol, Query, Scene
from common.runtime.errors import UserError


class SceneList(Dataset):
    """A dataset that is read all at once. Its queries are drawn, and so is its split if it gives none."""

    @abstractmethod
    def read(self) -> list[Scene] | dict[str, list[Scene]]:
        """Read the annotations. This is called once.

        Returns:
            A scene for every image, in any order, each made by `self.scene`. If the data has a split of its own,
            return the scenes under the keys "train" and "test" instead.
        """

    @property
    def scorable(self) -> bool:
        if not self.queries and (scenes := self.test_scenes()):
            cause = "in the test split, which has nobody to search for"
            self.omissions.note("images", cause, scenes[0].frame.name, len(scenes))
        return bool(self.queries)

    def train_frames(self) -> list[Frame]:
        return [scene.frame for scene in self._splits[0]]

    def train_scenes(self) -> list[Scene]:
        return self._splits[0]

    def test_scenes(self) -> list[Scene]:
        return self._splits[1]

    @cached_property
    def queries(self) -> list[Query]:
        return draw_queries(self.test_scenes())

    def read_protocol(self, name: str) -> Protocol:
        return whole_gallery(name, self.test_scenes(), self.queries, self.root)

    def drawn(self) -> dict[str, Any] | None:
        splits = {"train": self.train_scenes(), "test": self.test_scenes()}
        identities = {
            split: {scene.frame.name: scene.identities.tolist() for scene in scenes} for split, scenes in splits.items()
        }
        return self.drawn_queries() | identities

    def drawn_queries(self) -> dict[str, Any]:
        queries = [{"image": query.frame.name, "box": query.box, "identity": query.identity} for query in self.queries]
        return {"seed": SEED, "queries": queries}

    @cached_property
    def _splits(self) -> tuple[list[Scene], list[Scene]]:
        given = self.read()
        if isinstance(given, dict):
            if unknown := given.keys() - {"train", "test"}:
                raise UserError(f"{type(self).__name__}.read returned the split {unknown.pop()!r}, not train or test")
            train, test = (_by_name(given.get(split, [])) for split in ("train", "test"))
        else:
            train, test, shared = draw_split(_by_name(given))
            self.omissions.remarks.add(f"The data gives no split, so each camera's first {TRAIN_SHARE:.0%} train.")
            self.omissions.note("identities", "in both splits, so a bystander in one", "the drawn split", shared)
        return scenes_in_order(train), scenes_in_order(test)


def _by_name(scenes: list[Scene]) -> list[Scene]:
    return sorted(scenes, key=lambda scene: natural(scene.frame.name))
