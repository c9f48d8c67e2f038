"""What a backbone family must say about its models."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor, nn


@dataclass(frozen=True)
class Parts:
    """A classifier cut into a stem and four stages, whose outputs have the strides 4, 8, 16 and 32.

    Every layer of a stage takes and returns (B, C, H, W) maps of any size.
    """

    stem: nn.Module
    stages: list[nn.Sequential]
    channels: list[int]  # of each stage's output
    first_block: int = 0  # the position of the first block in a stage, behind any layers that only downsample


class Family(ABC):
    """One kind of timm model."""

    # The modules of `timm.models` that define the family's models.
    timm_modules: ClassVar[tuple[str, ...]] = ()
    # Short names for `--backbone`, each with the timm model and pretrained tag that it stands for.
    short_names: ClassVar[dict[str, str]] = {}
    # Keyword arguments for `timm.create_model`.
    options: ClassVar[dict[str, Any]] = {}
    # For a class of block, the attribute names of each convolution and of the BN that alone reads its output.
    # Inference merges these pairs. A pair that is left out only costs time.
    conv_norm_pairs: ClassVar[dict[type, tuple[tuple[str, str], ...]]] = {}

    @abstractmethod
    def cut(self, model: Any) -> Parts:
        """Return the stem and the stages of a timm model, sharing its layers. The classifier is left out."""


def stage_channels(model: Any) -> list[int]:
    """The channels of the last four feature maps that a timm model declares."""
    return [level["num_chs"] for level in model.feature_info[-4:]]


class ChannelsLast(nn.Module):
    """Lets a layer that works on (B, H, W, C) take and return (B, C, H, W)."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Tensor) -> Tensor:
        return self.layer(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class ToChannelsFirst(nn.Module):
    """Turns (B, H, W, C) into (B, C, H, W)."""

    def forward(self, x: Tensor) -> Tensor:
        return x.permute(0, 3, 1, 2)
