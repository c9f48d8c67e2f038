"""The two kinds of model that can search a gallery: a trained detector, and the off-the-shelf pipeline."""

import hashlib
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch

from benchmarks.runs.saved_models import load_detector
from common.data.batches import Batch, make_batch
from common.data.scenes import Frame
from common.data.views import View, resized
from common.inference import colour_histogram
from common.inference.config import PublicDetectorConfig
from common.inference.off_the_shelf import with_histograms
from common.inference.passes import images_per_batch
from common.inference.predictor import People, Predictor
from common.inference.public_detector import PublicDetector
from common.runtime.device import choose_runtime
from common.runtime.precision import Precision


class SearchModel(Protocol):
    """What a search needs of a model. Images are (H, W, 3) uint8 RGB arrays, and embeddings are unit vectors."""

    identity: str  # changes with all that decides the model's output
    embedding_size: int

    def detect(self, images: Sequence[np.ndarray]) -> list[People]:
        """Return the people in each image. The images may differ in size."""

    def embed(self, image: np.ndarray, box: Sequence[float], cut_out: bool) -> np.ndarray:
        """Return the (E,) embedding of the person in `box`. A `cut_out` is an image of nothing but that person."""


class TrainedModel:
    """A run's checkpoint. `method` gives its class, if that is from outside the package."""

    def __init__(self, checkpoint: Path, precision: Precision, method: Any) -> None:
        runtime = choose_runtime(precision)
        detector = load_detector(checkpoint, runtime.device, method)
        self._predictor, self._config = Predictor(detector, runtime.dtype), detector.config
        with checkpoint.open("rb") as file:
            self.identity = f"{hashlib.file_digest(file, 'sha256').hexdigest()} {runtime.precision}"
        self.embedding_size = detector.search_size

    def detect(self, images: Sequence[np.ndarray]) -> list[People]:
        predictor, people = self._predictor, []
        # Only images of one size share a batch, since padding reaches the features.
        for (height, width, _), alike in itertools.groupby(images, key=np.shape):
            count = images_per_batch(resized(height, width, self._config), predictor.device)
            while group := list(itertools.islice(alike, count)):
                batch = self._batch(group)
                people += [image.suppressed() for image in predictor.candidates(batch, predictor.features(batch))]
        return people

    def embed(self, image: np.ndarray, box: Sequence[float], cut_out: bool) -> np.ndarray:
        # If a cut-out were resized like a scene, its person would be far larger than any that the network has seen.
        height, _ = resized(image.shape[0], image.shape[1], self._config)
        batch = self._batch([image], min(self._config.short_side / 2 / height, 1.0) if cut_out else 1.0)
        return self._predictor.embed(batch, self._predictor.features(batch), [np.array([box], np.float32)])[0][0]

    def _batch(self, images: list[np.ndarray], zoom: float = 1.0) -> Batch:
        views = [View(Frame("", Path()), zoom=zoom)] * len(images)
        return make_batch([torch.from_numpy(pixels) for pixels in images], views, self._config, self._predictor.device)


class OffTheShelfModel:
    """A public detector and a colour histogram.

    Evaluation subtracts the gallery's mean from each histogram. A search does not, because in a clip of one person
    that mean is the person, who could then never be found.
    """

    embedding_size = colour_histogram.SIZE

    def __init__(self, config: PublicDetectorConfig) -> None:
        self._detector = PublicDetector(config, choose_runtime("fp32").device)
        self.identity = f"{self._detector.revision} {config}"

    def detect(self, images: Sequence[np.ndarray]) -> list[People]:
        return list(map(with_histograms, images, self._detector.detect(images)))

    def embed(self, image: np.ndarray, box: Sequence[float], cut_out: bool) -> np.ndarray:
        return colour_histogram.colour_histograms(image, np.array([box], np.float32))[0]
