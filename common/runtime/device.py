"""The device and the precision that work runs in."""

import ctypes
import platform
from dataclasses import dataclass

import torch

from common.runtime.distributed import local_device
from common.runtime.errors import UserError
from common.runtime.precision import Precision

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from glibc's malloc.h


@dataclass(frozen=True)
class Runtime:
    """Where and how this process computes."""

    device: torch.device
    precision: Precision  # never "auto"
    workers: int  # how many processes load images

    @property
    def dtype(self) -> torch.dtype:
        return DTYPES[self.precision]

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, self.dtype, enabled=self.precision != "fp32")

    def synchronise(self) -> None:
        """Wait until the device has done all the work that is queued on it."""
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)

    @property
    def hardware(self) -> str:
        """The device's name, as records and logs give it."""
        if self.device.type == "cuda":
            return torch.cuda.get_device_name(self.device)
        name = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
        return f"{name}, {torch.get_num_threads()} threads"


def choose_runtime(precision: Precision = "auto", workers: int | None = None) -> Runtime:
    """Choose a GPU if torch can use one, and set the process-wide switches of torch and the allocator to suit it."""
    device = local_device()
    if device.type == "cuda":
        has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
        if precision == "bf16" and not has_bf16:
            raise UserError(f"--precision bf16: {torch.cuda.get_device_name(device)} lacks it. Use fp16.")
        best: Precision = "bf16" if has_bf16 else "fp16"
        torch.backends.cudnn.allow_tf32 = False  # By default cuDNN would round float32 to 10 bits of mantissa.
    else:
        capabilities = torch.cpu.get_capabilities()
        best = "bf16" if capabilities.get("avx512_bf16") or capabilities.get("amx_bf16") else "fp32"
        _keep_freed_memory()
    default_workers = 4 if device.type == "cuda" else 0
    return Runtime(device, best if precision == "auto" else precision, default_workers if workers is None else workers)


def _keep_freed_memory() -> None:
    """Stop glibc from returning each large tensor to the system, which costs the next one a page fault every 4 KB."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, -1)
