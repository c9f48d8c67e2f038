"""The region proposal network of Faster R-CNN, with torchvision's anchors, matching and losses."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.ops import nms

from common.data.batches import GroundTruth
from common.network.backbone import STRIDE
from common.network.boxes import BoxSet, at_least, beyond_doubt, clip, decode, draw_balanced, encode, overlaps
from common.network.config import NetworkConfig
from common.network.numerics import float32
from common.network.pooling import FeatureMap
from common.runtime.streams import Streams

CODING = (1.0, 1.0)
POSITIVE_IOU, NEGATIVE_IOU, NMS_IOU = 0.7, 0.3, 0.7


class RPN(nn.Module):
    """Scores and adjusts A anchor boxes at each cell of the map, and proposes the best as places to look at."""

    shapes: Tensor  # (A, 4) the anchors around the origin

    def __init__(self, channels: int, config: NetworkConfig) -> None:
        super().__init__()
        self.config = config
        sizes, root = torch.tensor(config.anchor_sizes), torch.tensor(config.anchor_ratios).sqrt()[:, None]
        widths, heights = (sizes * (1 / root)).flatten(), (sizes * root).flatten()
        self.register_buffer("shapes", (torch.stack([-widths, -heights, widths, heights], 1) / 2).round(), False)
        self.conv = nn.Conv2d(channels, channels, 3, padding=1)
        self.objectness = nn.Linear(channels, len(self.shapes))
        self.deltas = nn.Linear(channels, 4 * len(self.shapes))
        for layer in self.children():
            nn.init.normal_(layer.get_parameter("weight"), std=0.01)
            nn.init.zeros_(layer.get_parameter("bias"))

    def anchors(self, features: FeatureMap) -> Tensor:
        """Return all (H * W * A, 4) anchor boxes, ordered by row, column and shape."""
        ys, xs = (torch.arange(n, device=self.shapes.device) * STRIDE for n in features.values.shape[2:])
        y, x = torch.meshgrid(ys, xs, indexing="ij")
        return (torch.stack([x, y, x, y], -1)[:, :, None] + self.shapes).flatten(0, 2)

    @float32
    def _predict(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        return self.objectness(hidden), self.deltas(hidden).unflatten(-1, (-1, 4))

    def score_anchors(self, features: FeatureMap, count: int) -> tuple[Tensor, Tensor]:
        """Return each image's best anchors as (B, count, 4) adjusted and clipped boxes, and their logits."""
        logits, deltas = self._predict(self.conv(features.values).relu_().permute(0, 2, 3, 1))
        logits, best = logits.flatten(1).topk(min(count, logits[0].numel()))
        deltas = deltas.flatten(1, 3).gather(1, best[..., None].expand(-1, -1, 4))
        return clip(decode(deltas, self.anchors(features)[best], CODING), features.limits[:, None]), logits

    def propose(self, features: FeatureMap) -> BoxSet:
        """Return each image's proposals, best first. They carry no gradient."""
        config = self.config
        count = config.train_proposals if self.training else config.test_proposals
        with torch.no_grad():
            boxes, logits = self.score_anchors(
                features, config.train_candidates if self.training else config.test_candidates
            )
        # An empty box goes last, so that it suppresses nothing and takes no real box's place.
        usable = at_least(boxes, 1e-3)
        logits = logits.masked_fill(~usable, -torch.inf)
        kept = torch.full((len(boxes), min(count, boxes.shape[1])), -1, device=boxes.device)
        for row, image_boxes, image_logits in zip(kept, boxes, logits, strict=True):
            survivors = nms(image_boxes, image_logits, NMS_IOU)[:count]
            row[: len(survivors)] = survivors
        images = torch.arange(len(boxes), device=boxes.device)[:, None]
        return BoxSet(boxes[images, kept], (kept >= 0) & usable[images, kept])

    def losses(self, features: FeatureMap, truth: GroundTruth, streams: Streams) -> dict[str, Tensor]:
        """Return the objectness and box losses on a random draw of anchors.

        Only those anchors have a gradient, so the head runs again on their 3x3 patches alone.
        """
        anchors = self.anchors(features)
        count, _, height, width = features.values.shape
        ious = overlaps(truth, anchors.expand(count, -1, -1))
        best, person = ious.max(1)
        closest = ious.amax(2, keepdim=True)  # every person gets an anchor, however poor
        positive = (best >= POSITIVE_IOU) | ((ious == closest) & (closest > 0)).any(1)
        keys = streams.uniform(best.shape, best.device)
        negative = beyond_doubt((best < NEGATIVE_IOU) & ~positive, truth, anchors.expand(count, -1, -1))
        drawn = draw_balanced(positive, negative, keys, self.config.anchors)
        images, index = drawn.nonzero().unbind(1)

        cell, shape = index // len(self.shapes), index % len(self.shapes)
        around = torch.arange(-1, 2, device=index.device)
        ys, xs = (cell // width)[:, None, None] + around[:, None], (cell % width)[:, None, None] + around
        inside = (ys >= 0) & (ys < height) & (xs >= 0) & (xs < width)
        rows = (images[:, None, None] * height + ys.clamp(0, height - 1)) * width + xs.clamp(0, width - 1)
        patches = F.embedding(rows, features.table()) * inside[..., None]
        hidden = F.linear(patches.flatten(1), self.conv.weight.permute(0, 2, 3, 1).flatten(1), self.conv.bias)
        logits, deltas = self._predict(hidden.relu_())

        drawn_rows = torch.arange(len(index), device=index.device)
        is_person = positive[images, index]
        target_deltas = encode(truth.boxes[images, person[images, index]], anchors[index], CODING)
        return {
            "rpn_score": F.binary_cross_entropy_with_logits(logits[drawn_rows, shape], is_person.float()),
            "rpn_box": box_loss(deltas[drawn_rows, shape], target_deltas, is_person, beta=1 / 9),
        }


def box_loss(deltas: Tensor, target_deltas: Tensor, foreground: Tensor, beta: float = 1.0) -> Tensor:
    """Return the smooth L1 loss, summed over the foreground and divided by the number of all rows."""
    errors = torch.where(foreground[:, None], deltas - target_deltas, 0)
    return F.smooth_l1_loss(errors, torch.zeros_like(errors), reduction="sum", beta=beta) / len(deltas)
