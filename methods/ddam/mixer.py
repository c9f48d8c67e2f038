"""The mixer and its three losses. `shares` is (N, 2): each pair's weights for the source and the target."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from common.network.numerics import float32, masked_mean
from common.network.pooling import global_max

SMOOTHING = 0.1


class Mixer(nn.Module):
    """Two (N, C, H, W) sets of pooled maps to their `shares`. No gradient reaches the maps."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.summary = nn.Linear(2 * channels, channels)
        self.decision = nn.Sequential(nn.Linear(channels, channels // 2), nn.Linear(channels // 2, 2))

    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        return self._shares(
            *(torch.cat([x.mean((2, 3)), global_max(x)], 1) for x in (source.detach(), target.detach()))
        )

    @float32
    def _shares(self, source: Tensor, target: Tensor) -> Tensor:
        return self.decision(self.summary(source) + self.summary(target)).softmax(1)


def mix(source: Tensor, target: Tensor, shares: Tensor) -> Tensor:
    """Eq. 1: `cs Fs + ct Ft`, where `cs + ct = 1`."""
    return torch.lerp(target, source, shares[:, 0, None, None, None].to(source.dtype))


@float32
def memory_bridge(mixed: Tensor, means: Tensor, classes: Tensor, shares: Tensor, temperature: float) -> Tensor:
    """Eq. 4: cross-entropy of the (N, D) mixed embeddings' memory logits against `cs ys + ct yt`, smoothed.

    `classes` is (N, 2). Only pairs in which both have a label count.
    """
    log_p = F.log_softmax(mixed @ means.T / temperature, 1)
    labelled = (shares.detach() * log_p.gather(1, classes.clamp(min=0))).sum(1)
    return masked_mean(-(1 - SMOOTHING) * labelled - SMOOTHING * log_p.mean(1), (classes >= 0).all(1))


def feature_bridge(source: Tensor, target: Tensor, mixed: Tensor, shares: Tensor) -> Tensor:
    """Eq. 5: the mean of `cs |fs - fmix| + ct |ft - fmix|` over (N, D) embeddings."""
    squared = (torch.stack([source, target], 1) - mixed[:, None]).square().sum(2)
    return (shares * squared.clamp(min=1e-12).sqrt()).sum(1).mean()


def disparity(shares: Tensor) -> Tensor:
    """Eq. 6: minus the sum of the two weights' population deviations."""
    return -shares.var(0, correction=0).clamp(min=1e-12).sqrt().sum()
