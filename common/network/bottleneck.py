"""A cheaper way to run ResNet's strided bottleneck on many RoIs. `RoIBlocks.from_map` explains it."""

from typing import Any

import torch.nn.functional as F
from timm.models.resnet import Bottleneck
from torch import Tensor, nn


def is_plain_bottleneck(block: nn.Module) -> bool:
    """Whether the block has none of the extras of ResNet's variants, which `finish_bottleneck` leaves out."""
    if type(block) is not Bottleneck or not isinstance(block.downsample, nn.Sequential):
        return False
    shortcut = block.downsample[0]
    return (
        isinstance(shortcut, nn.Conv2d)
        and (shortcut.kernel_size, shortcut.stride) == ((1, 1), (2, 2))
        and isinstance(block.act1, nn.ReLU)
        and all(
            isinstance(extra, nn.Identity | None) for extra in (block.se, block.aa, block.drop_block, block.drop_path)
        )
    )


def finish_bottleneck(block: Any, even_bins: Tensor, narrowed: Tensor) -> Tensor:
    """The block's output, from every second row and column of its input and from the output of its `conv1`."""
    shortcut, shortcut_norm = block.downsample
    x = block.bn2(block.conv2(block.bn1(narrowed).relu_())).relu_()
    x = block.bn3(block.conv3(x))
    return x.add_(shortcut_norm(F.conv2d(even_bins, shortcut.weight, shortcut.bias))).relu_()
