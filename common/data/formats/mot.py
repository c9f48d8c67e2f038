"""MOTChallenge: one sequence's folder, or a folder of sequences. Each sequence is a camera."""

import io
from pathlib import Path

import numpy as np

from common.data.formats.scene_list import SceneList
from common.data.images import image_info
from common.data.listing import IMAGE_SUFFIXES, entries, files
from common.data.scenes import UNLABELLED, Frame, Scene, corners, make_scene, renumber
from common.runtime.errors import UserError, reading
from common.runtime.files import read_annotation

TRUTH = "gt/gt.txt"
IDS_PER_SEQUENCE = 10**6


def _sequences(folder: Path) -> list[Path]:
    return [path for path in (folder, *entries(folder)) if (path / TRUTH).is_file()]


class MOT(SceneList):
    format = "mot"
    marks = (TRUTH,)

    @classmethod
    def recognises(cls, folder: Path) -> bool:
        return bool(_sequences(folder))

    def read(self) -> dict[str | None, list[Scene]]:
        sequences = enumerate(_sequences(self.root))
        return {None: renumber([scene for index, folder in sequences for scene in self._scenes(folder, index)])}

    def _scenes(self, folder: Path, index: int) -> list[Scene]:
        path = folder / TRUTH
        with reading(folder / "img1", "folder of frames"):
            images = {int(image.stem): image for image in files(folder / "img1", *IMAGE_SUFFIXES)}
        if not images:
            raise UserError(f"{folder / 'img1'}: it holds no frames")
        frames = {number: Frame(image.relative_to(self.root).as_posix(), image) for number, image in images.items()}
        size = image_info(next(iter(frames.values())))
        with reading(path, "MOTChallenge ground truth"):
            lines = filter(str.strip, io.StringIO(read_annotation(path).decode("utf-8-sig"), newline=None))
            rows = np.loadtxt(lines, delimiter=",", ndmin=2)
            if rows.shape[1] < 6:
                raise ValueError("each row needs frame, id, x, y, width and height")
            if rows.shape[1] > 6:
                rows = rows[rows[:, 6] != 0]
            if rows.shape[1] == 9:
                rows = rows[rows[:, 7] == 1]  # pedestrians
            rows = rows[np.argsort(rows[:, 0], kind="stable")]
            # Tracks run on past the frame's edge. A box wholly outside becomes empty, and is dropped.
            boxes = corners(rows[:, 2:6]).clip(0, [size.width, size.height] * 2)
            identities = np.where(rows[:, 1] < 0, UNLABELLED, rows[:, 1] + index * IDS_PER_SEQUENCE)
            spans = {number: slice(*rows[:, 0].searchsorted([number, number + 1])) for number in frames}
            return [make_scene(frames[n], boxes[own], identities[own], path, folder.name) for n, own in spans.items()]
