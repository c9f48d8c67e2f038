"""What was read from a dataset, what was left out and why, and whether that is a fault."""

from collections.abc import Sequence
from dataclasses import dataclass

from common.data.dataset import Dataset
from common.data.listing import IMAGE_SUFFIXES, walk
from common.data.omissions import Omission
from common.data.pooling import Pool
from common.data.scenes import UNLABELLED, Frame, Protocol, Scene
from common.data.validation import VALIDATION
from common.runtime.errors import UserError, reading
from common.runtime.progress import log


@dataclass(frozen=True)
class Account:
    splits: dict[str, dict[str, int]]  # counts of images, boxes, identities and queries, by split
    left_out: list[Omission]
    remarks: list[str]
    faults: list[str]

    def notes(self) -> list[str]:
        """Return a line for each cause of leaving something out, and the reader's remarks."""
        return [f"Left out: {describe(omission)}" for omission in self.left_out] + self.remarks


def announce(
    role: str, dataset: Dataset, train: Sequence[Scene | Frame] | None, protocol: Protocol | None = None
) -> None:
    """Log a dataset's account at the start of a run, and refuse the dataset if the account shows a fault.

    Args:
        role: "source" or "target".
        dataset: The dataset that was read.
        train: Its whole training split: scenes if the run learns from their labels, and otherwise frames.
            It is None for a method that trains nothing.
        protocol: What the run is scored on, if that is this dataset.
    """
    if isinstance(dataset, Pool):
        for member in dataset.members:
            announce(role, member, member.train_scenes())
        return
    account = take_account(dataset, train, protocol)
    splits = [
        f"{split} " + ", ".join(f"{number:,} {unit}" for unit, number in counts.items())
        for split, counts in account.splits.items()
    ]
    log.info("%s %s (%s): %s", role.capitalize(), dataset.name, dataset.format, "; ".join(splits))
    for note in account.notes():
        log.info("  %s", note)
    if account.faults:
        raise UserError(account.faults[0])


def take_account(dataset: Dataset, train: Sequence[Scene | Frame] | None, protocol: Protocol | None) -> Account:
    """Count the splits that were read. Training scenes must be fit to learn from, whereas frames need only exist."""
    splits = {}
    scenes = [item for item in train or [] if isinstance(item, Scene)]
    if train is not None:
        splits["train"] = _counts(scenes) if scenes else {"images": len(train)}
    if protocol is not None:
        split = VALIDATION if protocol.name == VALIDATION else "test"
        test = splits[split] = _counts(protocol.scenes) | {"queries": len(protocol.queries)}
        # CUHK-SYSU gives identities to its queries alone.
        test["identities"] = test["identities"] or len({query.identity for query in protocol.queries})
    dataset.survey()
    _note_images_outside(dataset)
    left_out = dataset.omissions.totals()
    faults = _unread_images(dataset, left_out, sum(counts["images"] for counts in splits.values()))
    if train is not None and not train:
        faults.append("its training split has no images")
    if scenes:
        faults += _unfit_labels(scenes, splits["train"], left_out)
    remarks = sorted(dataset.omissions.remarks)
    return Account(splits, left_out, remarks, [f"{dataset.location}: {fault}" for fault in faults])


def describe(omission: Omission) -> str:
    unit = omission.unit
    singular = {"boxes": "box", "identities": "identity"}.get(unit, unit[:-1])
    return (
        f"{omission.number:,} {singular if omission.number == 1 else unit} ({omission.cause}; see {omission.example})"
    )


def identities(scenes: Sequence[Scene]) -> set[int]:
    return {identity for scene in scenes for identity in scene.identities.tolist()} - {UNLABELLED}


def _counts(scenes: Sequence[Scene]) -> dict[str, int]:
    boxes = sum(len(scene.boxes) for scene in scenes)
    return {"images": len(scenes), "boxes": boxes, "identities": len(identities(scenes))}


def _note_images_outside(dataset: Dataset) -> None:
    """Count the images that lie beside a dataset which was found further down than the folder given."""
    if dataset.location != dataset.root and dataset.root.is_relative_to(dataset.location):
        cause = f"outside {dataset.root.relative_to(dataset.location)}, where the annotations are"
        with reading(dataset.location, "dataset folder"):
            for path in walk(dataset.location, {dataset.root}):
                if path.suffix.lower() in IMAGE_SUFFIXES:
                    dataset.omissions.note("images", cause, path, suspect=True)


def _unread_images(dataset: Dataset, left_out: list[Omission], counted: int) -> list[str]:
    suspect = [omission for omission in left_out if omission.unit == "images" and omission.suspect]
    # An annotated dataset knows how many images it names in all, which may be more than this job reads.
    if sum(omission.number for omission in suspect) <= max(counted, dataset.omissions.images_named):
        return []
    return ["most of its images were passed over: " + "; ".join(map(describe, suspect))]


def _unfit_labels(scenes: list[Scene], counts: dict[str, int], left_out: list[Omission]) -> list[str]:
    if not counts["boxes"]:
        dropped = "; ".join(describe(omission) for omission in left_out if omission.unit == "boxes")
        return ["its training split has no boxes" + (f". Dropped were {dropped}" if dropped else "")]
    if all(scene.boxes.max(initial=0) <= 2 for scene in scenes):
        return ["every box lies within two pixels of the corner. Boxes must be in pixels, not fractions of the image."]
    if not counts["identities"]:
        return ["no person in its training split has an identity, so it cannot be a source (see docs/data.md)"]
    return []
