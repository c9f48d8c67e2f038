"""Running commands as Slurm jobs that survive pre-emption and time limits."""

import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.sweeps.launchers import Command, describe_failure
from benchmarks.sweeps.slurm_options import with_defaults
from common.runtime.errors import UserError
from common.runtime.progress import log
from common.runtime.stopping import INTERRUPTED

MAX_TIMEOUTS = 30
MAX_ARRAY_SIZE = 1000  # what Slurm allows unless its administrators say otherwise
# These say how to reach Slurm and whom to charge. Its other variables describe the job that we are inside.
SITE_VARIABLES = {
    "SLURM_CONF",
    "SLURM_CONF_SERVER",
    "SLURM_CLUSTERS",
    "SLURM_JWT",
    "SLURM_ACCOUNT",
    "SUBMITIT_PREEMPT_SIGNAL",
}


class RequeuedCommand:
    """A submitit task. When it or its command is told to stop, the command saves and the job is queued again."""

    def __init__(self, command: Command) -> None:
        self.command = command

    def __call__(self) -> str | None:
        """Run the command, and return its failure or None."""
        from submitit import JobEnvironment

        job = JobEnvironment()
        warning = signal.Signals[f"SIG{job.USR_SIG}"]
        submitits_handler: Any = signal.getsignal(warning)
        status, was_stopped = self._run(stop_signals=(warning, signal.SIGTERM))
        if status == 0 or not was_stopped:
            return describe_failure(status)
        if job.cluster != "slurm" or not _is_being_ended(job.job_id):
            submitits_handler(warning, None)  # it calls `checkpoint`, requeues the job and exits
        sys.exit(INTERRUPTED)  # without a result, which would mark the job as over even if Slurm restarts it

    def _run(self, stop_signals: tuple[signal.Signals, ...]) -> tuple[int, bool]:
        """Run the command. Return its exit status, and whether it was asked to stop.

        Clusters differ in which signal they send, and in whether the command gets it too or only this task does.
        """
        process: subprocess.Popen | None = None
        signalled = False

        def pass_on(_number: int, _frame: object) -> None:
            nonlocal signalled
            signalled = True
            if process is not None:
                process.terminate()

        for number in stop_signals:
            signal.signal(number, pass_on)
        process = subprocess.Popen([sys.executable, *self.command])
        if signalled:
            process.terminate()
        status = process.wait()
        return status, signalled or status == INTERRUPTED or -status in stop_signals

    def checkpoint(self) -> Any:
        """Return the task that submitit queues again. The run has saved its own state by now."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


def _is_being_ended(job_id: str) -> bool:
    """Tell `scancel` from pre-emption. Both send SIGTERM, but a job that its owner cancelled must stay cancelled."""
    shown = subprocess.run(["scontrol", "show", "job", job_id], capture_output=True, text=True, check=False).stdout
    is_preempted = re.search(r"\bPreemptTime=\d", shown)
    return bool(re.search(r"\bJobState=(CANCELLED|COMPLETING)", shown)) and not is_preempted


@contextmanager
def _outside_any_job() -> Iterator[None]:
    """Hide the allocation that this process may run in, or the new jobs would inherit its GPUs, cores and memory."""
    prefixes = ("SLURM_", "SLURMD_", "SRUN_", "SUBMITIT_")
    inherited = {name for name in os.environ if name.startswith(prefixes)} - SITE_VARIABLES
    if "SLURM_JOB_ID" in inherited and os.environ.get("CUDA_VISIBLE_DEVICES"):
        inherited.add("CUDA_VISIBLE_DEVICES")
    hidden = {name: os.environ.pop(name) for name in inherited}
    try:
        yield
    finally:
        os.environ.update(hidden)


def run_on_slurm(commands: list[Command], folder: Path, options: dict[str, Any]) -> list[str | None]:
    """Submit the commands as job arrays, wait for them, and return each one's failure or None.

    `options` are submitit's parameters, and `folder` gets its logs. With "cluster": "local" no Slurm is needed.
    """
    try:
        import submitit
    except ImportError as error:
        raise UserError("--slurm needs submitit. Install the extra: pip install '.[slurm]'") from error

    options = with_defaults(options)
    cluster = options.pop("cluster", "slurm")
    tasks = [RequeuedCommand(command) for command in commands]
    jobs = []
    try:
        executor = submitit.AutoExecutor(
            folder, cluster, slurm_max_num_timeout=MAX_TIMEOUTS, local_max_num_timeout=MAX_TIMEOUTS
        )
        executor.update_parameters(**options)
        with _outside_any_job():
            for start in range(0, len(tasks), MAX_ARRAY_SIZE):
                jobs += executor.submit_array(tasks[start : start + MAX_ARRAY_SIZE])
    except (RuntimeError, NameError, TypeError, ValueError, AssertionError, OSError) as error:  # submitit raises all
        raise UserError(f"--slurm: {error}") from error
    log.info("Submitted %d jobs, which go on if this command is stopped. Logs: %s", len(jobs), folder)
    return [job.result() if job.exception() is None else f"job {job.job_id} did not complete" for job in jobs]
