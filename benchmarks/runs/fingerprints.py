"""Short hashes of what a run reads. They do not depend on where the files lie."""

import hashlib
from collections.abc import Iterable, Iterator

import numpy as np

from common.data.images import image_info
from common.data.scenes import Frame, Protocol, Scene


def fingerprint(parts: Iterable[bytes]) -> str:
    """Hash the parts. Records store the result, so the parts of unchanged data must never change."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(len(part).to_bytes(8) + part)
    return digest.hexdigest()[:16]


def frame_parts(frames: Iterable[Frame]) -> Iterator[bytes]:
    return (frame.name.encode(errors="surrogateescape") + image_info(frame).digest for frame in frames)


def scene_parts(scenes: list[Scene]) -> Iterator[bytes]:
    yield from frame_parts(scene.frame for scene in scenes)
    yield from (scene.boxes.tobytes() + scene.identities.tobytes() for scene in scenes)


def protocol_parts(protocol: Protocol) -> Iterator[bytes]:
    yield from scene_parts(protocol.scenes)
    yield from frame_parts(query.frame for query in protocol.queries)
    for index, query in enumerate(protocol.queries):
        yield repr(query.box).encode() + np.packbits(protocol.gallery(index)).tobytes()
    for array in (protocol.match_query, protocol.match_image, protocol.match_box, protocol.true_matches):
        yield array.tobytes()


def ignored_fingerprint(protocol: Protocol) -> str | None:
    """Hash the people and crowds that scoring ignores, if there are any. They change scores, but no weight."""
    if not any(len(scene.ignored) or len(scene.crowds) for scene in protocol.scenes):
        return None
    return fingerprint(boxes.tobytes() for scene in protocol.scenes for boxes in (scene.ignored, scene.crowds))
