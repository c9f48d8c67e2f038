"""A rough estimate of a sweep's time, from a few steps on this machine."""

from dataclasses import dataclass

from benchmarks.profiling.measurement import timings
from benchmarks.profiling.workload import Workload, sizes_for
from benchmarks.runs.job import Job
from benchmarks.runs.setup import resolve
from benchmarks.sweeps.planning import PlannedRun
from common.inference.predictor import Predictor
from common.runtime.progress import log
from common.runtime.streams import Streams
from common.settings import field_names
from common.training.config import ExecutionConfig, TrainingConfig


@dataclass(frozen=True)
class Pace:
    """Seconds for one image, or in training for one of each domain. DAPS stands for every adaptive method."""

    baseline: float
    early: float
    late: float
    inference: float
    hardware: str

    def seconds(self, job: Job, steps_done: int = 0) -> float:
        setup, steps = job.setup, job.steps_per_epoch
        epochs, done = setup.training.epochs, steps_done / steps
        images = len(job.labelled) * (done == 0) + (len(job.protocol.frames) if job.protocol else 0)
        training = (epochs - done) * self.baseline
        if hasattr(setup.config, "start_epoch"):
            early = min(setup.config.start_epoch, epochs)
            training = (early - done) * self.early + (epochs - early) * self.late
            images += (epochs - early) * len(job.unlabelled)
        return training * steps * setup.training.batch_size + images * self.inference


def measure_pace(job: Job) -> Pace:
    """With `job`'s network at its mean zoom. On a CPU one large image fills the cores, and saves minutes."""
    own = job.setup
    names = field_names(own.network) | field_names(TrainingConfig) - {"zooms"}
    settings = {name: job.settings[name] for name in names} | {"weights": "none", "start_epoch": 1}
    settings |= {name: getattr(own.execution, name) for name in field_names(ExecutionConfig)}
    if own.runtime.device.type == "cpu" and own.recipe != "small":
        settings["batch_size"] = 1
    zoom = sum(own.training.zooms) / len(own.training.zooms)
    settings["short_side"], settings["long_side"] = (max(round(zoom * side), 32) for side in job.usual_size)
    setup = resolve("daps", own.recipe, sizes_for(own.recipe).transfer, settings)
    trainer = setup.trainer(seed=0)
    work, predictor = Workload(setup, trainer.method.detector), Predictor(trainer.method.detector, setup.runtime.dtype)

    def step(labelled: bool) -> float:
        batches = work.batch(labelled=True), work.batch(labelled)
        return timings(lambda: trainer.step(*batches, Streams(0), 0.0), 1, setup.runtime)[0] / len(batches[0].images)

    trainer.method.prepare_epoch(work.epoch(0))
    early = step(labelled=False)
    trainer.method.prepare_epoch(work.epoch(1))
    late = step(labelled=True)
    image = work.batch(labelled=False, count=1)
    (inference,) = timings(lambda: predictor.candidates(image, predictor.features(image), limit=10), 1, setup.runtime)
    return Pace(0.42 * late, early, late, inference, setup.runtime.hardware)  # a baseline's share of the FLOPs


@dataclass(frozen=True)
class Estimate:
    seconds: float
    disk_bytes: float | None = None


def estimate_sweep(runs: list[PlannedRun]) -> Estimate:
    """Estimate the time of the unfinished runs, and log it."""
    if not (jobs := [run.job for run in runs if not run.finished and run.job.setup.trains]):
        return Estimate(0)
    pace = measure_pace(jobs[0])
    seconds = sum(map(pace.seconds, jobs))
    log.info("%d runs are unfinished: they take roughly %.0f minutes on %s", len(jobs), seconds / 60, pace.hardware)
    return Estimate(round(seconds))
