"""Whether a short run on real files stops on a signal, saves, and resumes."""

import signal
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor

from benchmarks.checking.findings import Finding
from benchmarks.checking.tiny import TINY
from benchmarks.runs.execution import run_job
from benchmarks.runs.planner import plan_job
from common.data.batches import Batch
from common.data.builtin import PAIR
from common.data.builtin.render import render_dataset
from common.data.formats.recognition import open_dataset
from common.runtime.device import choose_runtime
from common.runtime.streams import Streams
from methods.daps import DAPS

STEPS, STOP_IN_STEP = 3, 1
# Pseudo-labels start at once, so that there are some to restore.
SCHEDULE = {"epochs": 1, "steps_per_epoch": STEPS, "start_epoch": 0, "confidence": 0.3, "alignment_rois": 2}


class WatchedDAPS(DAPS):
    """DAPS, which notes its state around each step and can send itself the signal that a scheduler would."""

    stop_in_step: ClassVar[int | None] = None
    states_before: ClassVar[list[dict[str, Any]]] = []
    states_after: ClassVar[list[dict[str, Any]]] = []

    def forward(self, source: Batch | None, target: Batch | None, streams: Streams) -> dict[str, Tensor]:
        self.states_before.append(_summary(self))
        return super().forward(source, target, streams)

    def commit(self) -> None:
        super().commit()
        self.states_after.append(_summary(self))
        if len(self.states_after) == self.stop_in_step:
            signal.raise_signal(signal.SIGTERM)


def _summary(method: torch.nn.Module) -> dict[str, Any]:
    """Return a hash of each tensor in the method's state."""
    tensors = {name: value for name, value in method.state_dict().items() if torch.is_tensor(value)}
    return {name: hash(tensor.cpu().numpy().tobytes()) for name, tensor in tensors.items()}


def check_resuming(scratch: Path) -> Finding:
    """Train in the folder `scratch`, which also shows that its file system can lock and replace files."""
    for name in PAIR:
        render_dataset(name, scratch / name, seed=0, splits={"train": (10, 3), "test": (10, 2)})
    runtime = choose_runtime()
    # float16 would skip all of so few steps while it finds its loss scale.
    settings = TINY | SCHEDULE | {"precision": "fp32" if runtime.precision == "fp16" else runtime.precision}
    source, target = (open_dataset(scratch / name) for name in PAIR)
    job = plan_job(f"{__name__}:WatchedDAPS", source, target, "small", 0, settings)

    def train(folder: str, stop_in_step: int | None = None) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
        WatchedDAPS.stop_in_step, WatchedDAPS.states_before, WatchedDAPS.states_after = stop_in_step, [], []
        try:
            run_job(job, scratch / folder)
        except KeyboardInterrupt:
            if stop_in_step is None or len(WatchedDAPS.states_after) < stop_in_step:
                raise  # it was the user
        return WatchedDAPS.states_before, WatchedDAPS.states_after

    _, until_stop = train("stopped", STOP_IN_STEP)
    if len(until_stop) == STEPS:
        return Finding(ok=False, summary="The run did not stop when it was sent SIGTERM")
    before_steps, after_steps = train("stopped")
    faults = []
    if len(until_stop) + len(after_steps) != STEPS:
        faults.append(f"The run took {len(until_stop)} + {len(after_steps)} steps, and not {STEPS}")
    if before_steps[0] != until_stop[-1]:
        faults.append("The run did not resume from the state in which it stopped")
    # A GPU's kernels are not deterministic, so only on a CPU can two whole runs be compared.
    if runtime.device.type == "cpu" and train("whole")[1][-1] != after_steps[-1]:
        faults.append("The resumed run ended with other weights than an uninterrupted one")
    summary = f"Stopped after step {len(until_stop)} of {STEPS}, resumed from exactly that state, and was scored"
    return Finding(ok=not faults, summary=". ".join(faults) or summary)
