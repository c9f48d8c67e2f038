"""Running commands on this machine, one at a time on each visible GPU."""

import contextlib
import os
import queue
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common.runtime.progress import log

Command = list[str]  # the words that follow `python`


def visible_gpus() -> list[str]:
    """Return the usable GPUs, each under the name that selects it in CUDA_VISIBLE_DEVICES."""
    import torch

    from common.runtime import cuda

    count = torch.cuda.device_count() if cuda.is_usable() else 0
    return os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count)))).split(",")[:count]


def run_locally(commands: list[Command], logs: list[Path], gpus: list[str]) -> list[str | None]:
    """Run the commands, and return each one's failure or None.

    With several GPUs each command writes to its file in `logs`. Otherwise it writes to the terminal.
    """
    free_slots: queue.SimpleQueue[dict[str, str]] = queue.SimpleQueue()
    for slot in [{"CUDA_VISIBLE_DEVICES": gpu} for gpu in gpus] or [{}]:
        free_slots.put(slot)
    running: list[subprocess.Popen] = []
    stopping, starting = threading.Event(), threading.Lock()

    def execute(command: Command, path: Path) -> str | None:
        slot = free_slots.get()
        try:
            with starting, contextlib.ExitStack() as stack:
                if stopping.is_set():
                    return "not started"
                errors = None
                if len(gpus) > 1:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    errors = stack.enter_context(path.open("a"))
                    log.info("Started on GPU %s. Log: %s", slot["CUDA_VISIBLE_DEVICES"], path)
                process = subprocess.Popen(
                    [sys.executable, *command], env=os.environ | slot, stdout=subprocess.DEVNULL, stderr=errors
                )
                running.append(process)
            return describe_failure(process.wait())
        finally:
            free_slots.put(slot)

    with ThreadPoolExecutor(max(len(gpus), 1)) as pool:
        try:
            return list(pool.map(execute, commands, logs))
        except KeyboardInterrupt:
            with starting:
                stopping.set()
            for process in running:
                process.terminate()  # Each run saves before it exits.
            raise


def describe_failure(status: int) -> str | None:
    """Put a process's exit status into words, or return None for success."""
    if status < 0:
        return f"killed by {signal.Signals(-status).name}"
    return f"exit status {status}" if status else None
