"""The order of frames in time, which tracking and the protocol `cross-time` need. No label is used."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise

from common.data.scenes import Frame, Scene

PRW_NAME = re.compile(r"(.*?\bc(\d)s\d+)_(\d+)\.\w+")  # c2s1_000451.jpg is camera 2, sequence 1, frame 451
PRW_FRAME_RATE = 25
CAMERA_IN_NAME = re.compile(r"(?<![a-z])cam(?:era)?[ _-]?0*(\d+)", re.IGNORECASE)  # cam2/0451.jpg
NUMBERED_NAME = re.compile(r"(.*?)(\d{1,18})\.\w+")


def sequences(frames: Iterable[Frame]) -> list[list[Frame]]:
    """Group frames by recording, each in the order of time. Frames that have no order are left out."""
    groups = defaultdict(list)
    for frame in frames:
        if frame.number is not None:
            groups[frame.sequence].append(frame)
    return [sorted(group, key=lambda frame: frame.number or 0) for group in groups.values()]


def with_prw_time(frame: Frame) -> Frame:
    """Fill in the camera, sequence and time that a name in PRW's style gives."""
    if frame.number is not None or not (name := PRW_NAME.fullmatch(frame.name)):
        return frame
    number = int(name[3])
    return Frame(frame.name, frame.path, frame.camera or name[2], name[1], number, number / PRW_FRAME_RATE)


def _with_named_camera(frame: Frame) -> Frame:
    camera = CAMERA_IN_NAME.search(frame.name) if frame.camera is None else None
    return replace(frame, camera=camera[1]) if camera else frame


def in_order(frames: list[Frame]) -> list[Frame]:
    """Give a camera and an order to the frames that lack them, where their names show them.

    Names of one camera that differ only in a final number are a sequence if most steps between the numbers are
    equal, as they are for frames taken from a video. Photographs that were dealt out to cameras fail that test.
    """
    frames = [_with_named_camera(with_prw_time(frame)) for frame in frames]
    candidates: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for index, frame in enumerate(frames):
        if frame.number is None and (name := NUMBERED_NAME.fullmatch(frame.name)):
            candidates[f"{frame.camera or ''}:{frame.sequence or ''}:{name[1]}"].append((int(name[2]), index))
    for sequence, members in candidates.items():
        steps = Counter(later - earlier for (earlier, _), (later, _) in pairwise(sorted(members)))
        if steps and 2 * max(steps.values()) > steps.total():
            for number, index in members:
                frames[index] = replace(frames[index], sequence=sequence, number=number)
    return frames


def scenes_in_order(scenes: list[Scene]) -> list[Scene]:
    """Do the same for the frames of scenes."""
    frames = in_order([scene.frame for scene in scenes])
    return [replace(scene, frame=frame) for scene, frame in zip(scenes, frames, strict=True)]
