"""Stopped runs that are nearly a job's own: what differs, and whether they can be continued."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from benchmarks.runs.folders import is_this_job, sibling_folders, with_defaults
from benchmarks.runs.job import Job
from benchmarks.runs.manifest import Inputs, Manifest
from common.runtime.errors import some
from common.settings import as_flags, flag
from common.training.checkpoint import Checkpoint


@dataclass(frozen=True)
class Difference:
    text: str  # completes "It differs in ..."
    affects_training: bool = True
    remedy: str | None = None  # what the user must do, if the saved weights and pseudo-boxes do not fit the job


@dataclass(frozen=True)
class StoppedRun:
    folder: Path
    step: int
    differences: list[Difference]

    @property
    def can_continue(self) -> bool:
        """Whether --resume-anyway can bridge the differences."""
        return not any(difference.remedy for difference in self.differences)

    @property
    def flaws(self) -> list[str]:
        """What the record of a run that continues this one must say."""
        texts = [difference.text for difference in self.differences if difference.affects_training]
        return [f"its first {self.step:,} steps differed in {' and in '.join(texts)}"] if texts else []

    def __str__(self) -> str:
        texts = " and in ".join(difference.text for difference in self.differences)
        remedies = list(dict.fromkeys(difference.remedy or "add --resume-anyway" for difference in self.differences))
        advice = " and ".join(remedies) + (", or undo that change" if self.can_continue else "")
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
        if manifest := Manifest.read(folder):
            differences = _differences(job, manifest, Inputs.read(folder), same_names)
        else:
            differences = _differences_from_format_1(job, saved, same_names)
        if differences:
            runs.append(StoppedRun(folder, saved.step, differences))
    return sorted(runs, key=lambda run: -run.step)


def _differences(job: Job, old: Manifest, old_inputs: Inputs | None, same_names: bool) -> list[Difference]:
    """Return how the saved run differs, or nothing if it is another experiment altogether."""
    new, new_inputs, settings = Manifest.of(job), Inputs.of(job), _changed_settings(job, old.settings)
    same_flags = (old.recipe, old.changes) == (new.recipe, new.changes)
    # After an upgrade that changes a recipe, it takes other flags to give the same settings.
    same_settings = not any(difference.remedy for difference in settings)
    if not (same_flags or same_settings) or not (same_names or _share_images(old_inputs, new_inputs)):
        return []
    differences = _changed_data(old, new, old_inputs, new_inputs)
    if not any(difference.remedy for difference in differences):  # Some settings follow from the data's size.
        differences += settings
    if (old.scoring, old.data.ignored) != (new.scoring, new.data.ignored):
        differences.append(Difference("how it is scored", affects_training=False))
    if old.world_size != new.world_size:
        differences.append(Difference(f"the number of processes ({old.world_size}, now {new.world_size})"))
    if old.code.method != new.code.method:
        differences.append(Difference("the method's code"))
    if old.code.shared != new.code.shared:
        differences.append(Difference("the package's shared code"))
    return differences


def _differences_from_format_1(job: Job, saved: Checkpoint, same_names: bool) -> list[Difference]:
    """A run of format 1 left only its settings, and one hash of everything."""
    settings = _changed_settings(job, saved.config)
    with_old_settings = replace(job, settings=with_defaults(job, saved.config))
    same_flags = all(saved.config.get(name) == value for name, value in job.setup.changes(job.settings).items())
    if same_flags and is_this_job(with_old_settings, saved.identity, saved.config):
        return settings
    if same_flags and same_names:
        return [Difference("its data, its scoring or its number of processes", remedy="put those back as they were")]
    return []


def _changed_data(old: Manifest, new: Manifest, old_inputs: Inputs | None, new_inputs: Inputs) -> list[Difference]:
    def images(split: str) -> str:
        changes = old_inputs and _changed_images(getattr(old_inputs, split), getattr(new_inputs, split))
        return f" ({changes})" if changes else ""

    differences, remedy, oracle = [], "put the data back as it was", new.data.target_labels is not None
    if old.data.source != new.data.source:
        differences.append(Difference("the source" + ("" if oracle else images("labelled")), remedy=remedy))
    if (old.data.target_images, old.data.target_labels) != (new.data.target_images, new.data.target_labels):
        text = "the target's training split" + images("labelled" if oracle else "unlabelled")
        differences.append(Difference(text, remedy=remedy))
    if old.data.test != new.data.test:
        differences.append(Difference("the test split" + images("test"), affects_training=False))
    return differences


def _changed_images(old: dict[str, str], new: dict[str, str]) -> str:
    changes = {
        "added": new.keys() - old.keys(),
        "removed": old.keys() - new.keys(),
        "changed": {name for name in old.keys() & new.keys() if old[name] != new[name]},
    }
    listed = "; ".join(f"{change} since: {some(sorted(names), 3)}" for change, names in changes.items() if names)
    return listed or ("the same images, with other annotations or in another order" if new else "")


def _changed_settings(job: Job, config: dict[str, Any]) -> list[Difference]:
    """Of all settings, a run can change only its precision on the way."""
    old, differences = with_defaults(job, config), []
    for name, value in job.settings.items():
        if old.get(name) != value:
            remedy = None if name == "precision" else f"give {' '.join(as_flags({name: old.get(name)}))}"
            differences.append(Difference(f"{flag(name)} ({old.get(name)}, now {value})", remedy=remedy))
    return differences


def _share_images(old: Inputs | None, new: Inputs) -> bool:
    """Say whether the datasets are the same ones under other names, perhaps with some changes."""
    if old is None:
        return False
    old_target, new_target = ({*inputs.unlabelled.values(), *inputs.test.values()} for inputs in (old, new))
    same_source = not new.labelled or not set(old.labelled.values()).isdisjoint(new.labelled.values())
    return same_source and not old_target.isdisjoint(new_target)
