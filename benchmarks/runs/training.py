"""Handing a job to the training loop. Of this folder, only this file is part of the shared code's fingerprint."""

from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks.runs.job import Job
from common.adaptation.diagnostics import Diagnostics
from common.data.scenes import Scene
from common.evaluation.metrics import score
from common.evaluation.predictions import Predictions
from common.inference.passes import Inference
from common.runtime.errors import UserError
from common.runtime.progress import log
from common.runtime.streams import Streams
from common.training.journal import Listener
from common.training.loop import Loop, Progress, Validation
from common.training.method import Method
from common.training.trainer import Trainer


def train(
    job: Job,
    trainer: Trainer,
    progress: Progress,
    folder: Path,
    save: Callable[[Progress], None],
    listeners: Sequence[Listener],
) -> None:
    """Train from `progress` to the job's end."""
    method = trainer.method
    if job.init and progress.step == 0:
        log.info("Starting from %s", job.init.path)
        state = job.init.detector_state(job.setup, job.seed)
        for detector in method.all_detectors():
            detector.load_state_dict(state)
    Loop(
        trainer=trainer,
        source=job.labelled,
        target=job.unlabelled,
        steps_per_epoch=job.steps_per_epoch,
        streams=Streams(job.seed),
        folder=folder,
        save=save,
        progress=progress,
        observer=Diagnostics(method, _true_scenes(job)),
        validation=_validation(job, method),
        listeners=listeners,
    ).run()


def predict(job: Job, method: Method) -> Predictions | None:
    """Run the finished detector over the test images, if there are any."""
    inference = Inference(method.detector, job.setup.runtime)
    return inference.predict(job.protocol, job.scoring.true_boxes) if job.protocol else None


def _validation(job: Job, method: Method) -> Validation | None:
    """Return what --eval-every measures: the scores that the model would get on the validation split."""
    protocol, every = job.validation, job.setup.execution.eval_every
    if protocol is None or every is None:
        return None

    def measure(finished: bool) -> dict[str, float]:
        detector = method.detector if finished else method.scored_detector
        predictions = Inference(detector, job.setup.runtime).predict(protocol, job.scoring.true_boxes)
        return score(predictions, protocol, job.scoring.cbgm).metrics

    return Validation(every, measure)


def _true_scenes(job: Job) -> list[Scene] | None:
    """Return the labels of the target's training images. Only the diagnostics get them, and training needs none."""
    if not job.unlabelled or not job.target.labelled:
        return None
    try:
        scenes = {scene.frame: scene for scene in job.target.train_scenes()}
    except UserError as error:
        log.info("Pseudo-labels will not be compared with true ones: %s", error)
        return None
    return [scenes[frame] for frame in job.unlabelled]
