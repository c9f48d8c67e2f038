"""Each query's ranking of the detections in its gallery."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from common.data.scenes import Protocol
from common.evaluation.context import Context
from common.evaluation.detections import best_of_each, line_up, search_iou
from common.evaluation.gallery_sizes import drawn_galleries
from common.evaluation.predictions import SEARCH_MIN_SCORE, Predictions
from common.runtime.errors import UserError

SIMILARITIES_AT_ONCE = 2**22


def summed_precision(hits: np.ndarray, ranked: np.ndarray) -> float:
    """Sum the precision at each hit's score, among all the scores in `ranked`. Both arrays ascend.

    Divided by the number of hits, this is scikit-learn's `average_precision_score`, in which ties count together.
    """
    return float(((len(hits) - hits.searchsorted(hits)) / (len(ranked) - ranked.searchsorted(hits))).sum())


@dataclass(frozen=True)
class QueryScores:
    """Each query's results. AP is a share, and NaN for a query without a true match in its gallery."""

    ap: np.ndarray  # (Q,)
    rank: np.ndarray  # (Q,) of the first true match, from 1; infinite if none was detected
    ap_by_size: np.ndarray  # (Q, S) in drawn galleries of the sizes asked for


class Search:
    """Ranks a protocol's gallery for each of its queries. In a tie, a wrong match ranks first."""

    def __init__(self, predictions: Predictions, protocol: Protocol, cbgm: bool) -> None:
        predictions = _for_queries(predictions, protocol)
        if cbgm and predictions.context_embeddings is None:
            raise UserError(f"{predictions.origin}: --cbgm needs context_index and context_embeddings in the file")
        self.predictions, self.protocol, self.cbgm = predictions, protocol, cbgm
        self.detections = line_up(predictions, protocol.scenes, SEARCH_MIN_SCORE)
        # Candidates are the detections that overlap a true match enough to be taken for it.
        self._matches, self._candidates, _ = self.detections.overlaps(
            protocol.match_image, protocol.match_box, search_iou(protocol.match_box)
        )
        self._starts = protocol.match_query[self._matches].searchsorted(np.arange(len(protocol.queries) + 1))

    def score(self, sizes: list[int] | None = None) -> QueryScores:
        """Score every query in its gallery, and in drawn galleries of the ascending `sizes`."""
        wanted = self.protocol.true_matches
        ap, rank = np.where(wanted > 0, 0.0, np.nan), np.full(len(wanted), np.inf)
        ap_by_size = np.repeat(ap[:, None], len(sizes or []), 1)
        for query, similarity, context in self._similarities(np.flatnonzero(np.diff(self._starts))):
            hits, ranked = self._ranking(query, similarity, context, self._in_gallery(query))
            ap[query] = summed_precision(hits, ranked) / wanted[query]
            rank[query] = 1 + (ranked >= hits[-1]).sum() - (hits == hits[-1]).sum()
            if sizes:
                ap_by_size[query] = self._precision_by_size(query, similarity, context, sizes) / wanted[query]
        return QueryScores(ap, rank, ap_by_size)

    def best(self, query: int, count: int) -> list[tuple[int, float, bool]]:
        """List the first matches: each one's row in `detections`, its similarity, and whether it is a true match."""
        _, similarity, context = next(self._similarities(np.array([query])))
        rows = np.flatnonzero(self._in_gallery(query))
        if context:
            similarity = context.revised(similarity, rows)
        hits = self._hits(query, similarity)
        rows = rows[np.lexsort((np.isin(rows, hits), -similarity[rows]))[:count]]
        return [(row, float(similarity[row]), row in hits) for row in rows.tolist()]

    def _similarities(self, queries: np.ndarray) -> Iterator[tuple[int, np.ndarray, Context | None]]:
        """Yield each query with its similarity to every detection, and with its context if that is matched."""
        vectors, embeddings = self.predictions.query_embeddings, self.detections.embeddings
        others = self.predictions.context_embeddings if self.cbgm else None
        block = max(SIMILARITIES_AT_ONCE // max(len(embeddings), 1), 32)
        for start in range(0, len(queries), block):
            group = queries[start : start + block]
            for query, similarity in zip(group.tolist(), vectors[group] @ embeddings.T, strict=True):
                context = None
                if others is not None:
                    people = np.concatenate([vectors[query, None], others[self.predictions.context_index == query]])
                    context = Context(people, self.detections, *self.protocol.context_sizes)
                yield query, similarity, context

    def _in_gallery(self, query: int) -> np.ndarray:
        return self.protocol.gallery(query).take(self.detections.images)

    def _hits(self, query: int, similarity: np.ndarray) -> np.ndarray:
        """Return the rows of the true matches, which are the most similar candidate in each image."""
        span = slice(self._starts[query], self._starts[query + 1])
        candidates = self._candidates[span]
        return candidates[best_of_each(self._matches[span], similarity[candidates])]

    def _ranking(
        self, query: int, similarity: np.ndarray, context: Context | None, in_gallery: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the ascending similarities of the true matches, and of all that rank no lower than the last."""
        if context:
            similarity = context.revised(similarity, np.flatnonzero(in_gallery))
        hits = np.sort(similarity[self._hits(query, similarity)])
        return hits, np.sort(similarity[in_gallery & (similarity >= hits[0])])

    def _precision_by_size(
        self, query: int, similarity: np.ndarray, context: Context | None, sizes: list[int]
    ) -> np.ndarray:
        """Return the summed precision of the true matches in the query's drawn gallery of each size."""
        first_size = drawn_galleries(self.protocol, sizes, query).take(self.detections.images)
        if context:  # which images are matched depends on the gallery
            galleries = (first_size <= index for index in range(len(sizes)))
            return np.array([summed_precision(*self._ranking(query, similarity, context, g)) for g in galleries])
        hits = np.sort(similarity[self._hits(query, similarity)])
        rows = np.flatnonzero((first_size < len(sizes)) & (similarity >= hits[0]))
        similarity, first_size = similarity[rows], first_size[rows]
        # Each gallery holds the smaller ones, so the detections that rank above a hit add up from size to size.
        joining = (np.sort(similarity[first_size == index]) for index in range(len(sizes)))
        above = np.cumsum([len(ranked) - ranked.searchsorted(hits) for ranked in joining], axis=0)
        return ((len(hits) - hits.searchsorted(hits)) / above).sum(1)


def _for_queries(predictions: Predictions, protocol: Protocol) -> Predictions:
    """Return the predictions with one query embedding for each of the protocol's queries."""
    count, wanted = len(predictions.query_embeddings), len(protocol.queries)
    if count == wanted:
        return predictions
    if count == wanted + len(protocol.hidden_queries):
        return predictions.with_queries(np.delete(np.arange(count), protocol.hidden_queries))
    raise UserError(
        f"{predictions.origin}: it has {count:,} query embeddings, "
        f"but the protocol '{protocol.name}' has {wanted:,} queries"
    )
