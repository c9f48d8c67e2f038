"""A run's log: JSON lines for programs, and TensorBoard events for people."""

import json
import math
from collections.abc import Callable, Sequence
from pathlib import Path

from common.runtime import distributed
from common.runtime.errors import writing

Listener = Callable[[int, dict[str, float]], None]  # gets the step and the named figures of each entry


class Journal:
    """Only the first process writes. What it logged after the checkpoint at `step`, past `size` bytes, is dropped."""

    def __init__(self, folder: Path, step: int, size: int, listeners: Sequence[Listener] = ()) -> None:
        self.listeners = listeners
        self.path = folder / "log.jsonl"
        self.events = None
        if distributed.rank() == 0:
            from torch.utils.tensorboard import SummaryWriter  # slow to import

            with writing(self.path), self.path.open("ab") as file:
                file.truncate(min(size, file.tell()))
                self.events = SummaryWriter(folder / "tensorboard", purge_step=step + 1)

    @property
    def size(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0

    def write(self, kind: str, epoch: int, step: int, values: dict[str, float]) -> None:
        if self.events is None:
            return
        finite = {name: value if math.isfinite(value) else None for name, value in values.items()}
        with writing(self.path), self.path.open("a") as file:
            print(json.dumps({"kind": kind, "epoch": epoch, "step": step, **finite}), file=file, flush=True)
            for name, value in values.items():
                self.events.add_scalar(f"{kind}/{name}", value, step)
        for listener in self.listeners:
            listener(step, {f"{kind}/{name}": value for name, value in values.items()})

    def close(self) -> None:
        if self.events is not None:
            with writing(self.path.parent / "tensorboard"):
                self.events.close()
