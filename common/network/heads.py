"""The layers that turn a region into scores, box deltas and an embedding."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from common.network.bottleneck import even_bins, finish_bottleneck, is_plain_bottleneck, take_last_activation
from common.network.boxes import RoIs
from common.network.norm import BatchNorm, Domain, select_domain
from common.network.numerics import float32
from common.network.pooling import FeatureMap, global_max, roi_align
from common.network.recompute import recomputed
from common.network.tiny_conv import suit_tiny_maps

EMBEDDING_SIZE = 256
HIDDEN_UNITS = 256


class RoIBlocks(nn.Module):
    """Turns pooled RoIs into (R, C) vectors with the classifier's last stage and a global maximum."""

    def __init__(self, blocks: nn.Sequential, size: tuple[int, int], channels: int) -> None:
        super().__init__()
        suit_tiny_maps(blocks)
        self.blocks = blocks
        self.last_activation = take_last_activation(blocks)  # It runs after the maximum, on far fewer values.
        self.size = size
        self.channels = channels
        self.recompute = False

    def forward(self, pooled: Tensor, domain: Domain = "source") -> Tensor:
        return self._run(domain, pooled)

    def from_map(
        self, features: FeatureMap, rois: RoIs, domain: Domain = "source", pooled: Tensor | None = None
    ) -> Tensor:
        """The same as `forward` on these RoIs' pooled maps, which the caller passes if it has them.

        A bottleneck reads them through a 1x1 convolution, which can run once on the whole map
        before pooling, and through a strided shortcut, which needs only the even bins.
        """
        if not len(rois.boxes):  # Attention layers cannot reshape an empty batch.
            return features.values.new_zeros(0, self.channels)
        first: Any = self.blocks[0]
        cells = len(rois.boxes) * self.size[0] * self.size[1]
        if is_plain_bottleneck(first) and features.worth_projecting(first.conv1, cells):
            features.table(first.conv1)  # It is made once, here, and not again when the pooling is recomputed.
            pool_narrowed = partial(roi_align, features, rois, self.size, projection=first.conv1)
            even = roi_align(features, rois, self.size, step=2) if pooled is None else even_bins(pooled)
            return self._run(domain, even.contiguous(memory_format=torch.channels_last), pool_narrowed)
        return self._run(domain, roi_align(features, rois, self.size) if pooled is None else pooled)

    def _run(self, *inputs: Any) -> Tensor:
        return recomputed(self, self._blocks, *inputs) if self.recompute else self._blocks(*inputs)

    def _blocks(self, domain: Domain, x: Tensor, pool_narrowed: Callable[[], Tensor] | None = None) -> Tensor:
        select_domain(self, domain)
        first, *rest = self.blocks
        x = first(x) if pool_narrowed is None else finish_bottleneck(first, x, pool_narrowed)
        for block in rest:
            x = block(x)
        return self.last_activation(global_max(x))


class RoILayers(nn.Module):
    """Turns pooled RoIs into (R, C) vectors with two linear layers, which is far cheaper than `RoIBlocks`."""

    def __init__(self, inputs: int, size: tuple[int, int], channels: int) -> None:
        super().__init__()
        self.size = size
        self.layers = nn.Sequential(
            nn.Linear(inputs * size[0] * size[1], HIDDEN_UNITS),
            nn.LayerNorm(HIDDEN_UNITS),
            nn.ReLU(),
            nn.Linear(HIDDEN_UNITS, channels),
            nn.ReLU(),
        )

    def forward(self, pooled: Tensor) -> Tensor:
        return self.layers(pooled.permute(0, 2, 3, 1).flatten(1))

    def from_map(self, features: FeatureMap, rois: RoIs) -> Tensor:
        return self(roi_align(features, rois, self.size))


class Projection(nn.Module):
    """A linear layer and BN, in float32. SeqNet starts the BN's scale near 0, which needs a long schedule."""

    def __init__(self, inputs: int, outputs: int, unit_scale: bool = False) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, outputs)
        self.norm = BatchNorm(outputs)
        nn.init.normal_(self.linear.weight, std=0.01)
        nn.init.zeros_(self.linear.bias)
        if not unit_scale:
            nn.init.normal_(self.norm.weight, std=0.01)

    @float32
    def forward(self, vectors: Tensor) -> Tensor:
        return self.norm(self.linear(vectors))


class ProposalScorer(nn.Module):
    """Turns stage 1's vectors into (R, 2) logits for background and person, and (R, 4) box deltas."""

    def __init__(self, channels: int, quick_start: bool) -> None:
        super().__init__()
        self.classes = nn.Linear(channels, 2)
        self.deltas = nn.Linear(channels, 8)  # the background's four are unused, but are in released weights
        if quick_start:
            for layer in (self.classes, self.deltas):
                nn.init.normal_(layer.weight, std=0.001)
                nn.init.zeros_(layer.bias)

    @float32
    def forward(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        return self.classes(vectors), self.deltas(vectors)[:, 4:]


class NormAwareEmbedding(nn.Module):
    """A vector's direction is the embedding, and its length the person logit (Chen et al., CVPR 2020).

    It takes `shallow`, a summary of stage 2's input, and `deep`, stage 2's output, whose lengths are `channels`.
    It returns (R, 256) unit vectors and (R,) logits.
    """

    def __init__(self, channels: tuple[int, int], quick_start: bool) -> None:
        super().__init__()
        self.shallow = Projection(channels[0], EMBEDDING_SIZE // 2, quick_start)
        self.deep = Projection(channels[1], EMBEDDING_SIZE // 2, quick_start)
        self.rescale = BatchNorm(1)

    @float32
    def forward(self, shallow: Tensor, deep: Tensor) -> tuple[Tensor, Tensor]:
        joined = torch.cat([self.shallow(shallow), self.deep(deep)], 1)
        length = joined.norm(dim=1, keepdim=True)
        return joined / length.clamp(min=1e-12), self.rescale(length)[:, 0]
