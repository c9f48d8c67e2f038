"""Within-class covariance normalisation (Hatch et al., Interspeech 2006) of the vectors that a search compares."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from common.network.numerics import float32

DIRECTIONS = 128
# A direction is shrunk to 0.7 of its length if one person varies along it by this many times the mean variance.
RIDGE = 3.0


class Whitening(nn.Module):
    """Shrinks the directions in which one person's vectors differ, as by pose, light or what is behind them.

    It changes nothing until `fit` is called.
    """

    directions: Tensor  # (K, D) orthogonal unit vectors
    shrinkage: Tensor  # (K,) the share that is taken off each

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("directions", torch.zeros(min(DIRECTIONS, size), size))
        self.register_buffer("shrinkage", torch.zeros(min(DIRECTIONS, size)))

    @float32
    def forward(self, vectors: Tensor) -> Tensor:
        """Turn (N, D) unit vectors into whitened unit vectors."""
        return F.normalize(vectors - (vectors @ self.directions.T * self.shrinkage) @ self.directions)

    def fit(self, residuals: Tensor) -> None:
        """Take the directions from (N, D) differences between a vector and its person's mean."""
        scatter = residuals.double().T @ residuals.double()
        if not scatter.trace():  # Nobody was seen twice.
            return
        variances, directions = torch.linalg.eigh(scatter / scatter.diagonal().mean())
        count = len(self.shrinkage)
        self.directions.copy_(directions[:, -count:].T)
        self.shrinkage.copy_(1 - (1 + variances[-count:].clamp(min=0) / RIDGE).rsqrt())
