"""A validation split, held out from the training identities."""

import zlib
from collections import defaultdict
from pathlib import Path

from common.data.scenes import UNLABELLED, Query, Scene
from common.runtime.errors import UserError

VALIDATION = "validation"
SHARE = 1 / 3  # of the training images, at most
QUERIES_PER_IDENTITY = 8


def hold_out(scenes: list[Scene], origin: Path) -> tuple[list[Scene], list[Query]]:
    """Return every image of some identities, and queries for those. The other images never show them.

    Identities are tried in the order of a hash, so the split is the same for every run.
    """
    seen: dict[int, dict[int, Query]] = defaultdict(dict)
    for image, scene in enumerate(scenes):
        for box, identity in zip(scene.boxes.tolist(), scene.identities.tolist(), strict=True):
            seen[identity].setdefault(image, Query(scene.frame, tuple(box), identity))
    images: set[int] = set()
    queries: list[Query] = []
    for identity in sorted(seen.keys() - {UNLABELLED}, key=lambda i: zlib.crc32(f"{VALIDATION} {i}".encode())):
        places = seen[identity]
        if len(places) > 1 and len(images) + len(places.keys() - images) <= SHARE * len(scenes):
            images.update(places)
            queries += list(places.values())[:: -(-len(places) // QUERIES_PER_IDENTITY)]
    if not queries:
        raise UserError(
            f"{origin}: no identity can be held out for validation. "
            "That needs one who is in at least two training images, and in at most a third of them."
        )
    return [scenes[image] for image in sorted(images)], queries
