"""Footage without annotations: a video, or a folder with images and videos at any depth. It can be a target."""

from functools import cached_property
from pathlib import Path

from common.data.dataset import Dataset
from common.data.listing import FOOTAGE_SUFFIXES, IMAGE_SUFFIXES, OTHER_IMAGE_SUFFIXES, VIDEO_SUFFIXES, walk
from common.data.order import in_order
from common.data.scenes import Frame, Protocol, Scene
from common.data.video_frames import SECONDS_BETWEEN_FRAMES, video_frames
from common.runtime.errors import UserError, reading, some

ANNOTATION_SUFFIXES = (".json", ".csv", ".tsv", ".txt", ".xml", ".mat")


class ImageFolder(Dataset):
    format = "images"
    marks = ("image files", "videos")

    @classmethod
    def recognises(cls, folder: Path) -> bool:
        return any(path.suffix.lower() in FOOTAGE_SUFFIXES for path in walk(folder))

    @property
    def labelled(self) -> bool:
        return False

    @property
    def scorable(self) -> bool:
        return False

    def train_frames(self) -> list[Frame]:
        return list(self._frames)

    def train_scenes(self) -> list[Scene]:
        raise self._no_labels()

    def read_protocol(self, name: str) -> Protocol:
        raise self._no_labels()

    @cached_property
    def _files(self) -> list[Path]:
        with reading(self.root, "dataset folder"):
            return [self.file] if self.file else list(walk(self.root))

    @cached_property
    def _frames(self) -> list[Frame]:
        frames = []
        for path in self._files:
            name, suffix = path.relative_to(self.root).as_posix(), path.suffix.lower()
            camera = name.partition("/")[0] if "/" in name else None
            if suffix in IMAGE_SUFFIXES:
                frames.append(Frame(name, path, camera))
            elif suffix in VIDEO_SUFFIXES or self.file:
                frames += video_frames(path, "" if self.file else f"{name}/", camera)
                self.omissions.remarks.add(f"Videos give one frame every {SECONDS_BETWEEN_FRAMES:g} s.")
            elif suffix in OTHER_IMAGE_SUFFIXES:
                self.omissions.note("images", f"{suffix} is not read; convert to JPEG or PNG", name, suspect=True)
            elif suffix in ANNOTATION_SUFFIXES:
                self.omissions.note("files", "not annotations in a known layout", name)
            else:
                self.omissions.note("files", "neither an image nor a video", name)
        return in_order(frames)

    def _no_labels(self) -> UserError:
        unread = [path.relative_to(self.root) for path in self._files if path.suffix.lower() in ANNOTATION_SUFFIXES]
        hint = f". No known layout of annotations fits {some(unread, 3)}: see docs/data.md." if unread else ""
        return UserError(
            f"{self.location}: it holds images without annotations, so it can only be a target to adapt to{hint}"
        )
