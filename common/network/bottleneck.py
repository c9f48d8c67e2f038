"""Cheaper ways to run ResNet's bottleneck blocks on many RoIs. `RoIBlocks` explains them."""

from typing import Any

import torch.nn.functional as F
from timm.models.resnet import Bottleneck
from torch import Tensor, nn

from common.network.norm import DomainNorm
from common.network.recompute import recomputed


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
    first_norm = block.bn1.branch if isinstance(block.bn1, DomainNorm) else block.bn1
    # The normalised map is the largest in the block, and cheap to make again. Recomputing ends before the convolution.
    x = recomputed(first_norm, lambda x: block.conv2(first_norm(x).relu_()), narrowed)
    x = block.bn3(block.conv3(block.bn2(x).relu_()))
    return block.act3(x.add_(shortcut_norm(F.conv2d(even_bins, shortcut.weight, shortcut.bias))))


def take_last_activation(blocks: nn.Sequential) -> nn.Module:
    """Remove the ReLU that ends a stage of bottlenecks, and return it. Any other stage gives the identity."""
    last: Any = blocks[-1]
    if type(last) is not Bottleneck or not isinstance(last.act3, nn.ReLU):
        return nn.Identity()
    last.act3 = nn.Identity()
    return nn.ReLU()
