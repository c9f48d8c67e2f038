"""The attention modules that the paper's Table 5 compares with. As published, they see the padding too."""

import torch
import torch.nn.functional as F
from timm.layers import EcaModule
from torch import Tensor, nn

from common.network.numerics import float32
from common.network.pooling import global_max


class WholeMap(nn.Module):
    """Makes a module that takes and returns a whole map into the detector's `transform`. It runs in float32."""

    def __init__(self, attention: nn.Module) -> None:
        super().__init__()
        self.attention = attention

    def forward(self, maps: Tensor, _sizes: Tensor) -> Tensor:
        return float32(self.attention.forward)(maps).to(maps.dtype)


class CBAM(nn.Module):
    """Woo et al., ECCV 2018, sized as in FOUS's release: reduction 8, a 7x7 kernel, no biases."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.squeeze = nn.Linear(channels, channels // 8, bias=False)
        self.expand = nn.Linear(channels // 8, channels, bias=False)
        self.spatial = nn.Conv2d(2, 1, 7, padding=3, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        summaries = torch.stack([x.mean((2, 3)), global_max(x)])
        x = x * self.expand(self.squeeze(summaries).relu()).sum(0).sigmoid()[..., None, None]
        return x * self.spatial(torch.stack([x.mean(1), x.max(1).values], 1)).sigmoid()


class SGE(nn.Module):
    """Spatial group-wise enhancement (Li et al., 2019), with 64 groups."""

    def __init__(self, _channels: int, groups: int = 64) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.zeros(groups, 1, 1))
        self.shift = nn.Parameter(torch.ones(groups, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        groups = x.unflatten(1, (len(self.scale), -1))
        agreement = (groups * groups.mean((3, 4), keepdim=True)).sum(2)
        gate = (self.scale * F.layer_norm(agreement, agreement.shape[2:]) + self.shift).sigmoid()
        return (groups * gate[:, :, None]).flatten(1, 2)


class GCT(nn.Module):
    """Gated channel transformation (Yang et al., CVPR 2020)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.alpha = nn.Parameter(torch.ones(channels, 1, 1))
        self.gamma = nn.Parameter(torch.zeros(channels, 1, 1))
        self.beta = nn.Parameter(torch.zeros(channels, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        energy = self.alpha * (x.square().sum((2, 3), keepdim=True) + 1e-5).sqrt()
        relative = energy * (energy.square().mean(1, keepdim=True) + 1e-5).rsqrt()
        return x * (1 + (self.gamma * relative + self.beta).tanh())


RIVALS: dict[str, type[nn.Module]] = {"cbam": CBAM, "eca": EcaModule, "sge": SGE, "gct": GCT}
