"""Batch normalisation: safe on one sample, with a branch per domain, and foldable for inference."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

Domain = Literal["source", "target"]


class BatchNorm(nn.BatchNorm2d):
    """For vectors and maps alike. A single value has no statistics, so it gets the running ones."""

    running_mean: Tensor
    running_var: Tensor
    momentum: float

    def forward(self, x: Tensor) -> Tensor:
        from_batch = self.training and x.numel() > x.shape[1]
        mean, variance = self.running_mean, self.running_var
        if self.training and not from_batch:
            mean, variance = mean.clone(), variance.clone()  # they may move before the backward pass
        return F.batch_norm(x, mean, variance, self.weight, self.bias, from_batch, self.momentum, self.eps)


class DomainNorm(nn.Module):
    """Domain-specific BN (Chang et al., CVPR 2019). `select_domain` picks the branch."""

    def __init__(self, norm: nn.Module) -> None:
        super().__init__()
        self.source = norm
        self.target = copy.deepcopy(norm)
        self.domain: Domain = "source"

    @property
    def branch(self) -> nn.Module:
        return self.source if self.domain == "source" else self.target

    def forward(self, x: Tensor) -> Tensor:
        return self.branch(x)


def split_by_domain(module: nn.Module) -> None:
    for parent in list(module.modules()):
        for name, child in parent.named_children():
            if isinstance(child, BatchNorm):
                setattr(parent, name, DomainNorm(child))


def select_domain(module: nn.Module, domain: Domain) -> None:
    for norm in module.modules():
        if isinstance(norm, DomainNorm):
            norm.domain = domain


@contextmanager
def statistics_kept(module: nn.Module) -> Iterator[None]:
    """Inside, batches are normalised as usual, but no running statistic moves."""
    momenta = {norm: norm.momentum for norm in module.modules() if isinstance(norm, BatchNorm)}
    for norm in momenta:
        norm.momentum = 0.0
    try:
        yield
    finally:
        for norm, momentum in momenta.items():
            norm.momentum = momentum


def fold_norms(module: nn.Module) -> None:
    """In a ResNet part in eval mode, merge each BN's selected branch into the convolution before it."""
    for parent in list(module.modules()):
        children = dict(parent.named_children())
        for conv_name, norm_name in (("conv1", "bn1"), ("conv2", "bn2"), ("conv3", "bn3"), ("0", "1")):
            conv, norm = children.get(conv_name), children.get(norm_name)
            norm = norm.branch if isinstance(norm, DomainNorm) else norm
            if isinstance(conv, nn.Conv2d) and isinstance(norm, BatchNorm):
                setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(parent, norm_name, nn.Identity())
