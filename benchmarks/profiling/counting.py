"""Counting how often a training step waits for the device."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode


class HostWaits(TorchFunctionMode):
    """Counts the calls whose result the host needs from the device. It counts the same on a CPU."""

    WAITING = frozenset(
        "item tolist cpu __bool__ __int__ __float__ __index__ nonzero masked_select unique bincount nms".split()  # noqa: SIM905
    )

    def __init__(self) -> None:
        super().__init__()
        self.calls: Counter[str] = Counter()

    def __torch_function__(self, function: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(function, "__name__", "")
        index = args[1] if name in ("__getitem__", "__setitem__") else ()
        by_mask = any(
            isinstance(part, Tensor) and (part.dtype == torch.bool or part.ndim == 0)
            for part in (index if isinstance(index, tuple) else (index,))
        )
        if name in self.WAITING or by_mask or (name == "where" and len(args) == 1):
            self.calls[name] += 1
        return function(*args, **(kwargs or {}))
