"""Merging BN layers into convolutions, which makes inference faster."""

import itertools
from collections.abc import Iterable

from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from common.network.families import FAMILIES
from common.network.norm import BatchNorm, DomainNorm
from common.network.tiny_conv import TinyDepthwiseConv, TinyMapConv


def fold_norms(module: nn.Module) -> None:
    """In a module in eval mode, merge each BN's selected branch into the convolution before it."""
    for parent in list(module.modules()):
        for conv_name, norm_name in _consecutive_layers(parent):
            conv, holder = getattr(parent, conv_name), parent
            if type(getattr(parent, norm_name)) is nn.Sequential:  # a BN that is followed by its activation
                holder, norm_name = getattr(parent, norm_name), "0"
            norm = getattr(holder, norm_name, None)
            norm = norm.branch if isinstance(norm, DomainNorm) else norm
            # Other subclasses of Conv2d may standardise their weights, which would undo the merge.
            if type(conv) in (nn.Conv2d, TinyMapConv, TinyDepthwiseConv) and isinstance(norm, BatchNorm):
                setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(holder, norm_name, nn.Identity())


def _consecutive_layers(parent: nn.Module) -> Iterable[tuple[str, str]]:
    """The names of those children of which the second alone reads the output of the first."""
    if type(parent) is nn.Sequential:
        return itertools.pairwise(parent._modules)
    return [pair for family in FAMILIES for pair in family.conv_norm_pairs.get(type(parent), ())]
