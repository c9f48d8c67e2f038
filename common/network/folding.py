"""Merging BN layers into convolutions, which makes inference faster."""

import itertools
from collections.abc import Iterable

from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from common.network.families import FAMILIES
from common.network.norm import BatchNorm, DomainNorm
from common.network.tiny_conv import TinyMapConv


def fold_norms(module: nn.Module) -> None:
    """In a module in eval mode, merge each BN's selected branch into the convolution before it."""
    for parent in list(module.modules()):
        for conv_name, norm_name in _consecutive_layers(parent):
            conv, norm = getattr(parent, conv_name), getattr(parent, norm_name)
            norm = norm.branch if isinstance(norm, DomainNorm) else norm
            # Other subclasses of Conv2d may standardise their weights, which would undo the merge.
            if type(conv) in (nn.Conv2d, TinyMapConv) and isinstance(norm, BatchNorm):
                setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(parent, norm_name, nn.Identity())


def _consecutive_layers(parent: nn.Module) -> Iterable[tuple[str, str]]:
    """The names of those children of which the second alone reads the output of the first."""
    if type(parent) is nn.Sequential:
        return itertools.pairwise(parent._modules)
    return [pair for family in FAMILIES for pair in family.conv_norm_pairs.get(type(parent), ())]
