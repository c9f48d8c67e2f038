"""The parts that stay in float32 under mixed precision."""

import functools
from collections.abc import Callable

import torch
from torch import Tensor


def float32[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Run with autocast off, and with positional floating-point tensors cast to float32."""

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        device = next(arg.device for arg in args if isinstance(arg, Tensor))
        cast = [arg.float() if isinstance(arg, Tensor) and arg.is_floating_point() else arg for arg in args]
        with torch.autocast(device.type, enabled=False):
            return function(*cast, **kwargs)  # type: ignore[arg-type]

    return wrapper


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """Return the mean of `values[mask]`, or 0 if there are none. Unlike indexing, it does not wait for the device."""
    return torch.where(mask, values, 0).sum() / mask.sum().clamp(min=1)
