"""FOUS's attention (Eq. 1-7), reconstructed. The grid, the branches and the factor 2 are our choices."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from common.network.norm import BatchNorm
from common.network.numerics import float32

GRID = 16
BRANCHES = 8


def aggregate(x: Tensor) -> Tensor:
    """For (..., M, N): `cov(x) @ mean(x)` over the last axis, standardised, as (..., M).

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
        """(B, C, GRID, GRID) to gates between 0 and 2 of the same shape."""
        x = grid.flatten(2).unflatten(1, (BRANCHES, -1))
        by_channel, by_position = aggregate(x)[..., None], aggregate(x.mT)[..., None, :]
        u, v = (
            (weights[0] * by_channel + weights[1] * by_position).reshape(grid.shape)
            for weights in (self.channel_weights, self.spatial_weights)
        )
        return 2 * (self.alpha * self.norm(u).relu() + self.beta * v).sigmoid()

    def forward(self, maps: Tensor, sizes: list[tuple[int, int]]) -> Tensor:
        return self._attend(maps, sizes).to(maps.dtype)

    @float32
    def _attend(self, maps: Tensor, sizes: list[tuple[int, int]]) -> Tensor:
        valid = [own[:, :, :rows, :columns] for own, (rows, columns) in zip(maps.split(1), sizes, strict=True)]
        gates = self.gate(torch.cat([F.adaptive_avg_pool2d(own, GRID) for own in valid]))
        height, width = maps.shape[2:]
        full = [
            F.pad(F.interpolate(gate, size, mode="bilinear"), (0, width - size[1], 0, height - size[0]), value=1.0)
            for gate, size in zip(gates.contiguous(memory_format=torch.channels_last).split(1), sizes, strict=True)
        ]
        return maps * torch.cat(full)
