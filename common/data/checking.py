"""Checking a whole dataset, and listing every fault where a run would stop at the first."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from common.data.accounting import Account, identities, take_account
from common.data.dataset import Dataset
from common.data.images import check_boxes, image_info, remember_images
from common.data.scenes import NO_BOXES, UNLABELLED, Frame, Protocol, Scene
from common.runtime.errors import UserError, some
from common.runtime.progress import track

# The counts that the datasets' authors give.
OFFICIAL = {
    "prw": {
        "train": {"images": 5704, "boxes": 18048, "identities": 483},
        "test": {"images": 6112, "boxes": 25062, "queries": 2057},
    },
    "cuhk-sysu": {"train": {"images": 11206, "identities": 5532}, "test": {"images": 6978, "queries": 2900}},
}


@dataclass(frozen=True)
class Findings:
    format: str
    splits: dict[str, dict[str, int]]
    official: dict[str, dict[str, int]] | None
    account: Account
    faults: list[str]  # each would stop a run
    warnings: list[str]  # none would
    sound_scenes: list[Scene]  # those whose image can be read and fits its boxes


def check_dataset(dataset: Dataset) -> Findings:
    """Read both splits and every image. An annotated dataset is checked as a source as well as a target."""
    faults: list[str] = []

    @contextmanager
    def noting_faults() -> Iterator[None]:
        try:
            yield
        except UserError as error:
            faults.append(str(error))

    def is_sound(scene: Scene) -> bool:
        with noting_faults():
            check_boxes([scene])
            return True
        return False

    train: list[Scene] | list[Frame] | None = None
    protocol: Protocol | None = None
    with noting_faults():
        train = dataset.train_scenes() if dataset.labelled else dataset.train_frames()
    with noting_faults():
        protocol = dataset.protocol() if dataset.scorable else None
    account = Account({}, [], [], [])
    with noting_faults():
        account = take_account(dataset, train, protocol)

    splits = {split: {"images": 0, "boxes": 0, "identities": 0} | counts for split, counts in account.splits.items()}
    if protocol and "test" in splits:
        splits["test"]["queries_without_match"] = int((protocol.true_matches == 0).sum())
    train_scenes = [
        Scene(item, NO_BOXES, np.zeros(0, int)) if isinstance(item, Frame) else item for item in train or []
    ]
    test_scenes = protocol.scenes if protocol else []
    scenes = train_scenes + test_scenes
    with ThreadPoolExecutor() as pool:
        verdicts = track(pool.map(is_sound, scenes), len(scenes), "checking")
        sound = [scene for scene, verdict in zip(scenes, verdicts, strict=True) if verdict]
    remember_images()
    if shared := sorted({s.frame.path for s in train_scenes} & {s.frame.path for s in test_scenes}):
        faults.append(f"{dataset.location}: {len(shared):,} test images are training images too: {some(shared, 3)}")
    official = OFFICIAL.get(dataset.format)
    warnings = _oddities(train_scenes, test_scenes, sound) + _departures(splits, official or {})
    return Findings(dataset.format, splits, official, account, account.faults + sorted(set(faults)), warnings, sound)


def _oddities(train: list[Scene], test: list[Scene], sound: list[Scene]) -> list[str]:
    def repeats_an_identity(scene: Scene) -> bool:
        return len(identities([scene])) < (scene.identities != UNLABELLED).sum()

    def sticks_out(scene: Scene) -> bool:
        size = image_info(scene.frame)
        return bool((scene.boxes < -1).any() or (scene.boxes[:, 2:] > [size.width + 1, size.height + 1]).any())

    culprits: dict[str, list] = {
        "images give one identity to two people": [s.frame.name for s in train + test if repeats_an_identity(s)],
        "images have a box that sticks out": [scene.frame.name for scene in sound if sticks_out(scene)],
        "identities are in both splits": sorted(identities(train) & identities(test)),
    }
    return [f"{len(names):,} {oddity}: {some(names, 3)}" for oddity, names in culprits.items() if names]


def _departures(splits: dict[str, dict[str, int]], official: dict[str, dict[str, int]]) -> list[str]:
    return [
        f"{split} has {splits[split][unit]:,} {unit}; the official dataset has {number:,}"
        for split, counts in official.items()
        for unit, number in counts.items()
        if split in splits and splits[split][unit] != number
    ]
