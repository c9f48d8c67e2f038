"""Sending a run's figures to an experiment tracker, such as MLflow or Weights & Biases."""

import importlib
import importlib.util
import math
import os
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from benchmarks.runs.fingerprints import fingerprint
from benchmarks.runs.records import Record
from common.data.validation import VALIDATION
from common.runtime.errors import UserError
from common.runtime.progress import log

PROJECT = "person-search"


@dataclass(frozen=True)
class RunInfo:
    folder: Path
    settings: dict[str, Any]  # the method, the datasets, the recipe, the seed and every setting

    @property
    def name(self) -> str:
        return f"{self.folder.parent.name}/{self.folder.name}"

    @property
    def key(self) -> str:
        """A text that is the same whenever this run is resumed, and differs for every other run."""
        return fingerprint([os.fsencode(self.folder.resolve())])


class Logger:
    """Receives a run's figures as it trains. Override any of the three methods. Only the first process calls them."""

    def start(self, run: RunInfo) -> None:
        """Called before the first step, and again when a stopped run is resumed."""

    def log(self, step: int, values: dict[str, float]) -> None:
        """Called with all that goes into `log.jsonl`, under names such as "step/source/reid" and "validation/mAP".

        After a kill, the steps since the last checkpoint come again. The final scores arrive as "test/mAP" and so on.
        """

    def finish(self, record: Record | None) -> None:
        """Called last, with the run's record, or with None if the run was stopped or has failed."""


class MLflowLogger(Logger):
    """MLflow's own variables, MLFLOW_TRACKING_URI and MLFLOW_EXPERIMENT_NAME, say where the run goes."""

    def start(self, run: RunInfo) -> None:
        import mlflow

        self.client = mlflow.MlflowClient()
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME", PROJECT)
        experiment = self.client.get_experiment_by_name(name)
        experiment_id = experiment.experiment_id if experiment else self.client.create_experiment(name)
        earlier = self.client.search_runs([experiment_id], f"tags.run_key = '{run.key}'")
        if earlier:
            self.run_id = earlier[0].info.run_id
            self.client.update_run(self.run_id, "RUNNING")
        else:
            self.run_id = self.client.create_run(experiment_id, None, {"run_key": run.key}, run.name).info.run_id
            parameters = [mlflow.entities.Param(name, str(value)) for name, value in run.settings.items()]
            self.client.log_batch(self.run_id, params=parameters)

    def log(self, step: int, values: dict[str, float]) -> None:
        from mlflow.entities import Metric

        now = int(1000 * time.time())
        metrics = [Metric(re.sub(r"[^\w./ -]", "_", name), value, now, step) for name, value in values.items()]
        self.client.log_batch(self.run_id, metrics)

    def finish(self, record: Record | None) -> None:
        self.client.set_terminated(self.run_id, "FINISHED" if record else "KILLED")


class WandbLogger(Logger):
    """The variables of Weights & Biases, such as WANDB_PROJECT and WANDB_MODE, say where the run goes."""

    def start(self, run: RunInfo) -> None:
        import wandb

        self.run = wandb.init(
            project=os.environ.get("WANDB_PROJECT", PROJECT),
            id=run.key,
            name=run.name,
            config=run.settings,
            dir=os.environ.get("WANDB_DIR", run.folder),
            resume="allow",
            reinit="create_new",
            settings=wandb.Settings(console="off"),
        )
        self.run.define_metric("*", step_metric="training step")  # its own counter cannot go back after a kill

    def log(self, step: int, values: dict[str, float]) -> None:
        self.run.log(values | {"training step": step})

    def finish(self, record: Record | None) -> None:
        self.run.finish(0 if record else 1)


# Each name is also that of the package that it needs, and of the extra that installs it.
LOGGERS = {"mlflow": MLflowLogger, "wandb": WandbLogger}


def find_logger(name: str) -> type[Logger]:
    """Return a logger's class by its name, or any importable one as `package.module:Class`."""
    if name in LOGGERS:
        if importlib.util.find_spec(name) is None:
            raise UserError(f"--logger {name} needs the extra '{name}': pip install '.[{name}]'")
        return LOGGERS[name]
    module, _, attribute = name.partition(":")
    if not module or not attribute:
        raise UserError(f"unknown logger '{name}'. Choose from {', '.join(LOGGERS)}, or give package.module:Class.")
    try:
        logger = getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError) as error:
        raise UserError(f"cannot import the logger '{name}': {error}") from error
    if not (isinstance(logger, type) and issubclass(logger, Logger)):
        raise UserError(f"'{name}' is not a subclass of benchmarks.api.Logger")
    return logger


class Loggers:
    """All of a run's loggers. One that cannot start refuses the run, but one that fails later costs no training."""

    def __init__(self, loggers: Sequence[str | Logger], run: RunInfo) -> None:
        self.wanted, self.run = loggers, run
        self.started: list[Logger] = []
        self.record: Record | None = None  # set it once the run is finished

    def __enter__(self) -> Self:
        from common.runtime import distributed

        try:
            distributed.on_first_rank(self._start)
        except UserError:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        record = self.record
        if record and record.metrics and record.evaluation:
            split = "validation" if record.evaluation.protocol == VALIDATION else "test"
            self.log(record.steps, {f"{split}/{name}": value for name, value in record.metrics.model_dump().items()})
        self._tell(lambda logger: logger.finish(record))

    def log(self, step: int, values: dict[str, float]) -> None:
        if finite := {name: value for name, value in values.items() if math.isfinite(value)}:
            self._tell(lambda logger: logger.log(step, dict(finite)))

    def _start(self) -> None:
        for logger in self.wanted:
            logger = find_logger(logger)() if isinstance(logger, str) else logger
            try:
                logger.start(self.run)
            except Exception as error:  # each tracker has errors of its own
                raise UserError(f"{type(logger).__name__} cannot start: {error}") from error
            self.started.append(logger)

    def _tell(self, call: Callable[[Logger], None]) -> None:
        for logger in list(self.started):
            try:
                call(logger)
            except Exception as error:
                log.warning("%s failed, and the run goes on without it: %r", type(logger).__name__, error)
                self.started.remove(logger)
