"""Cheaper ways to run ResNet's bottleneck blocks on many RoIs. `RoIBlocks` explains them."""

from collections.abc import Callable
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


def even_bins(pooled: Tensor) -> Tensor:
    """Return `pooled[:, :, ::2, ::2]`, in such a way that its gradient is laid out channels-last like the others."""
    return pooled.permute(0, 2, 3, 1)[:, ::2, ::2].permute(0, 3, 1, 2)


def finish_bottleneck(block: Any, even: Tensor, pool_narrowed: Callable[[], Tensor]) -> Tensor:
    """Return the block's output.

    `even` holds every second row and column of its input, and `pool_narrowed` returns the output of its `conv1`.
    """
    shortcut, shortcut_norm = block.downsample
    first_norm = block.bn1.branch if isinstance(block.bn1, DomainNorm) else block.bn1
    # The two maps before `conv2` are the block's largest, and cheap to make again in the backward pass.
    # The convolution itself is not repeated, because the backward pass needs only its input.
    x = recomputed(first_norm, lambda: block.conv2(first_norm(pool_narrowed()).relu_()))
    x = block.bn3(block.conv3(block.bn2(x).relu_()))
    return block.act3(x.add_(shortcut_norm(F.conv2d(even, shortcut.weight, shortcut.bias))))


def take_last_activation(blocks: nn.Sequential) -> nn.Module:
    """Remove the ReLU that ends a stage of bottlenecks, and return it. Any other stage gives the identity."""
    last: Any = blocks[-1]
    if type(last) is not Bottleneck or not isinstance(last.act3, nn.ReLU):
        return nn.Identity()
    last.act3 = nn.Identity()
    return nn.ReLU()
