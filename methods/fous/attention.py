"""FOUS's attention (Eq. 1-7), reconstructed. The grid, the branches and the factor 2 are our choices."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from common.network.norm import BatchNorm
from common.network.numerics import float32

GRID = 16
BRANCHES = 8


def aggregate(x: Tensor) -> Tensor:
    """Return `cov(x) @ mean(x)` of an (..., M, N) tensor, taken over its last axis and standardised, as (..., M).

    It is multiplied right to left, so that no covariance matrix is formed.
    """
    mean = x.mean(-1, keepdim=True)
    centred = x - mean
    product = (centred * (centred * mean).sum(-2, keepdim=True)).mean(-1)
    return F.layer_norm(product, product.shape[-1:])


class InteractiveAttention(nn.Module):
    """Gates a map by the interaction of its channel and spatial covariance. It starts as the identity."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        # A 1x1 convolution with a group for each channel's pair of inputs, started as torch starts one.
        self.channel_weights = nn.Parameter(torch.empty(2, BRANCHES, channels // BRANCHES, 1).uniform_(-1, 1) / 2**0.5)
        self.norm = BatchNorm(channels)
        self.spatial_weights = nn.Parameter(torch.full((2, BRANCHES, 1, GRID**2), 0.5))
        self.alpha = nn.Parameter(torch.zeros(channels, 1, 1))
        self.beta = nn.Parameter(torch.zeros(channels, 1, 1))

    def gate(self, grid: Tensor) -> Tensor:
        """Return a gate between 0 and 2 for each value of a (B, C, GRID, GRID) map."""
        x = grid.flatten(2).unflatten(1, (BRANCHES, -1))
        by_channel, by_position = aggregate(x)[..., None], aggregate(x.mT)[..., None, :]
        u, v = (
            (weights[0] * by_channel + weights[1] * by_position).reshape(grid.shape)
            for weights in (self.channel_weights, self.spatial_weights)
        )
        return 2 * (self.alpha * self.norm(u).relu() + self.beta * v).sigmoid()

    def forward(self, maps: Tensor, sizes: Tensor) -> Tensor:
        return self._attend(maps, sizes).to(maps.dtype)

    @float32
    def _attend(self, maps: Tensor, sizes: Tensor) -> Tensor:
        """Both resamplings are products with small matrices, so that images of any sizes share one batch."""
        cells = maps.permute(0, 2, 3, 1)
        down_rows, up_rows = resampling(sizes[:, 0], maps.shape[2])
        down_columns, up_columns = resampling(sizes[:, 1], maps.shape[3])
        grid = _along_both(down_rows, down_columns, cells).permute(0, 3, 1, 2)
        # Interpolating the gates' distance from 1 leaves the padding as it is.
        gates = 1 + _along_both(up_rows, up_columns, self.gate(grid).permute(0, 2, 3, 1) - 1)
        return (cells * gates).permute(0, 3, 1, 2)


def resampling(valid: Tensor, length: int) -> tuple[Tensor, Tensor]:
    """Return the matrices that take one axis of a map down to the grid, and back up.

    `valid` (B,) says how many of the axis's `length` cells are not padding. The first matrix, (B, GRID, length), is
    adaptive average pooling. The second, (B, length, GRID), is linear interpolation. Both are 0 on the padding.
    """
    valid = valid[:, None, None]
    cell, place = torch.arange(length, device=valid.device), torch.arange(GRID, device=valid.device)[:, None]
    inside = ((cell >= (place * valid / GRID).floor()) & (cell < ((place + 1) * valid / GRID).ceil())).to(valid.dtype)
    at = ((cell + 0.5) * GRID / valid - 0.5).clamp(0, GRID - 1)
    return inside / inside.sum(2, keepdim=True), ((1 - (at - place).abs()).clamp(min=0) * (cell < valid)).mT


def _along_both(rows: Tensor, columns: Tensor, cells: Tensor) -> Tensor:
    """Apply (B, h, H) and (B, w, W) matrices to the two axes of (B, H, W, C) cells, and return (B, h, w, C)."""
    return columns[:, None] @ (rows @ cells.flatten(2)).unflatten(2, cells.shape[2:])
