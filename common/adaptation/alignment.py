"""Task-sensitive domain alignment (Li et al., ECCV 2022, section 3.2)."""

import itertools
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from common.adaptation.config import SelfTrainingConfig
from common.network.boxes import BoxSet
from common.network.detector import Detector
from common.network.heads import EMBEDDING_SIZE
from common.network.norm import Domain
from common.network.numerics import float32
from common.network.pooling import FeatureMap
from common.runtime.streams import Streams

STRENGTH = 0.1  # of the gradient that reaches the features
CONSISTENCY_WEIGHT = 0.1


class _ScaleGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, scale: float) -> Tensor:
        ctx.scale = scale
        return x.view_as(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.scale * gradient, None


def _linear(inputs: int, outputs: int, deviation: float) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.normal_(layer.weight, std=deviation)
    nn.init.zeros_(layer.bias)
    return layer


class Discriminator(nn.Module):
    """(..., C) features to (...) logits for "source". Their gradient is multiplied by `scale`."""

    def __init__(self, widths: list[int], deviations: tuple[float, float], dropout: float) -> None:
        super().__init__()
        self.hidden = nn.ModuleList(_linear(a, b, deviations[0]) for a, b in itertools.pairwise(widths))
        self.last = _linear(widths[-1], 1, deviations[1])
        self.dropout = dropout

    def forward(self, x: Tensor, scale: float, streams: Streams) -> Tensor:
        x = _ScaleGradient.apply(x, scale)
        for index, layer in enumerate(self.hidden):
            x = layer(x).relu()
            if self.dropout and self.training:
                x = x * (streams.child(index).uniform(x.shape, x.device) >= self.dropout) / (1 - self.dropout)
        return float32(self.last.forward)(x)[..., 0]


class Alignment(nn.Module):
    """Three discriminators behind gradient reversal: on the map's cells, stage 1's vectors and the embeddings.

    The instance loss is `lambda * detection + (1 - lambda) * re-ID`. The consistency term, mixed alike, is
    the mean gap between an RoI's domain probability and its image's; its gradient is not reversed.
    """

    def __init__(self, channels: tuple[int, int], config: SelfTrainingConfig, streams: Streams) -> None:
        super().__init__()
        self.config = config
        if config.image_alignment:
            with streams.child("image").initialising():
                self.image = Discriminator([channels[0], 512], (0.001, 0.001), dropout=0)
        if config.instance_alignment:
            with streams.child("instances").initialising():
                self.detection = Discriminator([channels[1], 1024, 1024], (0.01, 0.05), dropout=0.5)
                self.reid = Discriminator([EMBEDDING_SIZE, 1024, 1024], (0.01, 0.05), dropout=0.5)

    def forward(
        self, detector: Detector, features: FeatureMap, proposals: BoxSet, domain: Domain, streams: Streams
    ) -> dict[str, Tensor]:
        config = self.config
        cells = features.values.permute(0, 2, 3, 1)

        def confusion(logits: Tensor) -> Tensor:
            return F.binary_cross_entropy_with_logits(logits, torch.full_like(logits, domain == "source"))

        losses = {}
        if config.image_alignment:
            losses["image_alignment"] = confusion(self.image(cells, -STRENGTH, streams))
        if not config.instance_alignment:
            return losses

        # A pass of its own: the training pass oversamples people, so its BN statistics would give the domain away.
        found = detector.instances(features, proposals, config.alignment_rois, streams.child("rois"))

        def mixed(loss: Callable[[Tensor], Tensor], scale: float) -> Tensor:
            detection = self.detection(found.vectors, scale, streams.child("detection", str(scale)))
            reid = self.reid(found.embeddings, scale, streams.child("reid", str(scale)))
            return config.detection_share * loss(detection) + (1 - config.detection_share) * loss(reid)

        losses["instance_alignment"] = mixed(confusion, -STRENGTH)
        if config.consistency and config.image_alignment:
            whole = self.image(cells, STRENGTH, streams).sigmoid().mean((1, 2))[found.images]
            gap = mixed(lambda logits: (logits.sigmoid() - whole).abs().mean(), STRENGTH)
            losses["consistency"] = CONSISTENCY_WEIGHT * gap
        return losses
