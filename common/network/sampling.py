"""Choosing the RoIs that a stage trains on."""

from dataclasses import dataclass

import torch
from torch import Tensor

from common.data.batches import BACKGROUND, GroundTruth
from common.network.boxes import BoxSet, RoIs, beyond_doubt, draw_balanced, overlaps
from common.runtime.streams import Streams

FOREGROUND_IOU = 0.5


@dataclass(frozen=True)
class Sample:
    """The R drawn RoIs. They keep their candidates' order, so each image's true boxes come last."""

    rois: RoIs
    labels: Tensor  # (R,) the matched person's label, or BACKGROUND
    gt_boxes: Tensor  # (R, 4) the matched person's box
    positions: Tensor  # (R,) each RoI's position among those of its image
    shape: tuple[int, int]  # the number of images, and the most RoIs that one can have

    @property
    def foreground(self) -> Tensor:
        return self.labels != BACKGROUND

    def regroup(self, boxes: Tensor) -> BoxSet:
        """Sort (R, 4) new boxes, one for each RoI, by image, as the next stage's candidates."""
        where = (self.rois.images, self.positions)
        valid = boxes.new_zeros(self.shape, dtype=torch.bool)
        return BoxSet(
            boxes.new_zeros(*self.shape, 4).index_put_(where, boxes),
            valid.index_put_(where, valid.new_ones(len(boxes))),
        )


def sample_rois(candidates: BoxSet, truth: GroundTruth, count: int, streams: Streams, share: float = 0.5) -> Sample:
    """Draw `count` RoIs from each image's candidates and true boxes. At most this share of them show a person."""
    boxes = torch.cat([candidates.boxes, truth.boxes], 1)
    valid = torch.cat([candidates.valid, truth.labels != BACKGROUND], 1)
    best, person = overlaps(truth, boxes).max(1)
    foreground = best >= FOREGROUND_IOU
    keys = streams.uniform(valid.shape, valid.device)
    drawn = draw_balanced(valid & foreground, beyond_doubt(valid & ~foreground, truth, boxes), keys, count, share)
    images, index = drawn.nonzero().unbind(1)
    person = person[images, index]
    return Sample(
        RoIs(boxes[images, index], images),
        truth.labels[images, person].masked_fill(~foreground[images, index], BACKGROUND),
        truth.boxes[images, person],
        drawn.cumsum(1)[images, index] - 1,
        (len(boxes), count),
    )
