"""Batch normalisation: safe on a single sample, and with a branch for each domain."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import torch.nn.functional as F
from timm.layers import BatchNormAct2d
from torch import Tensor, nn

Domain = Literal["source", "target"]


class BatchNorm(nn.BatchNorm2d):
    """Normalises vectors and maps alike. A single value has no statistics, so it gets the running ones."""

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


def adopt_batch_norms(model: nn.Module) -> None:
    """Turn a timm model's BN layers into `BatchNorm`, which the rest of the package looks for."""
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if type(child) is BatchNormAct2d:
                setattr(parent, name, nn.Sequential(child, child.drop, child.act))
                del child.drop, child.act
                child.__class__ = BatchNorm  # type: ignore[assignment]
            elif type(child) in (nn.BatchNorm1d, nn.BatchNorm2d):
                child.__class__ = BatchNorm


def split_by_domain(module: nn.Module) -> None:
    """Give every BN layer in the module a branch for each domain."""
    for parent in list(module.modules()):
        for name, child in parent.named_children():
            if isinstance(child, BatchNorm):
                setattr(parent, name, DomainNorm(child))


def select_domain(module: nn.Module, domain: Domain) -> None:
    """Make the module's next passes use this domain's BN branches."""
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
