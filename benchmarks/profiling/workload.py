"""Made-up inputs of real sizes, so that cost can be measured without a dataset."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from benchmarks.runs.setup import Setup
from common.data.batches import Batch, make_batch
from common.data.scenes import Frame, Scene
from common.data.views import View
from common.inference.config import PublicDetectorConfig
from common.inference.passes import Inference
from common.inference.predictor import People
from common.inference.public_detector import ScoredBoxes
from common.network.colours import ColourHistogram
from common.network.detector import Detector
from common.network.norm import Domain
from common.runtime.streams import Streams
from common.training.hardware import GPU_RECIPES
from common.training.method import Epoch
from common.training.recipes import Recipe, Transfer

PEOPLE_PER_IMAGE = 4


@dataclass(frozen=True)
class Sizes:
    """The sizes of a pair of datasets, as far as they decide a method's cost."""

    transfer: Transfer
    source_identities: int
    target_boxes: int
    target_identities: int


BUILT_IN_PAIR = Sizes(Transfer(176, 176), 110, 1000, 110)
CUHK_SYSU_TO_PRW = Sizes(Transfer(11206, 5704), 5532, 18048, 483)


def sizes_for(recipe: Recipe) -> Sizes:
    return CUHK_SYSU_TO_PRW if recipe in GPU_RECIPES else BUILT_IN_PAIR


def made_up_embeddings(count: int, identities: int, size: int = 256) -> np.ndarray:
    """Return (count, size) unit vectors, each at a cosine of about 0.6 to those of the same identity."""
    rng = np.random.default_rng(0)
    vectors = rng.standard_normal((count, size), np.float32)
    vectors += 1.2 * rng.standard_normal((identities, size), np.float32)[rng.integers(identities, size=count)]
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _boxes_side_by_side(count: int, height: int, width: int) -> np.ndarray:
    lefts = (np.arange(count) + 0.2) * width / max(count, 1)
    tops = np.full(count, 0.3 * height)
    heights = height * np.linspace(0.2, 0.5, count)
    return np.stack([lefts, tops, lefts + 0.4 * heights, tops + heights], 1).astype(np.float32)


@dataclass(frozen=True)
class MadeUpInference(Inference):
    """Stands in for the pass over the images, so that what a method does with the results is timed alone."""

    people: list[People]

    def detect(self, frames: list[Frame], min_score: float, label: str = "") -> list[People]:
        return self.people[: len(frames)]

    def detect_publicly(self, frames: list[Frame], config: PublicDetectorConfig) -> list[ScoredBoxes]:
        return [ScoredBoxes(people.boxes, people.scores) for people in self.people[: len(frames)]]

    def colour_histograms(self, scenes: list[Scene]) -> torch.Tensor:
        count = sum(len(scene.boxes) for scene in scenes)
        return torch.from_numpy(made_up_embeddings(count, count, ColourHistogram.size))

    def estimate_statistics(self, frames: list[Frame], streams: Streams) -> None:
        pass

    def embed(self, scenes: list[Scene], domain: Domain, label: str = "") -> list[np.ndarray]:
        ends = np.cumsum([len(scene.boxes) for scene in scenes])
        return np.split(made_up_embeddings(ends[-1], ends[-1], self.detector.embedding_size), ends[:-1])


class Workload:
    """Epochs and batches for `setup`. Images are noise of the largest size that it allows, unless `image` is given."""

    def __init__(self, setup: Setup, detector: Detector, image: tuple[int, int] | None = None) -> None:
        self.setup = setup
        self.sizes = sizes = sizes_for(setup.recipe)
        self.image = height, width = image or (setup.network.short_side, setup.network.long_side)
        crop_height, crop_width = setup.training.crop_size
        self.training_image = (crop_height or height, crop_width or width)
        self._frame = Frame("made-up", Path())
        self._pixels = {
            size: torch.from_numpy(np.random.default_rng(0).integers(256, size=(*size, 3), dtype=np.uint8))
            for size in (self.image, self.training_image)
        }
        embeddings = made_up_embeddings(sizes.target_boxes, sizes.target_identities, detector.embedding_size)
        people = [
            People(_boxes_side_by_side(len(vectors), *self.image), np.ones(len(vectors), np.float32), vectors)
            for vectors in np.array_split(embeddings, sizes.transfer.target_images)
        ]
        self._inference = MadeUpInference(detector, setup.runtime, people)

    def epoch(self, index: int) -> Epoch:
        box = _boxes_side_by_side(1, *self.image)
        source = [Scene(self._frame, box, np.array([identity])) for identity in range(self.sizes.source_identities)]
        target = [self._frame] * self.sizes.transfer.target_images
        return Epoch(index, self.setup.training.epochs, source, target, self._inference, Streams(index))

    def batch(self, labelled: bool) -> Batch:
        """Return one domain's training batch, with boxes and identities if it is `labelled`."""
        count = self.setup.training.batch_size
        boxes = _boxes_side_by_side(PEOPLE_PER_IMAGE, *self.training_image)
        labels = np.arange(count * PEOPLE_PER_IMAGE).reshape(count, -1) % self.sizes.source_identities
        views = [View(Scene(self._frame, boxes, identities) if labelled else self._frame) for identities in labels]
        batch = self._batch(views, self.training_image)
        return replace(batch, plain=batch)

    def test_image(self) -> Batch:
        return self._batch([View(self._frame)], self.image)

    def _batch(self, views: list[View], size: tuple[int, int]) -> Batch:
        unresized = replace(self.setup.network, short_side=min(size), long_side=max(size))
        # Each image is darker than the last. Over equal images, a BN of their summaries would see only rounding errors.
        images = [self._pixels[size] // (place + 1) for place in range(len(views))]
        return make_batch(images, views, unresized, self.setup.runtime.device)
