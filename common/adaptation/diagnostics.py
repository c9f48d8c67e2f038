"""How good the pseudo-labels and the discriminators are. It is computed outside the method, which never sees it."""

from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor, nn

from common.adaptation.alignment import Alignment
from common.data.scenes import UNLABELLED, Scene, box_iou
from common.training.method import PseudoAnnotations

NOBODY = -2  # beside UNLABELLED, the identity of a box that matches no person


def true_identities(images: np.ndarray, boxes: np.ndarray, scenes: list[Scene]) -> np.ndarray:
    """A box is a true one's if their IoU is at least 0.5 and each is the other's best. `images` ascend."""
    identities = np.full(len(boxes), NOBODY)
    starts = images.searchsorted(np.arange(len(scenes) + 1))
    for scene, start, end in zip(scenes, starts, starts[1:], strict=False):
        if (ious := box_iou(boxes[start:end, None], scene.boxes)).size:
            best = ious.argmax(1)
            matched = (ious.max(1) >= 0.5) & (ious.argmax(0)[best] == np.arange(end - start))
            identities[start:end] = np.where(matched, scene.identities[best], NOBODY)
    return identities


def pairwise_scores(clusters: np.ndarray, identities: np.ndarray) -> dict[str, float]:
    """Over all pairs of boxes, in percent: those in one cluster against those of one identity."""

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
        self._domain = "source"
        self._accuracies: dict[str, list[Tensor]] = defaultdict(list)
        self._hooks = []
        for module in method.modules():
            if isinstance(module, Alignment):
                self._hooks.append(module.register_forward_pre_hook(self._note_domain))
                for name, discriminator in module.named_children():
                    self._hooks.append(discriminator.register_forward_hook(partial(self._note_logits, name)))

    def _note_domain(self, _module: nn.Module, arguments: tuple[Any, ...]) -> None:
        self._domain = arguments[3]

    def _note_logits(self, name: str, _module: nn.Module, _arguments: Any, logits: Tensor) -> None:
        self._accuracies[name].append(((logits > 0) == (self._domain == "source")).float().mean())

    def close(self) -> None:
        for hook in self._hooks:
            hook.remove()

    def trained(self) -> dict[str, float]:
        """Each discriminator's accuracy since the last call. Both domains weigh the same, so chance is 50."""
        seen, self._accuracies = self._accuracies, defaultdict(list)
        return {f"{name} discriminator": round(100 * float(sum(own)) / len(own), 2) for name, own in seen.items()}

    def labelled(self, annotations: PseudoAnnotations) -> dict[str, float]:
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
