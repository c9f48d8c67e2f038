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
from common.network.norm import Domain
from common.network.numerics import float32
from common.network.pooling import FeatureMap
from common.runtime.streams import Streams

STRENGTH = 0.1  # The share of a discriminator's gradient that reaches the features.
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
    """Maps (..., C) features to (...) logits for "source". The features' gradient is multiplied by `scale`."""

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

    def __init__(self, detector: Detector, config: SelfTrainingConfig, streams: Streams) -> None:
        super().__init__()
        self.config = config
        self._accuracies: dict[str, tuple[Tensor, int]] = {}  # each discriminator's sum and count
        channels = detector.channels
        if config.image_alignment:
            with streams.child("image").initialising():
                self.image = Discriminator([channels[0], 512], (0.001, 0.001), dropout=0)
        if config.instance_alignment:
            with streams.child("instances").initialising():
                self.detection = Discriminator([channels[1], 1024, 1024], (0.01, 0.05), dropout=0.5)
                self.reid = Discriminator([detector.embedding_size, 1024, 1024], (0.01, 0.05), dropout=0.5)

    def forward(
        self, detector: Detector, features: FeatureMap, proposals: BoxSet, domain: Domain, streams: Streams
    ) -> dict[str, Tensor]:
        """Return the weighted losses by name, for one domain's batch. `streams` are that domain's for this step."""
        config, streams = self.config, streams.child("alignment")
        cells = features.values.permute(0, 2, 3, 1)

        def judge(name: str, inputs: Tensor, scale: float) -> Tensor:
            logits = self.get_submodule(name)(inputs, scale, streams.child(name, str(scale)))
            total, count = self._accuracies.get(name, (0, 0))
            self._accuracies[name] = (total + ((logits > 0) == (domain == "source")).float().mean(), count + 1)
            return logits

        def confusion(logits: Tensor) -> Tensor:
            return F.binary_cross_entropy_with_logits(logits, torch.full_like(logits, domain == "source"))

        losses = {}
        if config.image_alignment:
            losses["image_alignment"] = confusion(judge("image", cells, -STRENGTH))
        if not config.instance_alignment:
            return losses

        # A pass of its own: the training pass oversamples people, so its BN statistics would give the domain away.
        instances = detector.instances(features, proposals, config.alignment_rois, streams.child("rois"))

        def mixed(loss: Callable[[Tensor], Tensor], scale: float) -> Tensor:
            detection = judge("detection", instances.vectors, scale)
            reid = judge("reid", instances.embeddings, scale)
            return config.detection_share * loss(detection) + (1 - config.detection_share) * loss(reid)

        losses["instance_alignment"] = mixed(confusion, -STRENGTH)
        if config.consistency and config.image_alignment:
            of_image = judge("image", cells, STRENGTH).sigmoid().mean((1, 2))[instances.images]
            gap = mixed(lambda logits: (logits.sigmoid() - of_image).abs().mean(), STRENGTH)
            losses["consistency"] = CONSISTENCY_WEIGHT * gap
        return losses

    def take_accuracies(self) -> dict[str, float]:
        """Return the share of right answers that each discriminator has given since the last call."""
        accuracies, self._accuracies = self._accuracies, {}
        return {name: float(total) / count for name, (total, count) in accuracies.items()}
