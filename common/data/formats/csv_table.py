"""A CSV with a row for each box: image, box and identity, and optionally camera, split, class and time."""

import sys
from array import array
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path, PureWindowsPath

import numpy as np

from common.data.formats.annotation_files import AnnotationFiles, once_per_file
from common.data.formats.csv_rows import CENTRE_AND_SIZE, CORNERS, box_layout, number, read_rows, resembles_boxes
from common.data.formats.tracks import remark_on_tracks, track_scope
from common.data.formats.vocabulary import NOTHING, SPLITS, Role, label, role_of, splits_in_use, why_left_out
from common.data.images import check_images
from common.data.listing import natural
from common.data.scenes import UNLABELLED, Frame, Scene
from common.runtime.errors import UserError

LARGEST_FRACTION = 2  # a table whose every coordinate is below this cannot be in pixels


@dataclass
class _Image:
    """The rows of one image."""

    split: str | None
    camera: str | None
    seconds: float | None
    stated_size: tuple[int, int] | None = None
    boxes: array = field(default_factory=lambda: array("d"))  # corners, four numbers to a box
    people: list[str | None] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Table:
    images: dict[str, _Image]
    layout: tuple[str, ...]  # the columns of a box


class CSV(AnnotationFiles):
    """Identities are any text. They are numbered in their natural order, across all the files."""

    format = "csv"
    marks = ("one .csv, or one for each split, such as train.csv and test.csv",)
    suffixes = (".csv", ".tsv")

    @classmethod
    def resembles(cls, path: Path) -> bool:
        return resembles_boxes(path)

    def image_names(self, path: Path) -> list[str]:
        return list(self._table(path).images)

    def read(self) -> list[Scene] | dict[str, list[Scene]]:
        images = [image for path in self.annotation_files.values() for image in self._table(path).images.values()]
        people = sorted({person for image in images for person in image.people if person}, key=natural)
        identities = {None: UNLABELLED} | {person: identity for identity, person in enumerate(people)}
        by_split = defaultdict(list)
        for split, path in self.annotation_files.items():
            for image, scene in zip(self._table(path).images.values(), self._scenes(path, identities), strict=True):
                by_split[image.split or split or ""].append(scene)
        if set(by_split) == {""}:
            return by_split[""]
        in_use = splits_in_use(set(by_split))
        for split in by_split.keys() - in_use.keys():
            scenes = by_split[split]
            self.omissions.note(
                "images", f"in the split '{split}', which is not used", scenes[0].frame.name, len(scenes)
            )
        return {use: by_split[split] for split, use in in_use.items()}

    @once_per_file
    def _table(self, path: Path) -> _Table:
        images: dict[str, _Image] = {}
        layout = None
        sightings: set[tuple[str, str | None, str]] = set()
        file_name = self._short(path)
        for line, row in read_rows(path):
            layout = layout or box_layout(row) or CORNERS
            try:
                name, image = _image_of(row, images)
                person = label(row.get("id", ""))
                if "id" not in row and (track := label(row["track"])):
                    scope = track_scope(name, image.camera, label(row.get("video", "")))
                    sightings.add((scope, image.camera, track))
                    person = f"{file_name} {scope} {track}"  # each file counts its tracks afresh too
                _add_box(image, row, layout, person)
            except ValueError as error:
                raise UserError(f"{path}, line {line}: {error}") from error
        if layout is None:
            raise UserError(f"{path}: it has a header but no rows")
        remark_on_tracks(sightings, self.omissions)
        return _Table({PureWindowsPath(name).as_posix(): image for name, image in images.items()}, layout)

    def _scenes(self, path: Path, identities: dict[str | None, int]) -> list[Scene]:
        table, paths = self._table(path), self.image_paths(path)
        frames = [_frame(name, paths[name], image) for name, image in table.images.items()]
        all_boxes = self._in_pixels(path, frames)
        roles_by_class = _class_roles({name for image in table.images.values() for name in image.classes})
        scenes = []
        for frame, boxes, image in zip(frames, all_boxes, table.images.values(), strict=True):
            roles = np.array([roles_by_class[name] for name in image.classes], str)
            for name, count in Counter(image.classes).items():
                if roles_by_class[name] != "person":
                    self.omissions.note("boxes", why_left_out(roles_by_class[name], name), frame.name, count)
            people = np.array([identities[person] for person in image.people], np.int64)
            scene = self.scene(frame, boxes[roles == "person"], people[roles == "person"], path)
            ignored, crowds = boxes[roles == "ignored"], boxes[roles == "crowd"]
            scenes.append(replace(scene, ignored=ignored, crowds=crowds, stated_size=image.stated_size))
        return scenes

    def _in_pixels(self, path: Path, frames: list[Frame]) -> list[np.ndarray]:
        """Return each image's boxes. Fractions of the image are multiplied by its size."""
        table = self._table(path)
        boxes = [np.array(image.boxes).reshape(-1, 4) for image in table.images.values()]
        every_box = np.concatenate(boxes)
        if not len(every_box) or every_box.max() >= LARGEST_FRACTION:
            return boxes
        # YOLO's fractions are of the centre. That reading is ruled out only if it puts a box outside its image.
        as_centred = every_box[:, :2] - (every_box[:, 2:] - every_box[:, :2]) / 2
        if table.layout[0] == "x" and not (as_centred.min() < -0.01 and every_box.max() <= 1.01):
            raise UserError(
                f"{path}: its boxes are fractions of the image, and x, y may be the top left corner or the centre. "
                "Rename those columns to x1, y1 for the corner, or to cx, cy for the centre."
            )
        self.omissions.remarks.add(f"The boxes of {path.name} are read as fractions of the image.")
        sizes = check_images(frames)
        return [fractions * ([size.width, size.height] * 2) for fractions, size in zip(boxes, sizes, strict=True)]


