"""From a run's folder or checkpoint to every picture that can be drawn of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from benchmarks.inspection.embeddings import draw_embeddings, sample_domain
from benchmarks.inspection.matches import NothingToDrawError, draw_matches
from benchmarks.inspection.pseudo_labels import PseudoLabels, draw_clusters, draw_pseudo_boxes
from benchmarks.runs.fingerprints import fingerprint, frame_parts
from benchmarks.runs.leaks import image_hash
from benchmarks.runs.manifest import Inputs, Manifest
from benchmarks.runs.records import Record
from benchmarks.runs.saved_models import load_detector
from common.data import builtin
from common.data.dataset import Dataset
from common.data.formats.recognition import open_dataset
from common.data.pooling import pool
from common.data.scenes import Frame
from common.data.validation import VALIDATION
from common.evaluation.predictions import Predictions
from common.inference.passes import Inference
from common.runtime.device import choose_runtime
from common.runtime.errors import UserError, reading, writing
from common.runtime.precision import Precision
from common.training.checkpoint import Checkpoint


@dataclass
class Diagnosis:
    """The pictures that were drawn, and the reason for each that was not. Both go by the picture's name."""

    pictures: dict[str, Path] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)


class SavedRun:
    """A run's files together with its data.

    Args:
        path: The run's folder, or a checkpoint.
        sources: The source datasets, if they have moved or the run's folder does not name them.
        target: The target dataset, likewise.
        precision: The precision that the model runs in.
        method: For a checkpoint of a method from outside the package, its "package.module:Class".
    """

    def __init__(
        self,
        path: Path,
        sources: Sequence[str] = (),
        target: str | None = None,
        precision: Precision = "auto",
        method: str | None = None,
    ) -> None:
        self.checkpoint = path / "checkpoint.pt" if path.is_dir() else path
        self.folder, self._precision, self._method = self.checkpoint.parent, precision, method
        # The files that lie beside a checkpoint of another name may belong to any run.
        in_run_folder = self.checkpoint.name == "checkpoint.pt"
        self._files = list(self.folder.glob("*")) if in_run_folder else []
        self._record = Record.load(file) if (file := self._file("record.json")) else None
        self._manifest = Manifest.read(self.folder) if in_run_folder else None
        self._inputs = Inputs.read(self.folder) if in_run_folder else None
        if not (path.exists() and (self.checkpoint.exists() or self._record)):
            raise UserError(f"{path}: it is neither a checkpoint nor a run's folder")
        if inputs := self._inputs:
            sources, target = sources or inputs.sources, target or inputs.target
        elif self._record and {self._record.source, self._record.target} <= set(builtin.PAIR):
            sources, target = sources or [str(self._record.source)], target or self._record.target
        if target is None:
            raise UserError(f"{path}: nothing here says where the run's data lies. Give --target and --source.")
        self.target = open_dataset(target)
        self.source: Dataset | None = pool([open_dataset(source) for source in sources]) if sources else None

    def diagnose(self, out: Path) -> Diagnosis:
        """Draw into the folder `out` each picture that this run has the material for."""
        drawers: dict[str, Callable[[Path], None]] = {
            "pseudo-boxes": lambda path: draw_pseudo_boxes(self._pseudo_labels, path),
            "clusters": lambda path: draw_clusters(self._pseudo_labels, path),
            "failures": self._draw_failures,
            "embeddings": self._draw_embeddings,
        }
        diagnosis = Diagnosis()
        for name, draw in drawers.items():
            path = out / f"{name}.png"
            try:
                draw(path)
                diagnosis.pictures[name] = path
            except NothingToDrawError as error:
                diagnosis.skipped[name] = str(error).removeprefix(f"{path}: ")
                with writing(path):
                    path.unlink(missing_ok=True)  # one from an earlier epoch would mislead
        return diagnosis

    def _file(self, name: str) -> Path | None:
        return self.folder / name if self.folder / name in self._files else None

    @cached_property
    def _inference(self) -> Inference:
        if not self.checkpoint.exists():
            raise NothingToDrawError("the run has no checkpoint")
        runtime = choose_runtime(self._precision)
        return Inference(load_detector(self.checkpoint, runtime.device, self._method), runtime)

    @property
    def _protocol_name(self) -> str | None:
        if self._record and self._record.evaluation:
            return self._record.evaluation.protocol
        return self._manifest.scoring[0] if self._manifest else None

    @cached_property
    def _pseudo_labels(self) -> PseudoLabels:
        progress = Checkpoint.load(self.checkpoint).progress if self.checkpoint.exists() else None
        if not (annotations := (progress or {}).get("annotations")):
            raise NothingToDrawError("the run has saved no pseudo-labels")
        with reading(self.checkpoint, "checkpoint"):
            images, boxes = annotations["images"].numpy(), annotations["boxes"].numpy()
            clusters = None if annotations.get("clusters") is None else annotations["clusters"].numpy()
        frames = self._labelled_frames(int(images.max(initial=-1)) + 1)
        scenes = {scene.frame: scene for scene in self.target.train_scenes()} if self.target.labelled else {}
        truth = [scenes[frame] for frame in frames] if any(len(scene.boxes) for scene in scenes.values()) else None
        return PseudoLabels(frames, images, boxes, clusters, truth)

    def _labelled_frames(self, least_count: int) -> list[Frame]:
        """Return the frames that the method was given, in the order by which its pseudo-boxes refer to them."""
        frames = self.target.train_frames()
        if self._inputs:
            by_hash = {image_hash(frame): frame for frame in frames}
            frames = [by_hash[digest] for digest in self._inputs.unlabelled.values() if digest in by_hash]
            same = len(frames) == len(self._inputs.unlabelled)
        else:
            held_out = set(self.target.protocol(VALIDATION).frames) if self._protocol_name == VALIDATION else set()
            frames = [frame for frame in frames if frame not in held_out]
            if self._record:
                same = fingerprint(frame_parts(frames)) == self._record.data.target_images
            else:
                same = len(frames) == least_count
        if not same:
            raise NothingToDrawError(f"the training images of {self.target.name} are not those that the run labelled")
        return frames

    def _draw_failures(self, path: Path) -> None:
        if not (self.target.scorable or self._protocol_name):
            raise NothingToDrawError("the target has no labelled test split")
        protocol = self.target.protocol(self._protocol_name)
        file = self._file("predictions.npz")
        predictions = Predictions.load(file) if file else replace(self._inference.predict(protocol), origin="")
        cbgm = bool(self._record and self._record.evaluation and self._record.evaluation.cbgm)
        draw_matches([predictions], protocol, cbgm, True, path)

    def _draw_embeddings(self, path: Path) -> None:
        samples = [sample_domain(self._inference, self.source, "source")] if self.source else []
        draw_embeddings([*samples, sample_domain(self._inference, self.target, "target")], path)
