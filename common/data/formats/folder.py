"""A plain folder of images, or of camera subfolders: enough for a target."""

from pathlib import Path

from common.data.dataset import Dataset
from common.data.listing import list_frames
from common.data.scenes import Frame, Protocol, Scene
from common.runtime.errors import UserError


class ImageFolder(Dataset):
    format = "images"
    marks = ("image files",)
    labelled = False

    @classmethod
    def recognises(cls, folder: Path) -> bool:
        return bool(list_frames(folder, depth=1))

    @property
    def scorable(self) -> bool:
        return False

    def train_frames(self) -> list[Frame]:
        return list_frames(self.root, depth=1)

    def train_scenes(self) -> list[Scene]:
        raise self._no_labels()

    def read_protocol(self, name: str) -> Protocol:
        raise self._no_labels()

    def _no_labels(self) -> UserError:
        return UserError(f"{self.root}: it holds images without annotations, so it can only be a target to adapt to")
