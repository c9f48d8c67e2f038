"""How good the pseudo-labels and the discriminators are. It is computed outside the method, which never sees it."""

import numpy as np
from torch import nn

from common.adaptation.alignment import Alignment
from common.data.scenes import UNLABELLED, Scene, box_iou
from common.training.method import PseudoAnnotations

NOBODY = -2  # beside UNLABELLED, the identity of a box that matches no person


def true_identities(images: np.ndarray, boxes: np.ndarray, scenes: list[Scene]) -> np.ndarray:
    """Return the true identity of each box, whose images ascend, or NOBODY.

    A box shows a person if their IoU is at least 0.5 and each is the other's best match.
    """
    identities = np.full(len(boxes), NOBODY)
    starts = images.searchsorted(np.arange(len(scenes) + 1))
    for scene, start, end in zip(scenes, starts, starts[1:], strict=False):
        if (ious := box_iou(boxes[start:end, None], scene.boxes)).size:
            best = ious.argmax(1)
            matched = (ious.max(1) >= 0.5) & (ious.argmax(0)[best] == np.arange(end - start))
            identities[start:end] = np.where(matched, scene.identities[best], NOBODY)
    return identities


def pairwise_scores(clusters: np.ndarray, identities: np.ndarray) -> dict[str, float]:
    """Compare the pairs of boxes that share a cluster with those that share an identity, in percent."""

    def pairs(*labels: np.ndarray) -> int:
        sizes = np.unique(np.stack(labels, 1), axis=0, return_counts=True)[1]
        return int((sizes * (sizes - 1)).sum()) // 2

    right, joined, wanted = pairs(clusters, identities), pairs(clusters), pairs(identities)
    ratios = {"pair precision": (right, joined), "pair recall": (right, wanted), "pair F": (2 * right, joined + wanted)}
    return {name: round(100 * part / whole, 2) for name, (part, whole) in ratios.items() if whole}


class Diagnostics:
    """The loop's observer. `truth` has the target's training scenes, if their labels can be read."""

    def __init__(self, method: nn.Module, truth: list[Scene] | None) -> None:
        self.truth = truth if truth and any(len(scene.boxes) for scene in truth) else None
        self._alignments = [module for module in method.modules() if isinstance(module, Alignment)]

    def trained(self) -> dict[str, float]:
        """Return each discriminator's accuracy since the last call. Both domains weigh the same, so chance is 50."""
        return {
            f"{name} discriminator": round(100 * accuracy, 2)
            for alignment in self._alignments
            for name, accuracy in alignment.take_accuracies().items()
        }

    def labelled(self, annotations: PseudoAnnotations) -> dict[str, float]:
        """Return the pseudo-labels' counts and, if the true labels are known, their quality in percent."""
        values: dict[str, float] = {"boxes": len(annotations.boxes)}
        clusters = None if annotations.clusters is None else annotations.clusters.cpu().numpy()
        if clusters is not None:
            sizes = np.bincount(clusters)
            values |= {"clusters": int((sizes > 1).sum()), "singletons": int((sizes == 1).sum())}
        if self.truth is None or not len(annotations.boxes):
            return values
        identities = true_identities(annotations.images.cpu().numpy(), annotations.boxes.cpu().numpy(), self.truth)
        values["box precision"] = round(100 * float((identities != NOBODY).mean()), 2)
        people = sum(len(scene.boxes) for scene in self.truth)
        values["box recall"] = round(100 * int((identities != NOBODY).sum()) / people, 2)
        known = identities > UNLABELLED
        return values if clusters is None else values | pairwise_scores(clusters[known], identities[known])
