"""Person search with no training at all: a public detector, and a colour histogram as the embedding."""

from dataclasses import dataclass, replace

import numpy as np

from common.data.scenes import Protocol
from common.evaluation.predictions import Predictions
from common.inference.colour_histogram import SIZE, centred, colour_histograms
from common.inference.predictor import People
from common.inference.protocols import FrameResult, annotated_boxes, certain_people, collect_predictions, query_boxes
from common.inference.public_detector import PublicDetector, ScoredBoxes


@dataclass(frozen=True)
class OffTheShelf:
    """The histogram has no parameters and next to no arithmetic, so the pipeline's cost is its detector's."""

    detector: PublicDetector

    def predict(self, protocol: Protocol, true_boxes: bool = False) -> Predictions:
        """Embed the gallery, the queries and their bystanders, in one pass over each image."""
        scan = self.detector.scan(protocol.frames, "evaluating")
        results = []
        for (pixels, detections), queries, annotated in zip(
            scan, query_boxes(protocol), annotated_boxes(protocol), strict=True
        ):
            people = with_histograms(pixels, detections)
            gallery = certain_people(annotated, colour_histograms(pixels, annotated)) if true_boxes else people
            results.append(FrameResult(gallery, people, colour_histograms(pixels, queries)))

        histograms = np.concatenate([result.gallery.embeddings for result in results[: len(protocol.scenes)]])
        mean = histograms.mean(0) if len(histograms) else np.zeros(SIZE, np.float32)
        return collect_predictions(protocol, [_centred(result, mean) for result in results], true_boxes)


def with_histograms(pixels: np.ndarray, detections: ScoredBoxes) -> People:
    """Give each detection in an image its colour histogram, from which no mean has been subtracted yet."""
    return People(detections.boxes, detections.scores, colour_histograms(pixels, detections.boxes))


def _centred(result: FrameResult, mean: np.ndarray) -> FrameResult:
    gallery, candidates = (
        replace(people, embeddings=centred(people.embeddings, mean)) for people in (result.gallery, result.candidates)
    )
    return FrameResult(gallery, candidates, centred(result.query_embeddings, mean))
