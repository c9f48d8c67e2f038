"""Running commands: one at a time on each visible GPU, or through Slurm."""

import contextlib
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from common.runtime.errors import UserError
from common.runtime.progress import log
from common.runtime.stopping import INTERRUPTED

Command = list[str]  # what follows `python`
MAX_REQUEUES = 30
SECONDS_FOR_VERDICT = 60


def visible_gpus() -> list[str]:
    import torch

    count = torch.cuda.device_count()
    return os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count)))).split(",")[:count]


def run_locally(commands: list[Command], logs: list[Path], gpus: list[str]) -> list[str | None]:
    """Each command's failure, or None. Several at once write to `logs`; one at a time, to the terminal."""
    free: queue.SimpleQueue[dict[str, str]] = queue.SimpleQueue()
    for slot in [{"CUDA_VISIBLE_DEVICES": gpu} for gpu in gpus] or [{}]:
        free.put(slot)
    running: list[subprocess.Popen] = []
    stopping, starting = threading.Event(), threading.Lock()

    def execute(command: Command, path: Path) -> str | None:
        slot = free.get()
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
            return _failure(process.wait())
        finally:
            free.put(slot)

    with ThreadPoolExecutor(max(len(gpus), 1)) as pool:
        try:
            return list(pool.map(execute, commands, logs))
        except KeyboardInterrupt:
            with starting:
                stopping.set()
            for process in running:
                process.terminate()  # each saves before it exits
            raise


def _failure(status: int) -> str | None:
    if status < 0:
        return f"killed by {signal.Signals(-status).name}"
    return f"exit status {status}" if status else None


class Requeued:
    """A submitit task. Warned of pre-emption or a timeout, it has the run save, and is queued again."""

    def __init__(self, command: Command) -> None:
        self.command = command
        self.process: subprocess.Popen | None = None

    def __call__(self) -> str | None:
        self.process = subprocess.Popen([sys.executable, *self.command])
        status = self.process.wait()
        if status == INTERRUPTED:  # the scheduler's SIGTERM reached the run first; its verdict on us follows
            time.sleep(SECONDS_FOR_VERDICT)
        return _failure(status)

    def checkpoint(self) -> Any:
        from submitit.helpers import DelayedSubmission

        if self.process is not None and self.process.returncode is None:
            # This runs in a signal handler that interrupted `wait`, whose lock is therefore taken.
            os.kill(self.process.pid, signal.SIGTERM)
            os.waitpid(self.process.pid, 0)
        return DelayedSubmission(Requeued(self.command))


def run_on_slurm(commands: list[Command], folder: Path, options: dict[str, Any]) -> list[str | None]:
    """Submit all as one array, and wait. `options` are submitit's; "cluster": "local" needs no Slurm."""
    try:
        import submitit
    except ImportError as error:
        raise UserError("--slurm needs submitit. Install the extra: pip install '.[slurm]'") from error

    options = {"gpus_per_node": 1, "cpus_per_task": 8, "mem_gb": 48, "timeout_min": 24 * 60} | options
    try:
        executor = submitit.AutoExecutor(
            folder,
            options.pop("cluster", "slurm"),
            slurm_max_num_timeout=MAX_REQUEUES,
            local_max_num_timeout=MAX_REQUEUES,
        )
        executor.update_parameters(name="person-search", **options)
        jobs = executor.submit_array([Requeued(command) for command in commands])
    except (RuntimeError, NameError, TypeError, ValueError, AssertionError) as error:
        raise UserError(f"--slurm: {error}") from error
    log.info("Submitted %d jobs, which go on if this command is stopped. Logs: %s", len(jobs), folder)
    failures = []
    for job in jobs:
        trouble = job.exception()
        failures.append(job.result() if trouble is None else f"job {job.job_id} did not complete")
    return failures
