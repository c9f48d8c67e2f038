"""The names under which annotation tools write splits, identities, cameras and classes. Every reader uses these."""

import re
import unicodedata
from collections.abc import Mapping
from decimal import Decimal
from functools import lru_cache
from pathlib import Path
from typing import Literal

from common.data.omissions import Omissions
from common.runtime.errors import UserError, some

# What a box is taken for. A detection of an ignored person, or within a crowd, is neither right nor wrong.
Role = Literal["person", "ignored", "crowd", "other"]

SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
    "trainval": "trainval",
}
# Case and punctuation do not count in the names of fields and classes. Of a file's fields, the earliest here counts.
# One value of these is one person throughout a dataset.
PERSON_FIELDS = ("person_id", "identity", "pid", "global_id", "identity_id", "reid", "id")
# These are counted afresh in each recording.
TRACK_FIELDS = ("track_id", "tracking_id", "tracker_id", "instance_id", "object_id", "index")
CAMERA_FIELDS = ("camera", "camera_id", "cam_id", "cam")
ROLES: dict[str, Role] = {
    **dict.fromkeys(["person", "persons", "people", "pedestrian", "pedestrians", "human", "humans"], "person"),
    **dict.fromkeys(["staticperson", "persononvehicle", "distractor", "reflection"], "ignored"),
    **dict.fromkeys(["crowd", "ignore", "ignoredregion", "ignoredregions"], "crowd"),
    **dict.fromkeys(["car", "vehicle", "truck", "bus", "bicycle", "motorbike", "motorcycle", "face", "head"], "other"),
}
NUMBERED_PERSON = re.compile(r"(?:person|pedestrian|pid|id)(\d+)")  # a class for each identity, such as person_7
NOTHING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "unknown", "-", "\\n"}
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d{1,2})?", re.IGNORECASE)


@lru_cache(maxsize=1024)
def plain(name: str) -> str:
    """Return a name in lower case, with only its letters and digits."""
    return re.sub(r"[\W_]", "", name.lower())


def split_of_folder(name: str) -> str | None:
    """Return the split that a folder is named after, as `valid` and `train2017` are, and `train station` is not."""
    return SPLITS.get(re.sub(r"(\d+|set)$", "", plain(name)))


def split_of_file(stem: str) -> tuple[str | None, str]:
    """Return the split that a file is named after and the rest of its name: `instances_val` is val of `instances`."""
    parts = re.split(r"([a-z]+)", re.sub(r"train[\W_]val(?![a-z])", "trainval", stem.lower()))
    for index, part in enumerate(parts):
        if part in SPLITS:
            return SPLITS[part], plain("".join(parts[:index] + parts[index + 1 :]))
    return None, plain(stem)


def splits_in_use(given: set[str]) -> dict[str, str]:
    """Say which of the `given` splits trains and which is scored, as in {"trainval": "train", "test": "test"}."""
    # Val is scored only for want of a test split, and then trainval, which holds it, is the last choice.
    choices = {"train": ["trainval", "train"] if "test" in given else ["train", "trainval"], "test": ["test", "val"]}
    chosen = {use: next((split for split in splits if split in given), None) for use, splits in choices.items()}
    return {split: use for use, split in chosen.items() if split}


def label(value: object) -> str | None:
    """Return an identity or a camera as text. 7, 7.0 and 007 are one label, but 1.1 and 1.10 are two.

    A negative number, and the usual words for a missing value, are no label.
    """
    if type(value) is int:
        return str(value) if value >= 0 else None
    text = str(value).strip()
    if not NUMBER.fullmatch(text):
        return None if text.lower() in NOTHING else unicodedata.normalize("NFC", text)
    number = Decimal(text := text.replace(",", "."))
    if number < 0:
        return None
    return str(int(number)) if number == int(number) else text


def role_of(name: str) -> Role | None:
    return "person" if NUMBERED_PERSON.fullmatch(plain(name)) else ROLES.get(plain(name))


def class_roles[Key](names: Mapping[Key, str], origin: Path, omissions: Omissions) -> dict[Key, Role]:
    """Give each of a file's classes its role. A lone class of unknown name is taken for people, with a remark."""
    roles = {key: role_of(name) for key, name in names.items()}
    if not roles or "person" in roles.values():
        return {key: role or "other" for key, role in roles.items()}
    if list(roles.values()) != [None]:
        raise UserError(
            f"{origin}: none of its categories ({some(names.values())}) is named 'person' or 'pedestrian'. "
            "Rename the one that holds people or, if each is one person, rename them person_1, person_2 and so on."
        )
    omissions.remarks.add(f"The only class, '{some(names.values())}', is taken for people.")
    return dict.fromkeys(roles, "person")


def why_left_out(role: Role, name: str) -> str:
    """Word the cause for which the boxes of a class are not among the people."""
    return f"class {name}, " + ("which is not people" if role == "other" else "whose detection is no error")
