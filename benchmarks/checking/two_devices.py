"""Whether two processes can take a step together. Run under torchrun, this module is what each of them does."""

import subprocess
import sys

import torch

from benchmarks.checking.findings import Finding
from benchmarks.checking.tiny import tiny_setup
from benchmarks.profiling.rehearsal import Rehearsal
from common.runtime import distributed
from common.runtime.streams import Streams

TIMEOUT_SECONDS = 100


def check_two_devices(method: str) -> Finding:
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    command += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", "-m", __name__, method]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as torchrun:
        try:
            errors = torchrun.communicate(timeout=TIMEOUT_SECONDS)[1]
        except subprocess.TimeoutExpired:
            advice = "If it passes with NCCL_P2P_DISABLE=1, the cards cannot reach each other directly."
            return Finding(ok=False, summary=f"Two processes did not finish a step in {TIMEOUT_SECONDS} s. {advice}")
        finally:
            torchrun.terminate()  # unlike a kill, this lets it end its two processes
    if torchrun.returncode:
        causes = [line for line in errors.splitlines() if "Error" in line] or [f"exit status {torchrun.returncode}"]
        return Finding(ok=False, summary=f"A step in two processes failed: {causes[0]}", figures={"errors": causes})
    return Finding(ok=True, summary="Two processes took a step, and hold equal weights and memories")


def step_together(method: str) -> None:
    rehearsal = Rehearsal(tiny_setup(method, "fp32"))
    rehearsal.skip_to_pseudo_labels()
    outcome = rehearsal.trainer.step(*rehearsal.batches(), Streams(distributed.rank()), rate=0.01)
    if not outcome.applied:
        raise RuntimeError(f"the step is not finite. The losses are {outcome.losses}.")
    distributed.average_statistics(rehearsal.method)
    state = {name: value.cpu() for name, value in rehearsal.method.state_dict().items() if torch.is_tensor(value)}
    # A GPU may round a memory's update differently from its neighbour.
    torch.testing.assert_close(*distributed.gather(state), rtol=1e-4, atol=1e-5)


if __name__ == "__main__":
    with distributed.process_group():
        step_together(sys.argv[1])
