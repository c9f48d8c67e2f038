"""`--init`: starting a run from the detector of a finished one."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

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

    @classmethod
    def open(cls, location: str) -> "InitialWeights":
        """Read a checkpoint, or the one in a run's folder."""
        path = Path(location).expanduser()
        path = path / "checkpoint.pt" if path.is_dir() else path
        saved = Checkpoint.load(path)
        if saved.progress and not saved.progress.get("finished"):
            raise UserError(f"{path}: --init needs a finished run, and this one stopped at step {saved.step}")
        with reading(path, "checkpoint"):
            label = f"{saved.method}@{fingerprint([path.read_bytes()])}"
        return cls(path, label, frozenset(saved.labelled_images or ()))

    def refuse_leaks(self, target: Dataset, unlabelled: list[Frame], protocol: Protocol | None) -> None:
        """Refuse weights that have seen the labels of the scored images, or of those that count as `unlabelled`."""
        learnt = self.labelled_images or self._learnt_by_its_record(target)
        for kind, frames in (("scored", protocol.frames if protocol else []), ("unlabelled training", unlabelled)):
            if leaked := images_among(frames, learnt):
                raise UserError(
                    f"--init {self.path}: it was trained on the labels of {len(leaked):,} of the target's {kind} "
                    f"images, such as {leaked[0].path}. Start from a run that never saw them."
                )

    def _learnt_by_its_record(self, target: Dataset) -> frozenset[str]:
        """An older checkpoint lists no images, but the record beside it shows whether it learnt from this target."""
        with suppress(UserError):
            data = Record.load(self.path.with_name("record.json")).data
            scenes = target.train_scenes()
            oracle_of_target = data.target_labels and data.test and data.test == _test_fingerprint(target)
            if oracle_of_target or (data.target_labels or data.source) == fingerprint(scene_parts(scenes)):
                return frozenset(image_hash(scene.frame) for scene in scenes)
        return frozenset()

    def detector_state(self, setup: Setup, seed: int) -> dict[str, Any]:
        """Return the state of the method's detector with these weights. Layers that the method adds start afresh."""
        state = Checkpoint.load(self.path).detector_state()
        network, streams = replace(setup.network, weights="none"), Streams(seed, "weights")
        detector = setup.method.build_detector(setup.config, network, streams)
        if state.keys() == detector.state_dict().keys():
            load_state(detector, state, self.path)
        else:
            detector = _built_on(state, self.path, setup).build_detector(setup.config, network, streams)
        detector.tested_with = "source"  # a method that wants the target's BN branch starts it itself
        return detector.state_dict()


def _built_on(state: dict[str, Any], origin: Path, setup: Setup) -> type[Method]:
    """Return the method with one more base class, which loads the plain detector before the method adds to it."""

    class Loaded(Method):
        @classmethod
        def build_detector(cls, config: Any, network: NetworkConfig, streams: Streams) -> Detector:
            detector = super().build_detector(config, network, streams)
            load_state(detector, state, origin)
            detector.loaded_from = origin  # type: ignore[assignment]
            return detector

    class Initialised(setup.method, Loaded):  # type: ignore[name-defined]
        @classmethod
        def build_detector(cls, config: Any, network: NetworkConfig, streams: Streams) -> Detector:
            detector = super().build_detector(config, network, streams)
            if not hasattr(detector, "loaded_from"):  # the method builds its detector without its base class
                load_state(detector, state, origin)
            return detector

    return Initialised


def _test_fingerprint(target: Dataset) -> str:
    return fingerprint(protocol_parts(target.protocol()))
