"""Check a dataset: its format, counts and faults, and a contact sheet with its boxes."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import cli
from benchmarks.rendering import pictures
from benchmarks.rendering.tables import Table
from common.data.dataset import Dataset
from common.data.formats.recognition import open_dataset
from common.data.images import check_boxes, image_info, read_image
from common.data.scenes import UNLABELLED, Scene
from common.runtime.errors import UserError, some
from common.runtime.progress import track

# As the datasets' authors give them.
OFFICIAL = {
    "prw": {
        "train": {"images": 5704, "boxes": 18048, "identities": 483},
        "test": {"images": 6112, "boxes": 25062, "queries": 2057},
    },
    "cuhk-sysu": {"train": {"images": 11206, "identities": 5532}, "test": {"images": 6978, "queries": 2900}},
}
SHOWN = 12
FAULTS_LISTED = 20


def check(location: str | Path, sheet: Path | None = None) -> dict[str, Any]:
    """A fault would stop a run. A warning would not."""
    dataset = open_dataset(location)
    faults: list[str] = []

    def attempt(action: Callable[[], object]) -> bool:
        try:
            action()
        except UserError as error:
            faults.append(str(error))
            return False
        return True

    splits: dict[str, list[Scene]] = {}
    test: dict[str, int] = {}

    def read_test() -> None:
        if not dataset.scorable:
            return
        protocol = dataset.protocol()
        splits["test"], test["queries"] = protocol.scenes, len(protocol.queries)
        test["identities"] = len(_identities(protocol.scenes)) or len({query.identity for query in protocol.queries})
        test["queries_without_match"] = int((protocol.true_matches == 0).sum())

    attempt(lambda: splits.update(train=_training_scenes(dataset)))
    attempt(read_test)
    counts = {
        split: {"images": len(own), "boxes": sum(len(s.boxes) for s in own), "identities": len(_identities(own))}
        | (test if split == "test" else {})
        for split, own in splits.items()
    }
    scenes = [scene for own in splits.values() for scene in own]
    with ThreadPoolExecutor() as pool:
        sound = pool.map(lambda scene: attempt(lambda: check_boxes([scene])), scenes)
        usable = [scene for scene, ok in zip(scenes, track(sound, len(scenes), "checking"), strict=True) if ok]
    if "train" in splits and not splits["train"]:
        faults.append(f"{dataset.root}: its training split has no images")
    if sheet and usable:
        _draw(usable, sheet)
    return {
        "format": dataset.format,
        "splits": counts,
        "official": OFFICIAL.get(dataset.format),
        "faults": sorted(set(faults)),
        "warnings": _warnings(dataset, splits, usable, counts),
        "sheet": str(sheet) if sheet and usable else None,
    }


def _training_scenes(dataset: Dataset) -> list[Scene]:
    if dataset.labelled:
        return dataset.train_scenes()
    return [Scene(frame, np.zeros((0, 4)), np.zeros(0, int)) for frame in dataset.train_frames()]


def _identities(scenes: list[Scene]) -> set[int]:
    return {identity for scene in scenes for identity in scene.identities.tolist()} - {UNLABELLED}


def _warnings(
    dataset: Dataset, splits: dict[str, list[Scene]], usable: list[Scene], counts: dict[str, dict[str, int]]
) -> list[str]:
    def repeats(scene: Scene) -> bool:
        return len(_identities([scene])) < (scene.identities != UNLABELLED).sum()

    def sticks_out(scene: Scene) -> bool:
        size = image_info(scene.frame)
        return bool((scene.boxes < -1).any() or (scene.boxes[:, 2:] > [size.width + 1, size.height + 1]).any())

    found: dict[str, list] = {
        "images give one identity to two people": [s.frame.name for own in splits.values() for s in own if repeats(s)],
        "images have a box that sticks out": [scene.frame.name for scene in usable if sticks_out(scene)],
        "identities are in both splits": sorted(
            _identities(splits.get("train", [])) & _identities(splits.get("test", []))
        ),
    }
    warnings = [f"{len(culprits):,} {what}: {some(culprits, 3)}" for what, culprits in found.items() if culprits]
    for split, official in OFFICIAL.get(dataset.format, {}).items():
        for name, number in official.items():
            if split in counts and counts[split][name] != number:
                warnings.append(f"{split} has {counts[split][name]:,} {name}; the official dataset has {number:,}")
    return warnings


def _draw(scenes: list[Scene], sheet: Path) -> None:
    tiles = []
    for index in np.unique(np.linspace(0, len(scenes) - 1, SHOWN).astype(int)):
        scene = scenes[index]
        boxes = [
            pictures.Box(box, pictures.FAINT)
            if identity == UNLABELLED
            else pictures.Box(box, pictures.RIGHT, str(identity))
            for box, identity in zip(scene.boxes.tolist(), scene.identities.tolist(), strict=True)
        ]
        tiles.append(pictures.tile(read_image(scene.frame.path), boxes, scene.frame.name))
    pictures.save_sheet(pictures.wrapped(tiles), sheet)


def main() -> int:
    parser = cli.Parser("data", __doc__)
    parser.add_argument("action", choices=["check"])
    parser.add_argument("folder", metavar="DIR", help="a dataset's folder, .json or .csv, or a built-in one's name")
    parser.add_argument("--sheet", type=Path, metavar="FILE", help="the contact sheet (default: runs/sheets/NAME.jpg)")
    parser.add_json()
    arguments = parser.parse_args()
    sheet = arguments.sheet or Path("runs/sheets", f"{Path(arguments.folder).resolve().name}.jpg")
    pictures.check_picture_name(sheet)
    result = check(arguments.folder, sheet)
    if arguments.json:
        cli.print_json(result)
    else:
        columns, faults = ["images", "boxes", "identities", "queries"], result["faults"]
        rows = [
            [split, *(f"{own[name]:,}" if name in own else "" for name in columns)]
            for split, own in result["splits"].items()
        ]
        notes = [f"warning: {text}" for text in result["warnings"]] + [
            f"fault: {text}" for text in faults[:FAULTS_LISTED]
        ]
        notes += ["It has nothing to score on."] * ("test" not in result["splits"] and not faults)
        notes += [f"Faults: {len(faults):,}", *([f"Contact sheet: {sheet}"] if result["sheet"] else [])]
        print(Table(f"Format: {result['format']}", ["split", *columns], rows, notes).text())
    return 1 if result["faults"] else 0


if __name__ == "__main__":
    cli.launch(main)
