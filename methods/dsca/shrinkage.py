"""The perception-driven threshold filter."""

import torch
from torch import Tensor, nn

from common.network.norm import BatchNorm
from common.network.numerics import float32
from common.network.pooling import global_max


class Shrinkage(nn.Module):
    """Shrinks each channel of a (B, C, H, W) map towards 0, by a threshold that the image decides.

    With `a = |x|` and `t = mean(a) * sigmoid(mlp(max(a)))`, the result is
    `sign(x) * (alpha * max(a - t, 0) + beta * sqrt(max(a^2 - t^2, 0) + 1e-16)) / (alpha + beta)`.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.mlp = nn.Sequential(
            nn.Linear(channels, channels),
            BatchNorm(channels),
            nn.ReLU(),
            nn.Linear(channels, channels),
            BatchNorm(channels),
        )
        self.alpha = nn.Parameter(torch.ones(1, channels, 1, 1))
        self.beta = nn.Parameter(torch.zeros(1, channels, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        return self._shrink(x).to(x.dtype)

    @float32
    def _shrink(self, x: Tensor) -> Tensor:
        magnitude = x.abs()
        mean = magnitude.mean((2, 3), keepdim=True)
        threshold = mean * self.mlp(global_max(magnitude)).sigmoid()[..., None, None]
        excess = (magnitude - threshold).relu_()
        root = (excess * (magnitude + threshold)).add_(1e-16).sqrt_()
        return x.detach().sign() * torch.lerp(excess, root, self.beta / (self.alpha + self.beta))
