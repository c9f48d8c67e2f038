"""Search and detection metrics, as SeqNet's evaluator defines them."""

from dataclasses import dataclass, field

import numpy as np

from common.data.scenes import Protocol, Scene
from common.evaluation.detections import MATCH_IOU, best_of_each, line_up, stacked
from common.evaluation.gallery_sizes import SIZES
from common.evaluation.predictions import Predictions
from common.evaluation.search import Search, summed_precision

DETECTION_MIN_SCORE = 0.01
TOP = (1, 5, 10)


@dataclass(frozen=True)
class Scores:
    metrics: dict[str, float]  # mAP, top1, top5, top10, AP, recall, in percent
    query_ap: np.ndarray  # (Q,) NaN for a query without a true match in its gallery
    query_rank: np.ndarray  # (Q,) the first true match's rank from 1; infinite if none was detected
    gallery_map: dict[int, float] = field(default_factory=dict)  # mAP in drawn galleries of so many images

    @property
    def queries_left_out(self) -> int:
        return int(np.isnan(self.query_ap).sum())


def score(predictions: Predictions, protocol: Protocol, cbgm: bool = False, gallery_sizes: bool = False) -> Scores:
    """Score predictions on a protocol.

    Args:
        predictions: Detections in every test image, and an embedding of every query.
        protocol: The test images, the queries and their galleries.
        cbgm: Whether to revise similarities by context matching.
        gallery_sizes: Whether to fill `gallery_map` too, for each size that the test split can fill.
    """
    sizes = [size for size in SIZES if size < len(protocol.scenes)] if gallery_sizes else []
    queries = Search(predictions, protocol, cbgm).score(sizes)
    scored = ~np.isnan(queries.ap)
    detection_ap, recall = detection(predictions, protocol.scenes)
    shares = {
        "mAP": queries.ap[scored].mean(),
        **{f"top{k}": (queries.rank[scored] <= k).mean() for k in TOP},
        "AP": detection_ap,
        "recall": recall,
    }
    by_size = zip(sizes, queries.ap_by_size[scored].mean(0).tolist(), strict=True)
    return Scores(
        metrics={name: 100 * float(share) for name, share in shares.items()},
        query_ap=queries.ap,
        query_rank=queries.rank,
        gallery_map={size: round(100 * share, 2) for size, share in by_size},
    )


def detection(predictions: Predictions, scenes: list[Scene]) -> tuple[float, float]:
    """Return AP and recall, as shares. A detection and a true box match at IoU 0.5 if each is the other's best."""
    detections = line_up(predictions, scenes, DETECTION_MIN_SCORE)
    images, true_boxes = stacked([scene.boxes for scene in scenes])
    # The reference holds IoUs in float32, in which one that is this little short of 0.5 rounds up to it.
    people, rows, ious = detections.overlaps(images, true_boxes, MATCH_IOU - 2**-26)
    ious = ious.astype(np.float32)
    hits = rows[np.intersect1d(best_of_each(people, ious), best_of_each(rows, ious))]
    count = max(len(true_boxes), 1)
    return summed_precision(np.sort(detections.scores[hits]), np.sort(detections.scores)) / count, len(hits) / count
