"""Pseudo-boxes that persist between epochs, and hard negatives (Li et al., ECCV 2022, section 3.3)."""

import numpy as np
import torch
from torch import Tensor

from common.adaptation.state import Resizable
from common.data.scenes import UNLABELLED, Frame, Scene, box_iou
from common.inference.predictor import People

SAME_BOX_IOU = 0.7  # A detection that overlaps a stored box by more than this shows the same person.
MOMENTUM = 0.2  # The share of itself that a stored box, and its feature, then keeps.


class PseudoBoxes(Resizable):
    """The N detections that stand in for the target's true boxes."""

    images: Tensor  # (N,) each box's image, in ascending order
    boxes: Tensor  # (N, 4) in the original image's pixels

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("images", torch.zeros(0, dtype=torch.int64))
        self.register_buffer("boxes", torch.zeros(0, 4))

    def __len__(self) -> int:
        return len(self.boxes)

    def update(self, detections: list[People], confidence: float, old_features: Tensor | None) -> Tensor:
        """Take the confident detections for the new boxes, and return their (N, D) features, not normalised.

        `detections` has each image's people, best first. An image without a confident one keeps its best.
        `old_features` has a row for each stored box. If it is None, the stored boxes are forgotten.
        """
        stored_boxes = self._by_image(self.boxes, len(detections))
        stored_features = None if old_features is None else self._by_image(old_features, len(detections))
        boxes, features = [], []
        for image, people in enumerate(detections):
            confident = people[people.scores >= confidence]
            chosen = confident if len(confident.scores) else people[:1]
            new = chosen.boxes, chosen.embeddings * chosen.scores[:, None]
            if stored_features is not None and len(stored_boxes[image]) and len(confident.scores):
                new = _blend(stored_boxes[image].copy(), stored_features[image].copy(), *new)
            boxes.append(new[0])
            features.append(new[1])
        self.store(boxes)
        return torch.from_numpy(np.concatenate(features)).to(self.boxes)

    def store(self, boxes: list[np.ndarray]) -> None:
        """Replace the boxes by these, which are one (N, 4) array for each image."""
        images = np.repeat(np.arange(len(boxes)), list(map(len, boxes)))
        self.images = torch.from_numpy(images).to(self.images)
        self.boxes = torch.from_numpy(np.concatenate(boxes)).to(self.boxes)

    def scenes(self, frames: list[Frame]) -> list[Scene]:
        """Return those of the target's frames that have boxes, as scenes whose people have no identity."""
        pairs = zip(frames, self._by_image(self.boxes, len(frames)), strict=True)
        return [Scene(frame, boxes, np.full(len(boxes), UNLABELLED)) for frame, boxes in pairs if len(boxes)]

    def hard_negatives(self, detections: list[People], scores: tuple[float, float], overlap: float) -> Tensor:
        """Return the (M, D) embeddings of detections that score in a range and overlap no pseudo-box by more."""
        embeddings = []
        for people, boxes in zip(detections, self._by_image(self.boxes, len(detections)), strict=True):
            apart = (box_iou(people.boxes[:, None], boxes) <= overlap).all(1)
            doubtful = (people.scores >= scores[0]) & (people.scores < scores[1])
            embeddings.append(people.embeddings[apart & doubtful])
        return torch.from_numpy(np.concatenate(embeddings)).to(self.boxes)

    def _by_image(self, rows: Tensor, images: int) -> list[np.ndarray]:
        """Split a tensor with a row for each stored box into one array for each image."""
        return np.split(rows.cpu().numpy(), np.searchsorted(self.images.cpu().numpy(), np.arange(1, images)))


def _blend(
    boxes: np.ndarray, features: np.ndarray, new_boxes: np.ndarray, new_features: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Move the stored boxes that were detected again towards their detections, drop the rest, and add the new."""
    matched, unmatched = np.zeros(len(boxes), bool), np.ones(len(new_boxes), bool)
    for index, box in enumerate(new_boxes):
        ious = box_iou(boxes, box)
        if ious[best := ious.argmax()] > SAME_BOX_IOU:
            boxes[best] = MOMENTUM * boxes[best] + (1 - MOMENTUM) * box
            features[best] = MOMENTUM * features[best] + (1 - MOMENTUM) * new_features[index]
            matched[best], unmatched[index] = True, False
    return (
        np.concatenate([boxes[matched], new_boxes[unmatched]]),
        np.concatenate([features[matched], new_features[unmatched]]),
    )
