"""Counting what a training step saves for the backward pass, and how often it waits for the device."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode


@contextmanager
def saved_activations(module: nn.Module) -> Iterator[dict[int, int]]:
    """The bytes of each storage that autograd keeps for the backward pass, `module`'s own aside."""
    own = {tensor.untyped_storage().data_ptr() for tensor in (*module.parameters(), *module.buffers())}
    sizes: dict[int, int] = {}
    counting = True

    def pack(tensor: Tensor) -> Tensor:
        storage = tensor.untyped_storage()
        if counting and storage.data_ptr() not in own:
            sizes[storage.data_ptr()] = storage.nbytes()
        return tensor.detach()

    def unpack(tensor: Tensor) -> Tensor:
        nonlocal counting
        counting = False  # the backward pass has begun
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(pack, unpack):
        yield sizes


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