def _class_roles(names: set[str]) -> dict[str, Role]:
    """A column such as `label` may hold anything, so it counts as a class only if some value in it means people."""
    if "person" not in map(role_of, names):
        return dict.fromkeys(names, "person")
    return {name: (role_of(name) or "other") if name else "person" for name in names}


def _frame(name: str, path: Path, image: _Image) -> Frame:
    if image.seconds is None:
        return Frame(name, path, image.camera)
    sequence = f"{image.camera}:{name.rpartition('/')[0]}"
    return Frame(name, path, image.camera, sequence, round(1000 * image.seconds), image.seconds)


def _image_of(row: dict[str, str], images: dict[str, _Image]) -> tuple[str, _Image]:
    """Return the name and the entry of a row's image. The image is added to `images` at its first row."""
    if not row["image"]:
        raise ValueError("the image is missing")
    split = SPLITS.get(row.get("split", "").lower())
    if "split" in row and split is None:
        raise ValueError(f"the split is '{row['split']}', not train, val or test")
    name, camera = row["image"].replace("\\", "/"), label(row.get("camera", ""))
    if name not in images:
        timed = row.get("seconds", "").lower() not in NOTHING
        images[name] = _Image(split, camera, number("seconds", row["seconds"]) if timed else None)
    image = images[name]
    if (image.split, image.camera) != (split, camera):
        raise ValueError(f"{row['image']} has another split or camera on an earlier line")
    return name, image


def _add_box(image: _Image, row: dict[str, str], layout: tuple[str, ...], person: str | None) -> None:
    if person is None and all(row[column].lower() in NOTHING for column in layout):  # an image without people
        return
    x, y, third, fourth = (number(column, row[column]) for column in layout)
    if layout is CENTRE_AND_SIZE:
        x, y = x - third / 2, y - fourth / 2
    right, bottom = (third, fourth) if layout is CORNERS else (x + third, y + fourth)
    if right < x or bottom < y:
        raise ValueError(f"the box {', '.join(layout)} has a negative size. Sizes go in columns x, y, w, h.")
    image.boxes.extend((x, y, right, bottom))
    image.people.append(person and sys.intern(person))
    image.classes.append(sys.intern(row.get("class", "")))
    image.stated_size = _stated_size(row, layout, right - x, bottom - y) or image.stated_size


def _stated_size(row: dict[str, str], layout: tuple[str, ...], width: float, height: float) -> tuple[int, int] | None:
    """Return the size that a row gives its image. Beside corners, that is w and h, unless they fit the box."""

    def size_in(*columns: str) -> tuple[int, int] | None:
        first, second = (int(text) if (text := row.get(column, "")).isdecimal() else 0 for column in columns)
        return (first, second) if first and second else None

    if "image width" in row:
        return size_in("image width", "image height")
    size = size_in("w", "h") if layout is CORNERS and "w" in row else None
    return size if size and max(abs(size[0] - width), abs(size[1] - height)) > 2 else None
