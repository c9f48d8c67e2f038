"""Parsing a COCO file. Each annotation is cut down as soon as it is parsed, so masks and the like take no memory."""

import json
import struct
from collections import Counter
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from common.data.formats.vocabulary import CAMERA_FIELDS, PERSON_FIELDS, TRACK_FIELDS, label, plain
from common.runtime.errors import UserError, reading, some
from common.runtime.files import read_annotation

IDENTITY_FIELDS = PERSON_FIELDS + TRACK_FIELDS
IGNORE_FLAGS = ("ignore", "ignored", "outside")  # CVAT ends a track with a box that is "outside"
BOX = struct.Struct("4d")
Id = int | str | None


class Annotation(NamedTuple):
    id: Id
    image: Id
    category: Id
    box: bytes | str | None  # x, y, w, h packed as BOX; None if it has none; the text of one that is malformed
    identity_field: str | None  # the first of IDENTITY_FIELDS that it fills
    identity: Id
    crowd: bool
    ignored: bool  # marked so, or not visible at all


@dataclass(frozen=True)
class Image:
    id: Id
    written: str  # its file_name
    size: tuple[int, int] | None  # width and height
    camera: str | None
    video: str | None
    number: int | None
    seconds: float | None

    @cached_property
    def name(self) -> str:
        return PureWindowsPath(self.written).as_posix()


@dataclass(frozen=True)
class CocoFile:
    images: list[Image]  # in the order of their names
    annotations: list[Annotation] | None  # None if the file has no such key
    categories: dict[Id, str]
    queries: list[Id] | None  # ids of annotations
    synthetic: bool


def read_coco(path: Path) -> CocoFile:
    """Parse a file and check its images. Annotations are checked where they are used, which a target's never are."""
    with reading(path, "COCO file"):
        try:
            content = json.loads(read_annotation(path).decode("utf-8-sig"), object_hook=_cut_down)
        except MemoryError as error:
            raise UserError(f"{path}: out of memory. docs/data.md says how much a file of this size needs.") from error
        if not isinstance(content, dict) or not isinstance(content["images"], list):
            raise ValueError("it must be one object, with a list under 'images'")
        videos = {_id(video.get("id")): video for video in content.get("videos") or []}
        images = sorted((_image(entry, videos) for entry in content["images"] if entry), key=lambda i: i.written)
        for key, values in (("id", [i.id for i in images]), ("file_name", [i.name for i in images])):
            if repeated := [value for value, count in Counter(values).items() if count > 1]:
                raise UserError(f"{path}: several images have the {key} {some(repeated)}")
        info, queries = content.get("info"), content.get("queries")
        return CocoFile(
            images,
            content.get("annotations"),
            _categories(content.get("categories") or []),
            None if queries is None else [_id(query) for query in queries],
            synthetic=isinstance(info, dict) and info.get("synthetic") is True,
        )


def _id(value: Any) -> Id:
    """Make 7, 7.0 and "7" one id."""
    if value is None or type(value) is int:
        return value
    text = str(value)
    return int(whole) if (whole := text.removesuffix(".0")).isdecimal() and str(int(whole)) == whole else text


def _cut_down(entry: dict[str, Any]) -> Any:
    """Turn a JSON object into an `Annotation` if it is one, and leave any other as it is."""
    if "image_id" not in entry or ("file_name" in entry and "bbox" not in entry):
        return entry
    attributes = entry.get("attributes")
    annotation_id = entry.pop("id", None)  # among the attributes, though, `id` is an identity
    if isinstance(attributes, dict):
        entry = attributes | entry
    identity_field, identity = _identity(entry)
    return Annotation(
        _id(annotation_id),
        _id(entry["image_id"]),
        _id(entry.get("category_id")),
        _box(entry.get("bbox")),
        identity_field,
        identity,
        crowd=_is_set(entry.get("iscrowd")),
        ignored=any(_is_set(entry.get(flag)) for flag in IGNORE_FLAGS) or entry.get("visibility") == 0,
    )


def _is_set(flag: Any) -> bool:
    return flag in (1, "1", "true", "True")


def _identity(entry: dict[str, Any]) -> tuple[str | None, Id]:
    if entry.get("is_known") in (False, "false", "False"):  # GFN numbers its bystanders too
        return None, None
    for field, key in _keys_for(IDENTITY_FIELDS, tuple(entry)):
        if (identity := label(entry[key])) is not None:
            return field, _id(identity)
    return None, None


@lru_cache(maxsize=256)
def _keys_for(fields: tuple[str, ...], keys: tuple[str, ...]) -> list[tuple[str, str]]:
    """Pair each of `fields` with the keys that spell it. A file has few distinct sets of keys."""
    return [(field, key) for field in fields for key in keys if plain(key) == plain(field)]


def _box(values: Any) -> bytes | str | None:
    if not values or (isinstance(values, list) and None in values):
        return None
    try:
        return BOX.pack(*map(float, values)) if isinstance(values, list) else repr(values)
    except (ValueError, TypeError, OverflowError, struct.error):
        return repr(values)


def _image(entry: dict[str, Any], videos: dict[Id, dict[str, Any]]) -> Image:
    if not isinstance(entry, dict) or not isinstance(entry["file_name"], str):
        raise ValueError(f"the image {entry} has no file_name")
    width, height = (round(float(label(entry.get(side)) or 0)) for side in ("width", "height"))
    cameras = (label(entry[key]) for _, key in _keys_for(CAMERA_FIELDS, tuple(entry)))
    video = videos.get(_id(entry.get("video_id")), {})
    number, seconds = entry.get("frame_id"), entry.get("seconds")
    number = number if type(number) is int and number >= 0 else None
    rate = float(video.get("fps") or video.get("frame_rate") or 0)
    if seconds is None and number is not None and rate > 0:
        seconds = number / rate
    return Image(
        _id(entry["id"]),
        entry["file_name"],
        size=(width, height) if width > 0 and height > 0 else None,
        camera=next(filter(None, cameras), None),
        video=label(entry.get("video_id")),
        number=number,
        seconds=None if seconds is None else float(seconds),
    )


def _categories(entries: list[dict[str, Any]]) -> dict[Id, str]:
    """Name the categories. Roboflow lists the heading above its classes as one more, with nothing above it."""
    headings = {entry.get("supercategory") for entry in entries if entry.get("supercategory") != entry.get("name")}
    return {
        _id(entry["id"]): str(entry.get("name") or entry["id"])
        for entry in entries
        if not (entry.get("name") in headings and entry.get("supercategory") == "none")
    }
