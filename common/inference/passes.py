"""Running a detector over many images: batched, and shared out among the ranks."""

import copy
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch

from common.data.batches import Batch, load_batches, padded
from common.data.images import image_info
from common.data.scenes import Frame, Protocol, Scene
from common.data.views import View, resized
from common.evaluation.predictions import Predictions
from common.inference.predictor import People, Predictor
from common.network.detector import Detector
from common.network.heads import EMBEDDING_SIZE
from common.network.norm import BatchNorm, Domain
from common.runtime import distributed
from common.runtime.device import Runtime
from common.runtime.progress import track
from common.runtime.streams import Streams

T = TypeVar("T")
PIXELS_PER_BATCH = {"cuda": 6_000_000, "cpu": 500_000}  # a CPU gains nothing once its cache is full
FRAMES_FOR_STATISTICS = 512


@dataclass(frozen=True)
class Inference:
    detector: Detector
    runtime: Runtime

    def detect(self, frames: list[Frame], min_score: float, label: str = "detecting") -> list[People]:
        """Each image's people scoring over `min_score`, best first; failing that, its best detection."""
        predictor = Predictor(self.detector, self.runtime.dtype)

        def work(batch: Batch, _indices: list[int]) -> list[People]:
            found = predictor.candidates(batch, predictor.features(batch), min_score, keep_best=True)
            return [people.suppressed() for people in found]

        return self._each(frames, work, label)

    def embed(self, scenes: list[Scene], domain: Domain, label: str = "embedding") -> list[np.ndarray]:
        """Unit vectors for each scene's boxes."""
        predictor = Predictor(self.detector, self.runtime.dtype, domain)

        def work(batch: Batch, indices: list[int]) -> list[np.ndarray]:
            return predictor.embed(batch, predictor.features(batch), [scenes[i].boxes for i in indices])

        return self._each([scene.frame for scene in scenes], work, label)

    def estimate_statistics(self, frames: list[Frame], streams: Streams) -> None:
        """Set the backbone's running BN statistics to their mean over batches drawn from these frames."""
        own = distributed.running_statistics(self.detector.backbone)
        if not own:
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
        for statistic, mean in zip(own, means.split([len(statistic) for statistic in own]), strict=True):
            statistic.copy_(mean)

    def predict(self, protocol: Protocol, true_boxes: bool = False) -> Predictions:
        """Gallery, queries and their context, in one pass over each image."""
        predictor = Predictor(self.detector, self.runtime.dtype)
        scenes, frames = protocol.scenes, protocol.frames
        asked: dict[Frame, list[int]] = {frame: [] for frame in frames}
        for index, query in enumerate(protocol.queries):
            asked[query.frame].append(index)
        boxes = np.array([query.box for query in protocol.queries], np.float32)

        def work(batch: Batch, indices: list[int]) -> list[tuple[People, People, np.ndarray]]:
            features = predictor.features(batch)
            candidates = predictor.candidates(batch, features)
            queries = predictor.embed(batch, features, [boxes[asked[frames[i]]] for i in indices])
            if true_boxes:
                given = [scenes[i].boxes if i < len(scenes) else boxes[:0] for i in indices]
                vectors = predictor.embed(batch, features, given)
                gallery = [People(b, np.ones(len(b), np.float32), v) for b, v in zip(given, vectors, strict=True)]
            else:
                gallery = [people.suppressed() for people in candidates]
            return list(zip(gallery, candidates, queries, strict=True))

        results = self._each(frames, work, "evaluating")
        query_embeddings = np.zeros((len(boxes), EMBEDDING_SIZE), np.float32)
        context = {}
        for frame, (_, candidates, embeddings) in zip(frames, results, strict=True):
            query_embeddings[asked[frame]] = embeddings
            for index in asked[frame]:
                context[index] = candidates.suppressed(boxes[index]).embeddings[: protocol.context_sizes[1] - 1]
        neighbours = [context[index] for index in range(len(boxes))]
        gallery = [people for people, _, _ in results[: len(scenes)]]
        return Predictions(
            image_names=np.array([scene.frame.name for scene in scenes]),
            image_index=np.repeat(np.arange(len(scenes)), [len(people.scores) for people in gallery]),
            boxes=np.concatenate([people.boxes for people in gallery]),
            scores=np.concatenate([people.scores for people in gallery]),
            embeddings=np.concatenate([people.embeddings * people.scores[:, None] for people in gallery]),
            query_embeddings=query_embeddings,
            context_index=np.repeat(np.arange(len(boxes)), [len(rows) for rows in neighbours]),
            context_embeddings=np.concatenate(neighbours),
            true_boxes=true_boxes,
        )

    def _each(self, frames: list[Frame], work: Callable[[Batch, list[int]], list[T]], label: str) -> list[T]:
        """`work`'s result for each frame. Only images of one padded size share a batch, since padding
        reaches the features, and the batches are the same however many ranks share them."""
        config, runtime = self.detector.config, self.runtime
        by_size = defaultdict(list)
        for index, frame in enumerate(frames):
            size = image_info(frame)
            by_size[padded(resized(size.height, size.width, config))].append(index)
        groups = []
        for (height, width), indices in by_size.items():
            count = min(max(PIXELS_PER_BATCH[runtime.device.type] // (height * width), 1), 32)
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
