"""Work that torchrun shares among several processes, called ranks. Every function also works in a lone process."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from common.runtime import cuda
from common.runtime.errors import UserError

# One rank can wait for another's clustering or scoring far longer than the default 10 minutes.
TIMEOUT = timedelta(hours=6)


def rank() -> int:
    """Return the number of this process, counting from 0."""
    return dist.get_rank() if dist.is_initialized() else 0


def world_size() -> int:
    """Return the number of processes."""
    return dist.get_world_size() if dist.is_initialized() else 1


def local_device() -> torch.device:
    """Return this process's GPU, or the CPU if torch can use none."""
    if not cuda.is_usable():
        return torch.device("cpu")
    return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))


@contextmanager
def process_group() -> Iterator[None]:
    """Join the other ranks, if torchrun started any."""
    if not dist.is_torchelastic_launched() or int(os.environ["WORLD_SIZE"]) == 1:
        yield
        return
    if (device := local_device()).type == "cuda":
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=TIMEOUT)
    yield
    dist.destroy_process_group()


def gather[T](value: T) -> list[T]:
    """Give every rank the list of all ranks' values, in the order of the ranks."""
    if world_size() == 1:
        return [value]
    values: list[Any] = [None] * world_size()
    dist.all_gather_object(values, value)
    return values


def gather_rows(*tensors: Tensor) -> list[Tensor]:
    """Return each tensor with the rows that all ranks hold for it, in the order of the ranks."""
    if world_size() == 1:
        return list(tensors)
    ranks = gather([tensor.cpu() for tensor in tensors])
    return [torch.cat(parts).to(tensors[0].device) for parts in zip(*ranks, strict=True)]


def on_first_rank[T](function: Callable[[], T]) -> T:
    """Call `function` on rank 0 alone. Every rank gets its result, or its UserError."""
    result: Any = None
    try:
        if rank() == 0:
            result = function()
    except UserError as error:
        result = error
    result = gather(result)[0]
    if isinstance(result, UserError):
        raise result
    return result


def total(tensor: Tensor) -> Tensor:
    """Sum `tensor` over the ranks in place, and return it."""
    if world_size() > 1:
        dist.all_reduce(tensor)
    return tensor


def running_statistics(module: nn.Module) -> list[Tensor]:
    """Return the running means and variances of all batch normalisation layers in `module`."""
    return [buffer for name, buffer in module.named_buffers() if name.endswith(("running_mean", "running_var"))]


def average_statistics(module: nn.Module) -> None:
    """Average the running statistics over the ranks, each of which has seen only its own images."""
    if world_size() > 1:
        for statistic in running_statistics(module):
            total(statistic).div_(world_size())
