"""The definitions, written as directly as possible. The fast code is tested against these."""

import numpy as np
from sklearn.cluster import DBSCAN
from sklearn.metrics import average_precision_score


def iou(a, b):
    shared = max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
    return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)


def detection(truths, detections):
    """Per image: true boxes, and (box, score) pairs. Returns AP and recall."""
    hits, scores = [], []
    for boxes, found in zip(truths, detections, strict=True):
        found = [(box, score) for box, score in found if score >= 0.01]
        table = np.array([[iou(true, box) for box, _ in found] for true in boxes]).reshape(len(boxes), len(found))
        for j, (_, score) in enumerate(found):
            i = table[:, j].argmax() if len(boxes) else None
            hits.append(i is not None and table[i, j] >= 0.5 and table[i].argmax() == j)
            scores.append(score)
    recall = sum(hits) / max(sum(map(len, truths)), 1)
    return (average_precision_score(hits, scores) * recall if any(hits) else 0.0), recall


def search(gallery):
    """Per gallery image: the true box or None, and (box, similarity) pairs. Returns AP and the first rank."""
    hits, similarities = [], []
    for true, found in gallery:
        taken = true is None
        for box, similarity in sorted(found, key=lambda pair: -pair[1]):
            hit = False
            if not taken:
                w, h = true[2] - true[0], true[3] - true[1]
                taken = hit = iou(true, box) >= min(0.5, w * h / ((w + 10) * (h + 10)))
            hits.append(hit)
            similarities.append(similarity)
    if not any(hits):
        return 0.0, np.inf
    recall = sum(hits) / sum(true is not None for true, _ in gallery)
    ranked = [hit for _, hit in sorted(zip(-np.array(similarities), hits, strict=True))]
    return average_precision_score(hits, similarities) * recall, 1 + ranked.index(True)


def jaccard(features, k1, k2):
    squared = 2 - 2 * features.astype(np.float64) @ features.T
    order = np.argsort(squared, 1)[:, :k1]

    def reciprocal(i, k):
        return {j for j in order[i, :k] if i in order[j, :k]}

    encodings = np.zeros_like(squared)
    for i in range(len(features)):
        base = reciprocal(i, k1)
        halves = [reciprocal(j, round(order.shape[1] / 2) + 1) for j in base]
        members = list(base.union(*(half for half in halves if len(half & base) > 2 / 3 * len(half))))
        encodings[i, members] = np.exp(-squared[i, members]) / np.exp(-squared[i, members]).sum()
    encodings = encodings[order[:, :k2]].mean(1)
    overlap = np.minimum(encodings[:, None], encodings).sum(2)
    return np.maximum(1 - overlap / (2 - overlap), 0)


def self_paced(distances):
    """The reliable clusters, as a set of sets."""

    def clusters(radius):
        labels = DBSCAN(radius, min_samples=4, metric="precomputed").fit_predict(distances)
        return [frozenset(np.flatnonzero(labels == own).tolist() if own >= 0 else [i]) for i, own in enumerate(labels)]

    tight, own, loose = clusters(0.48), clusters(0.5), clusters(0.52)

    def apart(other, i):
        return 1 - len(own[i] & other[i]) / len(own[i] | other[i])

    independence = {cluster: min(apart(loose, i) for i in cluster) for cluster in own if len(cluster) > 1}
    scores = sorted(independence.values())
    kept = [
        frozenset(i for i in cluster if apart(tight, i) == min(apart(tight, j) for j in cluster))
        for cluster, score in independence.items()
        if score <= scores[min(len(scores) - 1, round(0.9 * len(scores)))]
    ]
    return {cluster for cluster in kept if len(cluster) > 1}


def partition(labels):
    return {frozenset(np.flatnonzero(labels == label).tolist()) for label in set(labels.tolist()) - {-1}}
