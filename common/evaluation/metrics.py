"""Search and detection metrics, as SeqNet's evaluator defines them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from common.data.scenes import Protocol, Scene, box_iou
from common.evaluation.context import match_context
from common.evaluation.detections import best_of_each, line_up
from common.evaluation.predictions import Predictions
from common.runtime.errors import UserError

SEARCH_MIN_SCORE, DETECTION_MIN_SCORE = 0.5, 0.01
TOP = (1, 5, 10)
SIMILARITIES_AT_ONCE = 2**22


@dataclass(frozen=True)
class Scores:
    metrics: dict[str, float]  # mAP, top1, top5, top10, AP, recall, in percent
    query_ap: np.ndarray  # (Q,) NaN for a query without a true match in its gallery
    query_rank: np.ndarray  # (Q,) the first true match's rank from 1; infinite if none was detected

    @property
    def queries_left_out(self) -> int:
        return int(np.isnan(self.query_ap).sum())


def score(predictions: Predictions, protocol: Protocol, cbgm: bool = False) -> Scores:
    precisions, ranks = Search(predictions, protocol, cbgm).score()
    scored = ~np.isnan(precisions)
    detection_ap, recall = detection(predictions, protocol.scenes)
    metrics = {
        "mAP": precisions[scored].mean(),
        **{f"top{k}": (ranks[scored] <= k).mean() for k in TOP},
        "AP": detection_ap,
        "recall": recall,
    }
    return Scores({name: 100 * float(value) for name, value in metrics.items()}, precisions, ranks)


def summed_precision(hits: np.ndarray, ranked: np.ndarray) -> float:
    """The sum of the precision at each hit's score, among all the scores. Both arrays ascend.

    Divided by the number of hits, this is scikit-learn's `average_precision_score`: ties count together.
    """
    return float(((len(hits) - hits.searchsorted(hits)) / (len(ranked) - ranked.searchsorted(hits))).sum())


def detection(predictions: Predictions, scenes: list[Scene]) -> tuple[float, float]:
    """AP and recall. A detection and a true box match at IoU 0.5 if each is the other's best."""
    found = line_up(predictions, scenes, DETECTION_MIN_SCORE)
    truth = np.concatenate([scene.boxes for scene in scenes])
    people, rows = found.pairs(np.repeat(np.arange(len(scenes)), [len(scene.boxes) for scene in scenes]))
    ious = box_iou(truth[people].astype(np.float64), found.boxes[rows]).astype(np.float32)
    people, rows, ious = people[ious >= 0.5], rows[ious >= 0.5], ious[ious >= 0.5]
    hits = rows[np.intersect1d(best_of_each(people, ious), best_of_each(rows, ious))]
    count = max(len(truth), 1)
    return summed_precision(np.sort(found.scores[hits]), np.sort(found.scores)) / count, len(hits) / count


class Search:
    """Each query's ranking of the detections in its gallery. In a tie, a wrong match ranks first."""

    def __init__(self, predictions: Predictions, protocol: Protocol, cbgm: bool) -> None:
        if (count := len(predictions.query_embeddings)) != len(protocol.queries):
            raise UserError(
                f"{predictions.origin}: it has {count:,} query embeddings, "
                f"but the protocol '{protocol.name}' has {len(protocol.queries):,} queries"
            )
        if cbgm and predictions.context_embeddings is None:
            raise UserError(f"{predictions.origin}: --cbgm needs context_index and context_embeddings in the file")
        self.predictions, self.protocol = predictions, protocol
        self.context = predictions.context_embeddings if cbgm else None
        self.found = found = line_up(predictions, protocol.scenes, SEARCH_MIN_SCORE)

        # The detections that overlap a true match enough to be taken for it. Small people get some slack.
        truth = protocol.match_box.astype(np.float64)
        sides = truth[:, 2:] - truth[:, :2]
        needed = np.minimum(0.5, sides.prod(1) / (sides + 10).prod(1))
        matches, rows = found.pairs(protocol.match_image)
        enough = box_iou(truth[matches], found.boxes[rows]) >= needed[matches]
        self.matches, self.rows = matches[enough], rows[enough]
        self.starts = protocol.match_query[self.matches].searchsorted(np.arange(count + 1))

    def _rankings(self, queries: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each: its similarity to every detection, which are in its gallery, and the true matches' rows."""
        found, vectors = self.found, self.predictions.query_embeddings
        block = max(SIMILARITIES_AT_ONCE // max(len(found.scores), 1), 32)
        for start in range(0, len(queries), block):
            group = queries[start : start + block]
            for query, similarity in zip(group, vectors[group] @ found.embeddings.T, strict=True):
                in_gallery = self.protocol.gallery(query).take(found.images)
                if self.context is not None:
                    people = np.concatenate(
                        [vectors[query, None], self.context[self.predictions.context_index == query]]
                    )
                    match_context(similarity, in_gallery, people, found, *self.protocol.context_sizes)
                own = slice(self.starts[query], self.starts[query + 1])
                yield (
                    similarity,
                    in_gallery,
                    self.rows[own][best_of_each(self.matches[own], similarity[self.rows[own]])],
                )

    def score(self) -> tuple[np.ndarray, np.ndarray]:
        """Each query's AP, and the rank of its first true match."""
        wanted = self.protocol.true_matches
        precisions, ranks = np.where(wanted > 0, 0.0, np.nan), np.full(len(wanted), np.inf)
        findable = np.flatnonzero(np.diff(self.starts))
        for query, (similarity, in_gallery, rows) in zip(findable, self._rankings(findable), strict=True):
            hits = np.sort(similarity[rows])
            ranked = np.sort(similarity[in_gallery & (similarity >= hits[0])])
            precisions[query] = summed_precision(hits, ranked) / wanted[query]
            ranks[query] = 1 + (ranked >= hits[-1]).sum() - (hits == hits[-1]).sum()
        return precisions, ranks

    def best(self, query: int, count: int) -> list[tuple[int, float, bool]]:
        """The first matches: each one's row in `found`, its similarity, and whether it is a true match."""
        similarity, in_gallery, hits = next(self._rankings(np.array([query])))
        rows = np.flatnonzero(in_gallery)
        rows = rows[np.lexsort((np.isin(rows, hits), -similarity[rows]))[:count]]
        return [(row, float(similarity[row]), row in hits) for row in rows.tolist()]
