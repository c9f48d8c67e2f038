"""A person detector that someone else has trained, loaded through `transformers`."""

import hashlib
import importlib.util
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from platformdirs import user_cache_path
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode
from torchvision.ops import nms

from common.data.images import read_image
from common.data.scenes import Frame
from common.inference.config import LOWEST_SCORE, PublicDetectorConfig
from common.inference.detection_cache import DetectionCache
from common.runtime.errors import UserError, reading
from common.runtime.progress import track

CACHE_VERSION = 1  # raise it whenever the same model and image would give other detections
IMAGES_PER_BATCH = {"cuda": 8, "cpu": 1}
PERSON_CLASSES = {"person", "people", "pedestrian", "human"}
MIN_SIDE = 1.0  # in pixels


@dataclass(frozen=True)
class ScoredBoxes:
    """The people detected in one image, best first."""

    boxes: np.ndarray  # (N, 4) x1, y1, x2, y2 in the image's own pixels
    scores: np.ndarray  # (N,)


class PublicDetector:
    """Finds people with any model that `AutoModelForObjectDetection` knows, and caches what it finds.

    The model is loaded only when an image is not in the cache. It always runs in float32, because such
    models give a box as a share of the image's size, which half precision would round by several pixels.
    """

    def __init__(self, config: PublicDetectorConfig, device: torch.device, cache: Path | None = None) -> None:
        """`cache` is the folder for the detections. By default it lies in the user's cache folder."""
        if importlib.util.find_spec("transformers") is None:
            raise UserError("a public detector needs the extra 'transformers': pip install '.[transformers]'")
        self.config, self.device = config, device
        self.revision = _revision(config.detector)
        settings = f"{CACHE_VERSION} {self.revision} {config.detector_short_side}"
        folder = cache or user_cache_path("uda-person-search") / "detections"
        self._cache = DetectionCache(folder / hashlib.sha256(settings.encode()).hexdigest()[:16])

    def detect(self, images: Sequence[np.ndarray]) -> list[ScoredBoxes]:
        """Return the people of each (H, W, 3) uint8 RGB image."""
        entries = [self._cache.entry(pixels) for pixels in images]
        detections = {entry: rows for entry in entries if (rows := self._cache.read(entry)) is not None}
        missing = {entry: pixels for entry, pixels in zip(entries, images, strict=True) if entry not in detections}
        # Only images of one size share a batch, since padding would change what the model sees.
        for _, group in itertools.groupby(missing, key=lambda entry: missing[entry].shape):
            while batch := list(itertools.islice(group, IMAGES_PER_BATCH[self.device.type])):
                for entry, rows in zip(batch, self._run([missing[entry] for entry in batch]), strict=True):
                    self._cache.write(entry, rows)
                    detections[entry] = rows
        return [self._select(detections[entry]) for entry in entries]

    def scan(self, frames: Sequence[Frame], label: str = "detecting") -> Iterator[tuple[np.ndarray, ScoredBoxes]]:
        """Read the frames in order, and yield each one's pixels and people."""
        step = IMAGES_PER_BATCH[self.device.type]
        starts = range(0, len(frames), step)
        for start in track(starts, len(starts), label):
            images = [read_image(frame.path) for frame in frames[start : start + step]]
            yield from zip(images, self.detect(images), strict=True)

    def parameters(self) -> int:
        return sum(parameter.numel() for parameter in self._model.parameters())

    def input_size(self, height: int, width: int) -> tuple[int, int]:
        """Return the height and width at which the model sees an image of this size."""
        rows, columns = self._inputs([np.zeros((height, width, 3), np.uint8)])["pixel_values"].shape[2:]
        return rows, columns

    def gmacs(self, height: int, width: int) -> float:
        """Count the billions of multiply-adds for one image of this size before resizing."""
        model, inputs = self._model, self._inputs([np.zeros((height, width, 3), np.uint8)])
        # The counter does not see inside the CPU's fused attention.
        with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
            model(**inputs)
        return counter.get_total_flops() / 2e9

    @cached_property
    def _model(self) -> Any:
        import transformers

        name = self.config.detector
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        with reading(Path(name), "object detector"):
            model, report = transformers.AutoModelForObjectDetection.from_pretrained(
                name, dtype=torch.float32, trust_remote_code=False, output_loading_info=True
            )
        if report["missing_keys"]:  # transformers would fill them with random numbers
            raise UserError(
                f"{name}: it is no trained detector, for it lacks the weights {min(report['missing_keys'])}"
            )
        if not _person_classes(model):
            raise UserError(f"{name}: this detector has no class named 'person'")
        return model.to(self.device, memory_format=torch.channels_last).eval().requires_grad_(False)

    @cached_property
    def _processor(self) -> Any:
        import transformers

        with reading(Path(self.config.detector), "object detector"):
            return transformers.AutoImageProcessor.from_pretrained(self.config.detector, trust_remote_code=False)

    def _inputs(self, images: list[np.ndarray]) -> Any:
        size = dict(self._processor.size)
        if size.get("shortest_edge"):
            # The limit on the long side grows with a short side that is larger than the model's own.
            growth = max(self.config.detector_short_side / size["shortest_edge"], 1)
            size = {"longest_edge": round(growth * size["longest_edge"])} if size.get("longest_edge") else {}
            size["shortest_edge"] = self.config.detector_short_side
        inputs = self._processor(images=images, size=size, input_data_format="channels_last", return_tensors="pt")
        return inputs.to(self.device)

    @torch.no_grad()
    def _run(self, images: list[np.ndarray]) -> list[np.ndarray]:
        """Return an (N, 5) array of boxes and scores for each image. The images have one size."""
        outputs = self._model(**self._inputs(images))
        height, width, _ = images[0].shape
        results = self._processor.post_process_object_detection(
            outputs, threshold=LOWEST_SCORE, target_sizes=[(height, width)] * len(images)
        )
        detections = []
        for result in results:
            boxes, scores, classes = (result[key].cpu().numpy() for key in ("boxes", "scores", "labels"))
            rows = np.column_stack([boxes.clip(0, [width, height] * 2), scores]).astype(np.float32)
            detections.append(rows[np.isin(classes, _person_classes(self._model))])
        return detections

    def _select(self, rows: np.ndarray) -> ScoredBoxes:
        large_enough = (rows[:, 2:4] - rows[:, :2] >= MIN_SIDE).all(1)
        rows = rows[large_enough & (rows[:, 4] > self.config.detector_min_score)]
        boxes, scores = rows[:, :4], rows[:, 4]
        kept = nms(torch.from_numpy(boxes), torch.from_numpy(scores), self.config.detector_nms).numpy()
        return ScoredBoxes(boxes[kept], scores[kept])


def _person_classes(model: Any) -> list[int]:
    return [index for index, name in model.config.id2label.items() if name.lower() in PERSON_CLASSES]


def recorded_name(name: str) -> str:
    """Return how a record names a detector: with its revision, and without the user's path."""
    revision, folder = _revision(name), Path(name)
    return f"{folder.resolve().name}@{revision[:16]}" if folder.is_dir() else revision


def _revision(name: str) -> str:
    """Return a text that changes whenever the model does: its commit on the hub, or a hash of its folder."""
    if Path(name).is_dir():
        digest = hashlib.sha256()
        with reading(Path(name), "object detector"):
            for path in sorted(filter(Path.is_file, Path(name).iterdir())):
                with path.open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    from huggingface_hub import hf_hub_download

    try:
        return f"{name}@{Path(hf_hub_download(name, 'config.json')).parent.name}"
    except Exception as error:  # the hub's errors share no base class with those of its HTTP client
        cause = str(error).partition("\n")[0]
        raise UserError(
            f"{name}: this detector is not a folder, and cannot be fetched from the hub: {cause}"
        ) from error
