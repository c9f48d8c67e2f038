"""From what a model sees in each of a protocol's images to the predictions that are scored."""

from dataclasses import dataclass

import numpy as np

from common.data.scenes import Frame, Protocol
from common.evaluation.predictions import Predictions
from common.inference.predictor import People


@dataclass(frozen=True)
class FrameResult:
    """What a model makes of one of a protocol's images."""

    gallery: People  # those who are searched: the detections after NMS, or the true boxes
    candidates: People  # the detections from which a query's bystanders are taken
    query_embeddings: np.ndarray  # (Q, E) for the queries in this image, in the protocol's order


def query_boxes(protocol: Protocol) -> list[np.ndarray]:
    """Return the (Q, 4) boxes of the queries in each of `protocol.frames`."""
    boxes = np.array([query.box for query in protocol.queries], np.float32)
    return [boxes[queries] for queries in _queries_by_frame(protocol)]


def annotated_boxes(protocol: Protocol) -> list[np.ndarray]:
    """Return the (N, 4) true boxes of each of `protocol.frames`. An image that only holds queries has none."""
    boxes = [scene.boxes for scene in protocol.scenes]
    return boxes + [np.zeros((0, 4), np.float32)] * (len(protocol.frames) - len(boxes))


def certain_people(boxes: np.ndarray, embeddings: np.ndarray) -> People:
    return People(boxes, np.ones(len(boxes), np.float32), embeddings)


def collect_predictions(protocol: Protocol, results: list[FrameResult], true_boxes: bool) -> Predictions:
    """Join one result for each of `protocol.frames`. A gallery embedding is multiplied by its detection's score."""
    query_count, most_bystanders = len(protocol.queries), protocol.context_sizes[1] - 1
    query_embeddings = np.zeros((query_count, results[0].query_embeddings.shape[1]), np.float32)
    bystanders = {}
    for queries, result in zip(_queries_by_frame(protocol), results, strict=True):
        query_embeddings[queries] = result.query_embeddings
        for query in queries:
            others = result.candidates.suppressed(np.array(protocol.queries[query].box))
            bystanders[query] = others.embeddings[:most_bystanders]
    contexts = [bystanders[query] for query in range(query_count)]
    gallery = [result.gallery for result in results[: len(protocol.scenes)]]
    return Predictions(
        image_names=np.array([scene.frame.name for scene in protocol.scenes]),
        image_index=np.repeat(np.arange(len(gallery)), [len(people.scores) for people in gallery]),
        boxes=np.concatenate([people.boxes for people in gallery]),
        scores=np.concatenate([people.scores for people in gallery]),
        embeddings=np.concatenate([people.embeddings * people.scores[:, None] for people in gallery]),
        query_embeddings=query_embeddings,
        context_index=np.repeat(np.arange(query_count), [len(context) for context in contexts]),
        context_embeddings=np.concatenate(contexts),
        true_boxes=true_boxes,
    )


def _queries_by_frame(protocol: Protocol) -> list[list[int]]:
    queries: dict[Frame, list[int]] = {frame: [] for frame in protocol.frames}
    for index, query in enumerate(protocol.queries):
        queries[query.frame].append(index)
    return list(queries.values())
