"""Splits and queries for data that gives none. They depend on no run's seed, so all runs share one test."""

import zlib
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from common.data.scenes import UNLABELLED, Query, Scene

TRAIN_SHARE = 0.6
SEED = 0


def draw_split(scenes: list[Scene]) -> tuple[list[Scene], list[Scene], int]:
    """Let each camera's first 60% train, which keeps neighbouring frames together and depends on no label.

    An identity that is in both parts stays labelled in only one. Those that would serve in either are dealt out
    by a hash. The result is the training scenes, the test scenes, and the number of identities in both.
    """
    by_camera = defaultdict(list)
    for scene in scenes:
        by_camera[scene.frame.camera].append(scene)
    train, test = [], []
    for footage in by_camera.values():
        cut = round(TRAIN_SHARE * len(footage))
        train += footage[:cut]
        test += footage[cut:]
    in_train, in_test = _image_counts(train), _image_counts(test)
    shared = (in_train.keys() & in_test.keys()) - {UNLABELLED}
    searchable = sorted(identity for identity in shared if in_test[identity] > 1)
    to_test = set(sorted(searchable, key=lambda identity: zlib.crc32(f"{SEED} {identity}".encode()))[1::2])
    return _unlabel(train, to_test), _unlabel(test, shared - to_test), len(shared)


def draw_queries(scenes: list[Scene]) -> list[Query]:
    """Choose one box of each identity that is in two images or more, by a hash, in the order of the identities."""
    chosen: dict[int, tuple[int, Scene, int]] = {}
    for scene in scenes:
        name = scene.frame.name.encode(errors="surrogateescape")
        for row, identity in enumerate(scene.identities.tolist()):
            lot = zlib.crc32(b"%d %d %s" % (SEED, identity, name))
            if identity not in chosen or lot < chosen[identity][0]:
                chosen[identity] = lot, scene, row
    counts = _image_counts(scenes)
    return [
        Query(scene.frame, tuple(scene.boxes[row].tolist()), identity)
        for identity, (_, scene, row) in sorted(chosen.items())
        if identity != UNLABELLED and counts[identity] > 1
    ]


def _image_counts(scenes: list[Scene]) -> Counter[int]:
    return Counter(identity for scene in scenes for identity in set(scene.identities.tolist()))


def _unlabel(scenes: list[Scene], identities: set[int]) -> list[Scene]:
    def kept(scene: Scene) -> np.ndarray:
        return np.array([UNLABELLED if i in identities else i for i in scene.identities.tolist()], np.int64)

    return [replace(scene, identities=kept(scene)) for scene in scenes]
