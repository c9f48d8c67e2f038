"""Reading the time and the memory that work takes."""

import re
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch

from common.runtime.device import Runtime


def seconds_of(work: Callable[[], object], runtime: Runtime) -> float:
    """Return the wall-clock time of one call, with all that it queues on the device."""
    runtime.synchronise()
    started = time.perf_counter()
    work()
    runtime.synchronise()
    return time.perf_counter() - started


def timings(work: Callable[[], object], repeats: int, runtime: Runtime) -> list[float]:
    """Return the seconds of each of `repeats` calls, after one that is not counted."""
    return [seconds_of(work, runtime) for _ in range(1 + repeats)][1:]


def peak_memory_gb(runtime: Runtime) -> float:
    """Return the most that this process has reserved on its GPU so far or, on a CPU, its largest resident size."""
    if runtime.device.type == "cuda":
        return torch.cuda.max_memory_reserved(runtime.device) / 1e9
    if sys.platform == "linux":  # `getrusage` would report the parent's peak where that is higher
        return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e9
    if sys.platform == "win32":
        import psutil

        return psutil.Process().memory_info().peak_wset / 1e9
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9  # macOS counts in bytes
