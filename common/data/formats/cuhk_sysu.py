"""CUHK-SYSU (Xiao et al., CVPR 2017)."""

from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np

from common.data.dataset import Dataset
from common.data.formats.coco import COCO
from common.data.formats.matlab import matlab_variable
from common.data.scenes import UNLABELLED, Frame, Protocol, Query, Scene, corners
from common.runtime.errors import UserError

CONTEXT_SIZES = (10, 3)  # SeqNet's
IMAGES = "Image/SSM"
# A protocol's file under annotation/test, and the variable in it.
LISTS = {
    **{f"gallery-{n}": (f"train_test/TestG{n}.mat", f"TestG{n}") for n in (100, 50, 500, 1000, 2000, 4000)},
    "gallery-all": ("train_test/TestG50.mat", "TestG50"),
    "occlusion": ("subset/Occlusion.mat", "Occlusion1"),
    "resolution": ("subset/Resolution.mat", "Test_Size"),
}


class CUHKSYSU(Dataset):
    format = "cuhk-sysu"
    marks = ("annotation/Images.mat", "annotation/pool.mat", IMAGES)
    protocols = tuple(LISTS)
    subsets = ("occlusion", "resolution")

    @classmethod
    def recognises(cls, folder: Path) -> bool:
        """The images alone count too, so that a missing annotation folder is named, unless a conversion replaces it."""
        present = [mark for mark in cls.marks if (folder / mark).exists()]
        return not COCO.recognises(folder) if present == [IMAGES] else bool(present)

    def train_frames(self) -> list[Frame]:
        return [self._frame(name) for name in sorted(self._boxes.keys() - set(self._test_names))]

    def train_scenes(self) -> list[Scene]:
        scenes = {frame.name: self._scene(frame.name) for frame in self.train_frames()}
        path = self.root / "annotation/test/train_test/Train.mat"
        with matlab_variable(path, "Train") as people:
            for identity, person in enumerate(people.ravel()):
                for name, box, *_ in person[0, 0][2].ravel():
                    if name.item() not in scenes:
                        raise UserError(f"{path}: {name.item()} is not among the training images")
                    scene = scenes[name.item()]
                    scene.identities[np.flatnonzero((scene.boxes == corners(box)).all(1))[:1]] = identity
        return list(scenes.values())

    def read_protocol(self, name: str) -> Protocol:
        file, variable = LISTS[name]
        path = self.root / "annotation/test" / file
        scenes = [self._scene(image) for image in self._test_names]
        position = {image: index for index, image in enumerate(self._test_names)}
        queries, galleries, true_matches = [], [], []
        matches: list[tuple[int, int]] = []
        boxes = []
        with matlab_variable(path, variable) as entries:
            for index, entry in enumerate(entries.ravel()):
                query, listed = entry["Query"][0, 0], entry["Gallery"].ravel()
                query_image = query["imname"].item()
                queries.append(Query(self._frame(query_image), tuple(corners(query["idlocate"])[0].tolist()), index))
                try:
                    images = [position[image.item()] for image in listed["imname"]]
                except KeyError as error:
                    raise UserError(f"{path}: the gallery image {error} is not in pool.mat") from error
                places = listed["idlocate"]
                positives = [k for k, box in enumerate(places) if box.size]
                gallery = np.zeros(len(scenes), bool)
                gallery[images] = True
                if name == "gallery-all":
                    gallery = np.arange(len(scenes)) != position.get(query_image)
                    positives = [k for k in positives if gallery[images[k]]]
                galleries.append(gallery)
                true_matches.append(len(positives))
                for k in positives:
                    if images.index(images[k]) == k:  # an image listed twice is scored once
                        matches.append((index, images[k]))
                        boxes.append(places[k].reshape(4))
        match_query, match_image = np.array(matches, np.int64).reshape(-1, 2).T
        match_box = corners(np.array(boxes)).astype(np.float32)
        return Protocol(
            name,
            scenes,
            queries,
            gallery=galleries.__getitem__,
            match_query=match_query,
            match_image=match_image,
            match_box=match_box,
            true_matches=np.array(true_matches, np.int64),
            context_sizes=CONTEXT_SIZES,
            sampled=True,
        )

    def survey(self) -> None:
        with suppress(UserError):  # scoring needs no images
            self.note_unlisted(self.root / IMAGES, set(self._boxes))

    @cached_property
    def _test_names(self) -> list[str]:
        with matlab_variable(self.root / "annotation/pool.mat", "pool") as names:
            return [name.item() for name in names.ravel()]

    @cached_property
    def _boxes(self) -> dict[str, np.ndarray]:
        with matlab_variable(self.root / "annotation/Images.mat", "Img") as images:
            return {
                name.item(): corners(np.array([person[0] for person in people.ravel()]))
                for name, _, people in images.ravel().tolist()
            }

    def _frame(self, name: str) -> Frame:
        return Frame(name, self.root / IMAGES / name)

    def _scene(self, name: str) -> Scene:
        path = self.root / "annotation/Images.mat"
        if name not in self._boxes:
            raise UserError(f"{path}: it lacks the test image {name}, which pool.mat lists")
        boxes = self._boxes[name]
        return self.scene(self._frame(name), boxes, np.full(len(boxes), UNLABELLED), path)
