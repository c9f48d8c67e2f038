"""Box coding, clipping and sampling, on whole batches and in float32."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torchvision.ops import box_iou

from common.data.batches import BACKGROUND, GroundTruth

MAX_LOG_GROWTH = math.log(1000 / 16)
DOUBTFUL_IOU = 0.4  # A box that overlaps a doubtful detection by this much is not taught as background.


@dataclass(frozen=True)
class BoxSet:
    """Each image's boxes, padded to one count."""

    boxes: Tensor  # (B, P, 4)
    valid: Tensor  # (B, P)


@dataclass(frozen=True)
class RoIs:
    """Boxes of a batch in one list, image after image."""

    boxes: Tensor  # (R, 4)
    images: Tensor  # (R,)


def _centres_and_sizes(boxes: Tensor) -> tuple[Tensor, Tensor]:
    sizes = boxes[..., 2:] - boxes[..., :2]
    return boxes[..., :2] + 0.5 * sizes, sizes


def encode(boxes: Tensor, references: Tensor, weights: tuple[float, float]) -> Tensor:
    """Return the R-CNN deltas that take `references` to `boxes`. `weights` scale the shift and the log size."""
    centres, sizes = _centres_and_sizes(boxes)
    old_centres, old_sizes = _centres_and_sizes(references)
    return torch.cat([weights[0] * (centres - old_centres) / old_sizes, weights[1] * (sizes / old_sizes).log()], -1)


def decode(deltas: Tensor, references: Tensor, weights: tuple[float, float]) -> Tensor:
    """Return `references` moved by the deltas, which undoes `encode`."""
    centres, sizes = _centres_and_sizes(references)
    centres = centres + deltas[..., :2] / weights[0] * sizes
    halves = 0.5 * (deltas[..., 2:] / weights[1]).clamp(max=MAX_LOG_GROWTH).exp() * sizes
    return torch.cat([centres - halves, centres + halves], -1)


def clip(boxes: Tensor, limits: Tensor) -> Tensor:
    """Clip boxes to `limits`, which is width, height, width, height. A diverging step's NaN becomes an empty box."""
    return torch.minimum(boxes.nan_to_num(0.0).clamp(min=0), limits)


def at_least(boxes: Tensor, side: float) -> Tensor:
    """Return a mask of the boxes whose width and height both reach `side`."""
    return (boxes[..., 2:] - boxes[..., :2] >= side).all(-1)


def overlaps(truth: GroundTruth, boxes: Tensor) -> Tensor:
    """Return the (B, G, P) IoU of each true box with each of the (B, P, 4) boxes. Padding gets -1."""
    return box_iou(truth.boxes, boxes).masked_fill_((truth.labels == BACKGROUND)[..., None], -1)


def beyond_doubt(background: Tensor, truth: GroundTruth, boxes: Tensor) -> Tensor:
    """Return the (B, P) mask `background` without those of the (B, P, 4) boxes that lie on a doubtful detection."""
    if truth.doubtful is None:
        return background
    return background & ~(box_iou(truth.doubtful, boxes) >= DOUBTFUL_IOU).any(1)


def draw(eligible: Tensor, keys: Tensor, count: int, quota: Tensor | None = None) -> Tensor:
    """Return a mask of `count` eligible entries in each row, or of `quota[row]` if that is fewer.

    The entries with the lowest keys are taken, so random keys give a uniform draw.
    """
    lowest, columns = keys.masked_fill(~eligible, math.inf).topk(min(count, keys.shape[1]), largest=False)
    taken = lowest.isfinite()
    if quota is not None:
        taken &= torch.arange(taken.shape[1], device=keys.device) < quota[:, None]
    return torch.zeros_like(eligible).scatter_(1, columns, taken)


def draw_balanced(positive: Tensor, negative: Tensor, keys: Tensor, count: int, share: float = 0.5) -> Tensor:
    """Return a mask of `count` entries in each row, of which at most this share is positive."""
    chosen = draw(positive, keys, max(int(count * share), 1))
    return chosen | draw(negative, keys, count, count - chosen.sum(1))
