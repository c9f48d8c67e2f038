"""RoIAlign as one sparse product, on a channels-last map."""

from dataclasses import dataclass, field

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from common.network.backbone import STRIDE
from common.network.boxes import RoIs
from common.network.numerics import float32

SAMPLES = 2  # per bin and axis


@dataclass
class FeatureMap:
    """The backbone's output for a batch."""

    values: Tensor  # (B, C, H, W)
    limits: Tensor  # (B, 4) width, height, width, height of each image without its padding
    images: Tensor | None = None  # the batch's images, if a colour histogram needs them
    _tables: dict[nn.Conv2d | None, Tensor] = field(default_factory=dict)

    def table(self, projection: nn.Conv2d | None = None) -> Tensor:
        """Return the map as one float32 row for each cell, which is computed only once.

        If a 1x1 convolution is given as `projection`, it is applied first, without its bias.
        """
        if projection not in self._tables:
            values = self.values if projection is None else F.conv2d(self.values, projection.weight)
            self._tables[projection] = values.permute(0, 2, 3, 1).flatten(0, 2).float()
        return self._tables[projection]

    def worth_projecting(self, projection: nn.Conv2d, pooled_cells: int) -> bool:
        """Say whether the convolution is cheaper on the whole map than on so many pooled cells."""
        return projection in self._tables or pooled_cells > self.values[:, 0].numel()


def _taps(start: Tensor, end: Tensor, bins: int, step: int, cells: int) -> tuple[Tensor, Tensor]:
    """Return the cells along one axis that every `step`-th bin reads, and their weights: both (R, bins, 4)."""
    offsets = (torch.arange(bins * SAMPLES, device=start.device) + 0.5).view(bins, SAMPLES)[::step] / SAMPLES
    at = start[:, None, None] + offsets * ((end - start).clamp(min=1) / bins)[:, None, None]
    inside = (at >= -1) & (at <= cells)
    at = at.clamp(0, cells - 1)
    low = at.floor()
    weights = torch.stack([1 - (at - low), at - low], -1) * inside[..., None] / SAMPLES
    return torch.stack([low, (low + 1).clamp(max=cells - 1)], -1).flatten(2).long(), weights.flatten(2)


@float32
def _weighted_rows(table: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
    return F.embedding_bag(rows, table, per_sample_weights=weights, mode="sum")


def roi_align(
    features: FeatureMap, rois: RoIs, size: tuple[int, int], step: int = 1, projection: nn.Conv2d | None = None
) -> Tensor:
    """Compute torchvision's `roi_align(..., sampling_ratio=2, aligned=False)[:, :, ::step, ::step]`.

    Each bin is a weighted sum of 16 cells. As a product it is threaded both ways on a CPU and keeps
    the channels-last layout. It is linear, so a 1x1 `projection` may come first, once for the whole map.
    """
    _, _, height, width = features.values.shape
    x1, y1, x2, y2 = (rois.boxes / STRIDE).unbind(1)
    ys, y_weights = _taps(y1, y2, size[0], step, height)
    xs, x_weights = _taps(x1, x2, size[1], step, width)
    ys = (rois.images[:, None, None] * height + ys) * width
    rows = ys[:, :, None, :, None] + xs[:, None, :, None, :]
    weights = y_weights[:, :, None, :, None] * x_weights[:, None, :, None, :]
    table = features.table(projection)
    pooled = _weighted_rows(table, rows.flatten(3).flatten(0, 2), weights.flatten(3).flatten(0, 2))
    if projection is not None and projection.bias is not None:
        pooled += projection.bias
    return pooled.to(features.values.dtype).view(*rows.shape[:3], table.shape[1]).permute(0, 3, 1, 2)


def stripe_means(maps: Tensor, stripes: int) -> Tensor:
    """Reduce (R, C, H, W) maps to the (R, stripes * C) means of their horizontal stripes, from the top."""
    return maps.permute(0, 2, 3, 1).unflatten(1, (stripes, -1)).mean((2, 3)).flatten(1)


def global_max(maps: Tensor) -> Tensor:
    """Reduce (R, C, H, W) maps to their (R, C) maxima. Only the winners' positions are kept for the backward pass."""
    cells = maps.permute(0, 2, 3, 1).flatten(1, 2)
    return cells.max(1).values if maps.requires_grad else cells.amax(1)
