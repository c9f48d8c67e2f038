"""Refusing runs that would learn from the labels of the images that they are scored on."""

from collections.abc import Container, Iterable

from common.data.images import image_info
from common.data.scenes import Frame, Protocol
from common.runtime.errors import UserError, some


def image_hash(frame: Frame) -> str:
    """Return a short hash of the image file's bytes."""
    return image_info(frame).digest[:8].hex()


def images_among(frames: Iterable[Frame], hashes: Container[str]) -> list[Frame]:
    return [frame for frame in frames if image_hash(frame) in hashes]


def refuse_scored_images(labelled: Iterable[Frame], protocol: Protocol) -> None:
    """Refuse labelled training images that are, byte for byte, images of the protocol."""
    scored = {image_hash(frame): frame for frame in protocol.frames}
    if copies := images_among(labelled, scored):
        pairs = (f"{frame.path} is {scored[image_hash(frame)].path}" for frame in copies)
        raise UserError(
            f"the run would train on the labels of {len(copies):,} of the images that it is scored on, which leaks "
            f"the answers. Byte for byte, {some(pairs, 2)}. Remove them from the training split."
        )
