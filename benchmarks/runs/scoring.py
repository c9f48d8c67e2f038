"""How a model is scored, and the table of each query's result."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.rendering.tables import Cell, csv_text
from common.data.dataset import Dataset
from common.data.scenes import Protocol
from common.evaluation.metrics import Scores
from common.evaluation.predictions import Predictions
from common.runtime.errors import UserError
from common.runtime.files import write_text


@dataclass(frozen=True)
class Scoring:
    protocol: str | None = None  # the dataset's default
    true_boxes: bool = False
    cbgm: bool = False


def read_predictions(file: Path, dataset: Dataset, protocol: Protocol, scoring: Scoring) -> Predictions:
    """Load a predictions file. For a protocol with only some of the dataset's queries, it may hold them all."""
    predictions = Predictions.load(file)
    if scoring.true_boxes and not predictions.true_boxes:
        raise UserError(f"{file}: it holds detections. --true-boxes needs --checkpoint, to embed the true boxes.")
    if protocol.name in dataset.subsets and len(predictions.query_embeddings) != len(protocol.queries):
        return predictions.narrowed(dataset.protocol().queries, protocol.queries)
    return predictions


def by_identity(protocol: Protocol, scores: Scores) -> tuple[list[int], list[float]]:
    """Each identity's number of scored queries, and their mean AP in percent."""
    scored = ~np.isnan(scores.query_ap)
    identities = np.array([query.identity for query in protocol.queries])[scored]
    _, owners, counts = np.unique(identities, return_inverse=True, return_counts=True)
    return counts.tolist(), (100 * np.bincount(owners, scores.query_ap[scored]) / counts).round(2).tolist()


def write_query_table(path: Path, protocol: Protocol, scores: Scores) -> None:
    """AP is in percent, and empty for a query that was left out. So is the rank if no match was detected."""
    rows: list[list[Cell]] = []
    for index, query in enumerate(protocol.queries):
        ap, rank = float(scores.query_ap[index]), float(scores.query_rank[index])
        results = [None if math.isnan(ap) else round(100 * ap, 4), int(rank) if math.isfinite(rank) else None]
        rows.append([index, query.frame.name, query.identity, *results])
    write_text(path, csv_text(["query", "image", "identity", "AP", "first_match_rank"], rows))
