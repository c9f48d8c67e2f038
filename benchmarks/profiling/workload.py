"""Made-up inputs of real sizes, so that cost can be measured without a dataset."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from benchmarks.runs.setup import Setup
from common.data.batches import Batch, make_batch
from common.data.scenes import Frame, Scene
from common.data.views import View
from common.inference.passes import Inference
from common.inference.predictor import People
from common.network.detector import Detector
from common.network.heads import EMBEDDING_SIZE
from common.network.norm import Domain
from common.runtime.streams import Streams
from common.training.method import Epoch
from common.training.recipes import Recipe, Transfer

PEOPLE_PER_IMAGE = 4


@dataclass(frozen=True)
class Sizes:
    transfer: Transfer
    source_identities: int
    target_boxes: int
    target_identities: int


def sizes_for(recipe: Recipe) -> Sizes:
    """The built-in pair's for `small`, and otherwise those of CUHK-SYSU to PRW."""
    return (
        Sizes(Transfer(176, 176), 110, 1000, 110)
        if recipe == "small"
        else Sizes(Transfer(11206, 5704), 5532, 18048, 483)
    )


def made_up_embeddings(count: int, identities: int, seed: int = 0) -> np.ndarray:
    """Unit vectors at a cosine of about 0.6 to those of the same identity."""
    rng = np.random.default_rng(seed)
    vectors = rng.standard_normal((count, EMBEDDING_SIZE), np.float32)
    vectors += 1.2 * rng.standard_normal((identities, EMBEDDING_SIZE), np.float32)[rng.integers(identities, size=count)]
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _boxes(count: int, height: int, width: int) -> np.ndarray:
    """People side by side."""
    lefts = (np.arange(count) + 0.2) * width / max(count, 1)
    tall = height * np.linspace(0.2, 0.5, count)
    return np.stack([lefts, tall * 0 + 0.3 * height, lefts + 0.4 * tall, 0.3 * height + tall], 1).astype(np.float32)


@dataclass(frozen=True)
class MadeUpInference(Inference):
    """Stands in for the pass over the images, so that what a method does with the results is timed alone."""

    people: list[People]

    def detect(self, frames: list[Frame], min_score: float, label: str = "") -> list[People]:
        return self.people

    def estimate_statistics(self, frames: list[Frame], streams: Streams) -> None:
        pass

    def embed(self, scenes: list[Scene], domain: Domain, label: str = "") -> list[np.ndarray]:
        return np.split(made_up_embeddings(len(scenes), len(scenes)), len(scenes))


class Workload:
    def __init__(self, setup: Setup, detector: Detector) -> None:
        self.setup = setup
        self.sizes = sizes = sizes_for(setup.recipe)
        self.image = (setup.network.short_side, setup.network.long_side)
        self.frame = Frame("made-up", Path())
        rng = np.random.default_rng(0)
        self.pixels = torch.from_numpy(rng.integers(256, size=(*self.image, 3), dtype=np.uint8))
        embeddings = made_up_embeddings(sizes.target_boxes, sizes.target_identities)
        people = [
            People(_boxes(len(own), *self.image), np.ones(len(own), np.float32), own)
            for own in np.array_split(embeddings, sizes.transfer.target_images)
        ]
        self.inference = MadeUpInference(detector, setup.runtime, people)

    def epoch(self, index: int) -> Epoch:
        box = _boxes(1, *self.image)
        source = [Scene(self.frame, box, np.array([identity])) for identity in range(self.sizes.source_identities)]
        target = [self.frame] * self.sizes.transfer.target_images
        return Epoch(index, self.setup.training.epochs, source, target, self.inference, Streams(index))

    def batch(self, labelled: bool, count: int | None = None) -> Batch:
        count = count or self.setup.training.batch_size
        boxes = _boxes(PEOPLE_PER_IMAGE, *self.image)
        labels = np.arange(count * PEOPLE_PER_IMAGE).reshape(count, -1) % self.sizes.source_identities
        views = [View(Scene(self.frame, boxes, own) if labelled else self.frame) for own in labels]
        return make_batch([self.pixels] * count, views, self.setup.network, self.setup.runtime.device)
