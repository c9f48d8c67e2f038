"""Carrying out a job from start to end: finding earlier work, training, scoring, and saving the record."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import torch

from benchmarks.runs import training
from benchmarks.runs.finishing import record_trained, record_untrained
from benchmarks.runs.folders import RunFolder, finished_with_other_code, locate, sole_writer
from benchmarks.runs.job import Job
from benchmarks.runs.loggers import Logger, Loggers, RunInfo
from benchmarks.runs.manifest import Inputs, Manifest
from benchmarks.runs.records import Record
from benchmarks.runs.recovery.checkpoints import Checkpoints
from benchmarks.runs.recovery.damage import find_damage, has_final_weights
from common.runtime import distributed
from common.runtime.errors import UserError, writing
from common.runtime.progress import log


def run_job(job: Job, out: Path, warm_ups: Path | None = None, loggers: Sequence[Logger] = ()) -> Record:
    """Return the job's record. A finished run is only read, a stopped one continues, and a damaged one is rebuilt.

    In the folder `warm_ups` it finds the first epochs that it shares with another job, or leaves them there.
    """
    run = distributed.on_first_rank(lambda: locate(job, out))
    damage = distributed.on_first_rank(lambda: find_damage(job, run))
    # A record does not show that the weights are there: they may have been lost, and be in training again.
    trained = distributed.on_first_rank(lambda: not job.setup.trains or has_final_weights(run.path))
    trained = trained and "checkpoint.pt" not in damage
    if run.record and trained and not damage:
        age = "" if run.record.code else ", by a release that did not record its code"
        log.info("Already finished%s: %s", age, run.path)
        return run.record

    folder = run.path
    with sole_writer(folder), _memory_advice():
        distributed.on_first_rank(lambda: _prepare_folder(job, out, run, damage))
        with Loggers([*job.setup.execution.logger, *loggers], _run_info(job, folder)) as listener:
            if job.setup.trains:
                record = _train_and_score(job, folder, warm_ups, listener)
            else:
                log.info("%s on %s: nothing is trained", job.setup.title, job.target.name)
                record = distributed.on_first_rank(lambda: record_untrained(job, folder, job.setup.pipeline()))
            if run.record and trained:  # only its predictions were made again
                record = run.record
            else:
                distributed.on_first_rank(lambda: record.save(folder / "record.json"))
            listener.record = record
    for flaw in record.flaws:
        log.warning("This run's scores do not stand for the method: %s.", flaw)
    return record


def _prepare_folder(job: Job, out: Path, run: RunFolder, damage: dict[str, str]) -> None:
    """Say why there is work to do, if the user may not expect any, and describe the job in its folder."""
    if not damage and (earlier := finished_with_other_code(job, out)):
        log.info("The code has changed since %s finished, so this is another run.", earlier[0])
    for name, message in damage.items():
        remedy = "The run is trained again, and its record stays until then"
        log.warning("%s. %s.", message, remedy if name == "checkpoint.pt" else "It is made again")
    if "checkpoint.pt" in damage:
        with writing(run.path):
            (run.path / "checkpoint.pt").unlink(missing_ok=True)
    Manifest.of(job).write(run.path)
    Inputs.of(job).write(run.path)


def _train_and_score(job: Job, folder: Path, warm_ups: Path | None, listener: Loggers) -> Record:
    setup = job.setup
    log.info(
        "%s, %s: recipe %s (values for %s), %d steps in %s on %s",
        *(setup.title, " to ".join(job.dataset_names), setup.recipe, setup.transfer.column),
        *(job.steps, setup.runtime.precision, setup.runtime.hardware),
    )
    if job.protocol is None:
        log.info(
            "%s has no labelled test split: the model will be saved, and there is nothing to score", job.target.name
        )
    checkpoints = Checkpoints(job, folder, warm_ups)
    trainer, progress = checkpoints.restore()
    training.train(job, trainer, progress, folder, partial(checkpoints.save, trainer), [listener.log])
    predictions = training.predict(job, trainer.method)
    return distributed.on_first_rank(lambda: record_trained(job, folder, trainer.method, progress, predictions))


def _run_info(job: Job, folder: Path) -> RunInfo:
    basics = {"method": job.setup.name, "source": job.source and job.source.name, "target": job.target.name}
    return RunInfo(folder, basics | {"recipe": job.setup.recipe, "seed": job.seed} | job.settings)


@contextmanager
def _memory_advice() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in str(error):
            raise UserError(
                "out of memory. --activation-checkpointing saves the most, leaves the result as it is and resumes "
                "this run. More GPUs under torchrun, or a smaller --batch-size, --short-side or --rois, "
                "help too, but make it another run."
            ) from error
        raise
