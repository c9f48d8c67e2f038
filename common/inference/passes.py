"""Running a detector over many images: batched, and shared out among the ranks."""

import copy
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import torch

from common.data.batches import Batch, load_batches, padded
from common.data.images import image_info
from common.data.scenes import Frame, Protocol, Scene
from common.data.views import View, resized
from common.evaluation.predictions import Predictions
from common.inference.config import PublicDetectorConfig
from common.inference.predictor import People, Predictor, as_rois, by_image
from common.inference.protocols import FrameResult, annotated_boxes, certain_people, collect_predictions, query_boxes
from common.inference.public_detector import PublicDetector, ScoredBoxes
from common.network.colours import ColourHistogram
from common.network.detector import Detector
from common.network.norm import BatchNorm, Domain
from common.runtime import distributed
from common.runtime.device import Runtime
from common.runtime.progress import track
from common.runtime.streams import Streams

PIXELS_PER_BATCH = {"cuda": 6_000_000, "cpu": 500_000}  # a CPU gains nothing once its cache is full
FRAMES_FOR_STATISTICS = 512


def images_per_batch(size: tuple[int, int], device: torch.device) -> int:
    """Return how many images of this height and width, after resizing, go through the detector at once."""
    return min(max(PIXELS_PER_BATCH[device.type] // (size[0] * size[1]), 1), 32)


@dataclass(frozen=True)
class Inference:
    """The passes of a detector, with the weights that it has at each call, over a list of images."""

    detector: Detector
    runtime: Runtime

    def detect(self, frames: list[Frame], min_score: float, label: str = "detecting") -> list[People]:
        """Return each image's people who score over `min_score`, best first, or else its one best detection.

        The embeddings are the learnt ones, without a colour histogram.
        """
        predictor = Predictor(self.detector, self.runtime.dtype, for_training=True)

        def work(batch: Batch, _indices: list[int]) -> list[People]:
            candidates = predictor.candidates(batch, predictor.features(batch), min_score, keep_best=True)
            return [people.suppressed() for people in candidates]

        return self._each(frames, work, label)

    def detect_publicly(self, frames: list[Frame], config: PublicDetectorConfig) -> list[ScoredBoxes]:
        """Return the people that a public detector, in the place of ours, finds in each image."""
        scan = PublicDetector(config, self.runtime.device).scan(frames, "asking the public detector")
        return distributed.on_first_rank(lambda: [people for _, people in scan])

    def embed(self, scenes: list[Scene], domain: Domain, label: str = "embedding") -> list[np.ndarray]:
        """Return an (N, E) array of unit vectors for each scene's N boxes, made with the BN branch of `domain`."""
        predictor = Predictor(self.detector, self.runtime.dtype, domain, for_training=True)

        def work(batch: Batch, indices: list[int]) -> list[np.ndarray]:
            return predictor.embed(batch, predictor.features(batch), [scenes[i].boxes for i in indices])

        return self._each([scene.frame for scene in scenes], work, label)

    def colour_histograms(self, scenes: list[Scene]) -> torch.Tensor:
        """Return the (N, H) colour histograms of all the scenes' boxes, scene after scene. No network runs."""
        histogram = ColourHistogram(share=1.0).to(self.runtime.device)

        def work(batch: Batch, indices: list[int]) -> list[np.ndarray]:
            boxes = [scenes[index].boxes for index in indices]
            return by_image(histogram(batch.images, as_rois(batch, boxes)), boxes)

        histograms = self._each([scene.frame for scene in scenes], work, "reading colours")
        return torch.from_numpy(np.concatenate([np.zeros((0, histogram.size), np.float32), *histograms]))

    def estimate_statistics(self, frames: list[Frame], streams: Streams) -> None:
        """Set the backbone's running BN statistics to their mean over batches drawn from these frames."""
        statistics = distributed.running_statistics(self.detector.backbone)
        if not statistics:
            return
        backbone = copy.deepcopy(self.detector.backbone).train()
        for norm in backbone.modules():
            if isinstance(norm, BatchNorm):
                norm.momentum = 1.0

        def work(batch: Batch, indices: list[int]) -> list[torch.Tensor]:
            with torch.no_grad(), self.runtime.autocast():
                backbone(batch.images)
            return [torch.cat(distributed.running_statistics(backbone)).cpu()] * len(indices)

        drawn = streams.child("statistics").numpy().permutation(len(frames))[:FRAMES_FOR_STATISTICS]
        means = torch.stack(self._each([frames[index] for index in drawn], work, "estimating BN statistics")).mean(0)
        sizes = [len(statistic) for statistic in statistics]
        for statistic, mean in zip(statistics, means.split(sizes), strict=True):
            statistic.copy_(mean)

    def predict(self, protocol: Protocol, true_boxes: bool = False) -> Predictions:
        """Embed the gallery, the queries and their bystanders, in one pass over each image."""
        predictor = Predictor(self.detector, self.runtime.dtype)
        queries, annotated = query_boxes(protocol), annotated_boxes(protocol)

        def work(batch: Batch, indices: list[int]) -> list[FrameResult]:
            features = predictor.features(batch)
            candidates = predictor.candidates(batch, features)
            query_embeddings = predictor.embed(batch, features, [queries[index] for index in indices])
            if true_boxes:
                boxes = [annotated[index] for index in indices]
                gallery = list(map(certain_people, boxes, predictor.embed(batch, features, boxes)))
            else:
                gallery = [people.suppressed() for people in candidates]
            return list(map(FrameResult, gallery, candidates, query_embeddings))

        return collect_predictions(protocol, self._each(protocol.frames, work, "evaluating"), true_boxes)

    def _each[T](self, frames: list[Frame], work: Callable[[Batch, list[int]], list[T]], label: str) -> list[T]:
        """Return the result of `work` for each frame. `work` gets a batch and its images' positions in `frames`.

        Only images of one padded size share a batch, since padding reaches the features. The batches are the
        same however many ranks share them.
        """
        config, runtime = self.detector.config, self.runtime
        by_size = defaultdict(list)
        for index, frame in enumerate(frames):
            size = image_info(frame)
            by_size[padded(resized(size.height, size.width, config))].append(index)
        groups = []
        for padded_size, indices in by_size.items():
            count = images_per_batch(padded_size, runtime.device)
            groups += [indices[start : start + count] for start in range(0, len(indices), count)]
        groups = groups[distributed.rank() :: distributed.world_size()]
        plan = [[View(frames[index]) for index in group] for group in groups]
        results: dict[int, T] = {}
        with closing(load_batches(plan, config, runtime.device, runtime.workers)) as batches:
            for group, batch in zip(groups, track(batches, len(plan), label), strict=True):
                results.update(zip(group, work(batch, group), strict=True))
        for share in distributed.gather(results):
            results |= share
        return [results[index] for index in range(len(frames))]
