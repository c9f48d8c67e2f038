"""Activation checkpointing that leaves every result as it was."""

from collections.abc import Callable
from contextlib import nullcontext

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from common.network.norm import statistics_kept


def recomputed(owner: nn.Module, function: Callable[..., torch.Tensor], *inputs: object) -> torch.Tensor:
    """`function(*inputs)`, which the backward pass runs again. `owner`'s BN statistics move only once."""
    if not torch.is_grad_enabled():
        return function(*inputs)
    return checkpoint(
        function, *inputs, use_reentrant=False, context_fn=lambda: (nullcontext(), statistics_kept(owner))
    )
