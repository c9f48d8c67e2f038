"""PRW (Zheng et al., CVPR 2017). Boxes are rounded as in SeqNet's reader, so that scores carry over."""

import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np

from common.data.cache import FileCache
from common.data.dataset import Dataset
from common.data.formats.matlab import matlab_variable
from common.data.order import with_prw_time
from common.data.protocols import whole_gallery
from common.data.scenes import Frame, Protocol, Query, Scene, corners
from common.runtime.errors import UserError, reading
from common.runtime.files import read_annotation


def _read_rows(path: Path) -> list[list[float]]:
    with matlab_variable(path, "box_new", "anno_file", "anno_previous") as table:
        return table.reshape(len(table), 5).astype(np.float64).tolist()


# Each frame has a MATLAB file of its own, and parsing them all takes seconds.
_rows = FileCache("prw-rows-1", _read_rows)


class PRW(Dataset):
    format = "prw"
    marks = ("frame_test.mat", "frame_train.mat", "query_info.txt")

    def train_frames(self) -> list[Frame]:
        return self._frames("train")

    def train_scenes(self) -> list[Scene]:
        return self._scenes("train")

    def read_protocol(self, name: str) -> Protocol:
        queries = self._queries()
        return whole_gallery(name, self._scenes("test"), queries, self.root)

    def survey(self) -> None:
        with suppress(UserError):  # a job may need only one of the splits
            listed = {f"{stem}.jpg" for split in ("train", "test") for stem in self._stems(split)}
            self.note_unlisted(self._images, listed)

    @cached_property
    def _images(self) -> Path:
        return self.root / "frames"

    def _stems(self, split: str) -> list[str]:
        with matlab_variable(self.root / f"frame_{split}.mat", f"img_index_{split}") as stems:
            return [stem.item() for stem in stems.ravel()]

    def _frame(self, stem: str) -> Frame:
        camera = re.search(r"c(\d)", stem)
        return with_prw_time(Frame(f"{stem}.jpg", self._images / f"{stem}.jpg", camera[1] if camera else None))

    def _frames(self, split: str) -> list[Frame]:
        return [self._frame(stem) for stem in self._stems(split)]

    def _scenes(self, split: str) -> list[Scene]:
        scenes, folder = [], self.root / "annotations"
        for frame in self._frames(split):
            path = folder / f"{frame.name}.mat"
            with reading(path, "MATLAB annotation file"):
                rows = np.array(_rows.of(path)).reshape(-1, 5)
            scenes.append(self.scene(frame, np.trunc(corners(np.maximum(rows[:, 1:], 0))), rows[:, 0], path))
        _rows.save()
        return scenes

    def _queries(self) -> list[Query]:
        path = self.root / "query_info.txt"
        with reading(path, "query list"):
            lines = read_annotation(path).decode("utf-8-sig").splitlines()
        queries = []
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                identity, x, y, w, h, stem = line.split()
                box = corners(np.array([float(x), float(y), float(w), float(h)]))[0]
                queries.append(Query(self._frame(stem), tuple(max(int(v), 0) for v in box), int(identity)))
            except (ValueError, OverflowError) as error:
                raise UserError(f"{path}, line {number}: expected 'id x y w h name', got {line!r}") from error
        return queries
