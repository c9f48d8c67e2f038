"""Pseudo-boxes that persist between epochs, and hard negatives (Li et al., ECCV 2022, section 3.3)."""

import numpy as np
import torch
from torch import Tensor

from common.adaptation.state import Resizable
from common.data.scenes import box_iou
from common.inference.predictor import People

SAME_BOX_IOU = 0.7
MOMENTUM = 0.2  # of a stored box and of its feature


class PseudoBoxes(Resizable):
    images: Tensor  # (N,) ascending
    boxes: Tensor  # (N, 4)

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("images", torch.zeros(0, dtype=torch.int64))
        self.register_buffer("boxes", torch.zeros(0, 4))

    def update(self, detections: list[People], confidence: float, old_features: Tensor | None) -> Tensor:
        """Take each image's detections, best first, and return the boxes' features, not normalised.

        `old_features` has a row for each stored box. With None, the stored boxes are forgotten.
        """
        stored = self.images.cpu().numpy()[: 0 if old_features is None else None]
        starts = np.searchsorted(stored, np.arange(len(detections) + 1))
        old_boxes = self.boxes.cpu().numpy()
        old = (
            (torch.zeros(0, detections[0].embeddings.shape[1]) if old_features is None else old_features).cpu().numpy()
        )
        boxes, features = [], []
        for image, people in enumerate(detections):
            own = slice(starts[image], starts[image + 1])
            confident = people[people.scores >= confidence]
            if not len(confident.scores):
                confident, own = people[:1], slice(0)
            merged = _merge(old_boxes[own].copy(), old[own].copy(), confident)
            boxes.append(merged[0])
            features.append(merged[1])
        self.images = torch.from_numpy(np.repeat(np.arange(len(boxes)), [len(own) for own in boxes])).to(self.images)
        self.boxes = torch.from_numpy(np.concatenate(boxes)).to(self.boxes)
        return torch.from_numpy(np.concatenate(features)).to(self.boxes)

    def hard_negatives(self, detections: list[People], scores: tuple[float, float], overlap: float) -> Tensor:
        """The embeddings of detections scoring in that range, which overlap no kept box by more than `overlap`."""
        cuts = np.searchsorted(self.images.cpu().numpy(), np.arange(1, len(detections)))
        found = []
        for people, kept in zip(detections, np.split(self.boxes.cpu().numpy(), cuts), strict=True):
            clear = (box_iou(people.boxes[:, None], kept) <= overlap).all(1)
            found.append(people.embeddings[clear & (people.scores >= scores[0]) & (people.scores < scores[1])])
        return torch.from_numpy(np.concatenate(found)).to(self.boxes)


def _merge(boxes: np.ndarray, features: np.ndarray, people: People) -> tuple[np.ndarray, np.ndarray]:
    """Matched stored boxes move towards their detection, the others go, and new detections are added."""
    weighted = people.embeddings * people.scores[:, None]
    matched, new = np.zeros(len(boxes), bool), np.ones(len(weighted), bool)
    for index, box in enumerate(people.boxes if len(boxes) else ()):
        ious = box_iou(boxes, box)
        if ious[best := ious.argmax()] > SAME_BOX_IOU:
            boxes[best] = MOMENTUM * boxes[best] + (1 - MOMENTUM) * box
            features[best] = MOMENTUM * features[best] + (1 - MOMENTUM) * weighted[index]
            matched[best], new[index] = True, False
    return np.concatenate([boxes[matched], people.boxes[new]]), np.concatenate([features[matched], weighted[new]])
