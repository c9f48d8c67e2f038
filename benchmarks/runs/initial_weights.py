"""`--init`: starting a run from the detector of a finished one."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from benchmarks.runs.fingerprints import fingerprint, protocol_parts, scene_parts
from benchmarks.runs.leaks import image_hash, images_among
from benchmarks.runs.records import Record
from benchmarks.runs.setup import Setup
from common.data.dataset import Dataset
from common.data.scenes import Frame, Protocol
from common.network.config import NetworkConfig
from common.network.detector import Detector
from common.network.weights import load_state
from common.runtime.errors import UserError, reading
from common.runtime.streams import Streams
from common.training.checkpoint import Checkpoint
from common.training.method import Method


@dataclass(frozen=True)
class InitialWeights:
    path: Path
    label: str  # the method that made them and a hash of the file, which stand for them in a record
    labelled_images: frozenset[str]  # hashes of the images whose labels they have learnt from, as far as is known
    record: Record | None  # that of the run that made them, if it lies beside them

    @classmethod
    def open(cls, location: str) -> Self:
        """Read a checkpoint, or the one in a run's folder."""
        path = Path(location).expanduser()
        path = path / "checkpoint.pt" if path.is_dir() else path
        saved = Checkpoint.load(path)
        if saved.progress and not saved.finished:
            raise UserError(f"{path}: --init needs a finished run, and this one stopped at step {saved.step}")
        with reading(path, "checkpoint"):
            label = f"{saved.method}@{fingerprint([path.read_bytes()])}"
        return cls(path, label, frozenset(saved.labelled_images or ()), _record_beside(path, saved))

    @property
    def reference(self) -> str | None:
        """Why their run lies outside the papers' setting, which then holds for a run that starts from them too."""
        return self.record.reference if self.record else None

    def refuse_leaks(self, target: Dataset, unlabelled: list[Frame], protocol: Protocol | None) -> None:
        """Refuse weights that have seen the labels of the scored images, or of those that count as `unlabelled`."""
        learnt = self.labelled_images or self._labelled_images_by_record(target)
        for kind, frames in (("scored", protocol.frames if protocol else []), ("unlabelled training", unlabelled)):
            if leaked := images_among(frames, learnt):
                raise UserError(
                    f"--init {self.path}: it was trained on the labels of {len(leaked):,} of the target's {kind} "
                    f"images, such as {leaked[0].path}. Start from a run that never saw them."
                )

    def detector_state(self, setup: Setup, seed: int) -> dict[str, Any]:
        """Return the state of the method's detector with these weights. Layers that the method adds start afresh."""
        state = Checkpoint.load(self.path).detector_state()
        network, streams = replace(setup.network, weights="none"), Streams(seed, "weights")
        detector = setup.method.build_detector(setup.config, network, streams)
        if state.keys() == detector.state_dict().keys():
            load_state(detector, state, self.path)
        else:
            detector = self._build_on(state, setup, network, streams)
        detector.tested_with = "source"  # A method that wants the target's BN branch starts it itself.
        return detector.state_dict()

    def _build_on(self, state: dict[str, Any], setup: Setup, network: NetworkConfig, streams: Streams) -> Detector:
        """Load a plain detector's weights before the method adds its layers, which may rename the others.

        The method's `build_detector` gets the plain detector from `super()`, so a class is put in between.
        """
        path, loaded = self.path, []

        class LoadsWeights(Method):
            @classmethod
            def build_detector(cls, config: Any, network: NetworkConfig, streams: Streams) -> Detector:
                detector = super().build_detector(config, network, streams)
                load_state(detector, state, path)
                loaded.append(detector)
                return detector

        method: Any = type(setup.method.__name__, (setup.method, LoadsWeights), {})
        detector = method.build_detector(setup.config, network, streams)
        if not loaded:  # The method never called `super()`. This lists the keys that do not fit.
            load_state(detector, state, path)
        return detector

    def _labelled_images_by_record(self, target: Dataset) -> frozenset[str]:
        """A checkpoint of format 1 lists no images, but its record shows whether it learnt from this target."""
        if self.record is None or not target.labelled:
            return frozenset()
        data, scenes = self.record.data, target.train_scenes()
        learnt_all_of_it = (data.target_labels or data.source) == fingerprint(scene_parts(scenes))
        is_its_oracle = (
            data.target_labels and target.scorable and data.test == fingerprint(protocol_parts(target.protocol()))
        )
        return frozenset(image_hash(scene.frame) for scene in scenes if learnt_all_of_it or is_its_oracle)


def _record_beside(path: Path, saved: Checkpoint) -> Record | None:
    with suppress(UserError):
        record = Record.load(path.with_name("record.json"))
        return record if record.identity == saved.identity else None
    return None
