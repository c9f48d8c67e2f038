"""Training, evaluating and loading records from Python, in a script or a notebook. See docs/python.md."""

import logging
import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from benchmarks.inspection.evaluation import evaluate
from benchmarks.reporting.frames import records_frame
from benchmarks.reporting.loading import load_records
from benchmarks.runs.loggers import Logger, RunInfo
from benchmarks.runs.records import Metrics, Record
from benchmarks.runs.request import Location, Request
from benchmarks.runs.scoring import Scoring
from common.runtime.errors import UserError
from common.runtime.progress import log
from common.training.recipes import Recipe

if TYPE_CHECKING:
    from common.training.method import Method

__all__ = ["Logger", "Run", "RunInfo", "UserError", "evaluate", "load_runs", "train"]


@dataclass(frozen=True)
class Run:
    """A finished run."""

    folder: Path
    record: Record = field(repr=False)  # the content of its `record.json`

    @property
    def metrics(self) -> dict[str, float] | None:
        """mAP, top1, top5, top10, AP and recall in percent, or None if the target has nothing to score on."""
        return self.record.metrics.model_dump() if self.record.metrics else None

    @property
    def checkpoint(self) -> Path | None:
        """The saved model, or None if the method trains nothing."""
        return self.folder / "checkpoint.pt" if self.record.steps else None

    @property
    def predictions(self) -> Path | None:
        """The predictions on the test split, or None if the target has none."""
        return self.folder / "predictions.npz" if self.record.metrics else None

    @property
    def curve(self) -> pd.DataFrame:
        """The validation scores that `eval_every` asked for, with one row for each epoch at which they were taken."""
        rows = [{"epoch": at.epoch, "step": at.step, **at.metrics.model_dump()} for at in self.record.validation]
        return pd.DataFrame(rows, columns=["epoch", "step", *Metrics.model_fields]).set_index("epoch")


def train(
    method: "str | type[Method]",
    source: Location | Sequence[Location] | None = None,
    target: Location | None = None,
    *,
    recipe: Recipe | None = None,
    seed: int = 0,
    out: str | Path = "runs",
    protocol: str | None = None,
    true_boxes: bool = False,
    cbgm: bool = False,
    logger: str | Logger | Sequence[str | Logger] = (),
    verbose: bool = True,
    **settings: Any,
) -> Run:
    """Train a method, score it on the target and record the run, as `python -m benchmarks.run` does.

    A finished run is only read, and a stopped one continues. A mistake raises `UserError` before any training.

    Args:
        method: A method's name, such as "daps", or a subclass of `Method`.
        source: The labelled dataset: a path, a built-in dataset's name or a `Dataset`. A list of them is pooled.
        target: The dataset to adapt to and to be scored on. Without both, the built-in pair is used.
        recipe: The settings to start from. The default is "small" for the built-in pair, and otherwise "paper".
        seed: The seed of all random numbers.
        out: The folder for all runs.
        protocol: Which images each query is searched in. The default is the target's first protocol.
        true_boxes: Whether to search among the annotated boxes, in place of the detections.
        cbgm: Whether to use SeqNet's context matching.
        logger: "mlflow", "wandb" or an instance of `Logger`, or a list of them.
        verbose: Whether to show progress on stderr. Warnings are shown either way.
        settings: Any setting under its flag's name, such as `epochs=10` or `hard_negatives=False`.
    """
    loggers = _as_list(logger)
    if wrong := [entry for entry in loggers if not isinstance(entry, str | Logger)]:
        raise UserError(f"{wrong[0]!r} is neither a logger's name nor an instance of benchmarks.api.Logger")
    if names := [name for name in loggers if isinstance(name, str)]:
        settings["logger"] = names
    scoring = Scoring(protocol, true_boxes, cbgm)
    seed = operator.index(seed)  # A NumPy integer must give the same streams as the plain one.
    request = Request(method, _as_list(source), target, recipe, seed=seed, settings=settings, scoring=scoring)
    instances = [instance for instance in loggers if isinstance(instance, Logger)]
    with _progress_shown(verbose):
        ((folder, record),) = request.run(Path(out).expanduser(), loggers=instances).items()
    return Run(folder, record)


def load_runs(folder: str | Path = "runs") -> pd.DataFrame:
    """Return one row for each finished run below `folder`, with its scores, its cost and every setting.

    A damaged record is left out, and named in a warning.
    """
    return records_frame(load_records(Path(folder).expanduser()).records)


def _as_list(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return list(value)
    return [] if value is None else [value]


@contextmanager
def _progress_shown(verbose: bool) -> Iterator[None]:
    """Show the log for the length of a call, through the program's own handlers if it has set up any."""
    handler, level = logging.NullHandler() if log.hasHandlers() else logging.StreamHandler(), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO if verbose else logging.WARNING)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
