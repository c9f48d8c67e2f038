"""Stopped runs that are nearly a job's own: what differs, and whether they can be continued."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from benchmarks.runs.folders import is_this_job, sibling_folders, with_defaults
from benchmarks.runs.job import Job
from benchmarks.runs.manifest import ImageList, Manifest
from common.runtime.errors import some
from common.settings import flag
from common.training.checkpoint import Checkpoint


@dataclass(frozen=True)
class Difference:
    text: str  # completes "It differs in ..."
    affects_training: bool = True
    blocks: bool = False  # the saved weights, memories and pseudo-boxes do not fit the job


@dataclass(frozen=True)
class StoppedRun:
    folder: Path
    step: int
    differences: list[Difference]

    @property
    def can_continue(self) -> bool:
        return not any(difference.blocks for difference in self.differences)

    @property
    def flaws(self) -> list[str]:
        """What the record of a run that continues this one must say."""
        texts = [difference.text for difference in self.differences if difference.affects_training]
        return [f"its first {self.step:,} steps differed in {' and in '.join(texts)}"] if texts else []

    def __str__(self) -> str:
        texts = " and in ".join(difference.text for difference in self.differences)
        advice = "put that back as it was, and give the same command"
        if self.can_continue:
            advice = f"add --resume-anyway, or {advice}"
        saved = f"A saved run exists, stopped at step {self.step:,}: {self.folder}"
        return f"{saved}. It differs in {texts}. To continue it, {advice}."


def stopped_runs(job: Job, out: Path, besides: Path) -> list[StoppedRun]:
    """Return the unfinished runs that the job's command seems to have started, the most advanced first."""
    runs = []
    for folder in sibling_folders(job, out):
        if folder == besides or (folder / "record.json").exists():
            continue
        if (saved := Checkpoint.peek(folder / "checkpoint.pt")) is None:
            continue
        same_names = folder.parent == job.folder(out).parent
        manifest = Manifest.read(folder)
        differences = _compare(job, manifest, folder, same_names) if manifest else _guess(job, saved, same_names)
        if differences:
            runs.append(StoppedRun(folder, saved.step, differences))
    return sorted(runs, key=lambda run: -run.step)


def _compare(job: Job, then: Manifest, folder: Path, same_names: bool) -> list[Difference]:
    """Return how the saved run differs, or nothing if it is another experiment altogether."""
    now = Manifest.of(job)
    if (then.recipe, then.changes) != (now.recipe, now.changes):
        return []
    old_images, new_images = ImageList.read(folder), ImageList.of(job)
    if not same_names and not _overlap(old_images, new_images):
        return []
    differences = []
    labels = "target_labels" if now.data.target_labels else "source"
    splits = {"labelled": labels, "unlabelled": "target_images", "test": "test"}
    for split, field in splits.items():
        if getattr(then.data, field) != getattr(now.data, field):
            changes = old_images and _changed_images(getattr(old_images, split), getattr(new_images, split))
            name = {"source": "the source", "test": "the test split"}.get(field, "the target's training split")
            text = f"{name} ({changes})" if changes else name
            differences.append(Difference(text, affects_training=split != "test", blocks=split != "test"))
    if not any(difference.blocks for difference in differences):  # some settings follow from the data
        differences += _changed_settings(job, then.settings)
    if (then.scoring, then.data.ignored) != (now.scoring, now.data.ignored):
        differences.append(Difference("how it is scored", affects_training=False))
    if then.world_size != now.world_size:
        differences.append(Difference(f"the number of processes ({then.world_size}, now {now.world_size})"))
    if then.code.method != now.code.method:
        differences.append(Difference("the method's code"))
    if then.code.shared != now.code.shared:
        differences.append(Difference("the package's shared code"))
    return differences


def _guess(job: Job, saved: Checkpoint, same_names: bool) -> list[Difference]:
    """A run of format 1 left only its settings, and one hash of everything."""
    precision = {"precision": saved.config.get("precision")}
    as_then = replace(job, settings=job.settings | precision)
    if is_this_job(as_then, saved.identity, saved.config):
        return _changed_settings(job, saved.config)
    if same_names and all(saved.config.get(name) == value for name, value in job.setup.changes(job.settings).items()):
        data = Difference("its data, its scoring or its number of processes", blocks=True)
        return [*_changed_settings(job, saved.config), data]
    return []


def _changed_settings(job: Job, config: dict[str, Any]) -> list[Difference]:
    then = with_defaults(job, config)
    return [
        Difference(f"{flag(name)} ({then.get(name)}, now {value})", blocks=name != "precision")
        for name, value in job.settings.items()
        if then.get(name) != value
    ]


def _overlap(old: ImageList | None, new: ImageList) -> bool:
    """Whether both of the datasets are the same ones under other names, perhaps with some changes."""
    if old is None:
        return False
    targets = [{*images.unlabelled.values(), *images.test.values()} for images in (old, new)]
    return bool({*old.labelled.values()} & {*new.labelled.values()} and targets[0] & targets[1])


def _changed_images(old: dict[str, str], new: dict[str, str]) -> str:
    changes = {
        "added": new.keys() - old.keys(),
        "removed": old.keys() - new.keys(),
        "changed": {name for name in old.keys() & new.keys() if old[name] != new[name]},
    }
    listed = "; ".join(f"{change} since: {some(sorted(names), 3)}" for change, names in changes.items() if names)
    return listed or ("the same images, with other annotations or in another order" if new else "")
