"""A rough estimate of a sweep's time and disk space, from a few steps on this machine."""

import statistics
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import torch

from benchmarks.profiling.meters import seconds_of, timings
from benchmarks.profiling.rehearsal import Rehearsal
from benchmarks.profiling.workload import PEOPLE_PER_IMAGE
from benchmarks.runs.job import Job
from common.runtime.progress import log
from common.runtime.streams import Streams
from common.training.hardware import GPU_RECIPES

if TYPE_CHECKING:
    from benchmarks.sweeps.planning import PlannedRun

FLOAT_BYTES = 4
OPTIMISER_VALUES = {"sgd": 1, "adamw": 2}  # for each trained parameter
LONG_STEP_SECONDS = 2.0  # beyond this, a first step's extra work is too little to be worth a second one


@dataclass(frozen=True)
class Estimate:
    seconds: int  # of the runs one after another
    disk_bytes: int  # at the most, which is just before the sweep deletes its shared warm-ups


@dataclass(frozen=True)
class Pace:
    """Seconds for one image: of each domain in a step before and after pseudo-labels start, and in inference."""

    early_step: float
    late_step: float
    inference: float

    def seconds(self, job: Job, steps_done: int = 0) -> float:
        setup, steps = job.setup, job.steps_per_epoch
        epochs = setup.training.epochs
        first_labelled = setup.method.first_labelled_epoch(setup.config)
        early_epochs = epochs if first_labelled is None else min(first_labelled, epochs)
        late_epochs = epochs - early_epochs
        training = (early_epochs * steps - steps_done) * self.early_step + late_epochs * steps * self.late_step
        images = late_epochs * len(job.unlabelled) + (len(job.protocol.frames) if job.protocol else 0)
        if not steps_done:
            images += len(job.labelled)  # the source is embedded once, before the first step
        return training * setup.training.batch_size + images * self.inference


@dataclass(frozen=True)
class ModelSize:
    state_bytes: int
    trained_parameters: int
    embedding_size: int

    def finished_run(self, job: Job) -> int:
        """The checkpoint, with a row of memory for each identity and pseudo-box, and the predictions."""
        rows = max((int(scene.identities.max(initial=0)) for scene in job.labelled), default=0)
        rows += PEOPLE_PER_IMAGE * len(job.unlabelled)
        if job.protocol:
            rows += PEOPLE_PER_IMAGE * (len(job.protocol.frames) + len(job.protocol.queries))
        return self.state_bytes + FLOAT_BYTES * self.embedding_size * rows

    def unfinished_checkpoint(self, job: Job) -> int:
        optimiser_values = OPTIMISER_VALUES[job.setup.training.optimizer] * self.trained_parameters
        return self.state_bytes + FLOAT_BYTES * optimiser_values


def estimate_sweep(runs: Sequence["PlannedRun"]) -> Estimate:
    """Estimate what the unfinished runs will take, each from its start, and log it."""
    if not (unfinished := [run for run in runs if not run.finished]):
        return Estimate(0, 0)
    log.info("Timing a few steps, to estimate the time of %d runs", len(unfinished))
    paces: dict[Hashable, Pace] = {}
    sizes: dict[Hashable, ModelSize] = {}
    seconds, disk_bytes, largest_checkpoint, shared_so_far = 0.0, 0, 0, set()
    for run in unfinished:
        job = run.job
        if (kind := _kind_of_work(job)) not in paces:
            paces[kind] = measure_pace(job)
        if (model := (job.setup.name, job.setup.network.backbone)) not in sizes:
            sizes[model] = measure_size(job)
        shared = job.pretraining if run.pretraining in shared_so_far else None
        seconds += paces[kind].seconds(job, steps_done=shared[0] if shared else 0)
        disk_bytes += sizes[model].finished_run(job)
        largest_checkpoint = max(largest_checkpoint, sizes[model].unfinished_checkpoint(job))
        if run.pretraining and not shared:
            disk_bytes += sizes[model].unfinished_checkpoint(job)
            shared_so_far.add(run.pretraining)
    disk_bytes += largest_checkpoint  # a checkpoint stays until its successor is whole

    duration = f"{seconds / 3600:,.1f} hours" if seconds > 7200 else f"{seconds / 60:.0f} minutes"
    log.info(
        "%d of %d runs are unfinished. One at a time they take roughly %s on %s, and need about %.1f GB of disk.",
        *(len(unfinished), len(runs), duration, unfinished[0].job.setup.runtime.hardware, disk_bytes / 1e9),
    )
    return Estimate(round(seconds), disk_bytes)


def _kind_of_work(job: Job) -> Hashable:
    """Jobs of one kind are timed once. A CPU is too slow to time every method, so one stands for its like."""
    setup = job.setup
    method = (bool(job.unlabelled), setup.method.first_labelled_epoch(setup.config) is None)
    return setup.network, setup.training.crop_size, method if setup.runtime.device.type == "cpu" else setup.name


def measure_pace(job: Job) -> Pace:
    """Time `job`'s method on images of its data's usual size, at its mean zoom."""
    setup, runtime = job.setup, job.setup.runtime
    if runtime.device.type == "cpu" and setup.recipe in GPU_RECIPES:  # one large image fills the cores
        setup = replace(setup, training=replace(setup.training, batch_size=1))
    zoom = statistics.fmean(setup.training.zooms)
    height, width = (max(round(zoom * side), 32) for side in job.usual_size)
    rehearsal = Rehearsal(setup, (height, width), pretrained=False)

    def step_seconds() -> float:
        seconds = seconds_of(rehearsal.step, runtime)
        if runtime.device.type == "cuda" or seconds < LONG_STEP_SECONDS:
            seconds = seconds_of(rehearsal.step, runtime)
        return seconds / setup.training.batch_size

    early_step = late_step = step_seconds()
    if rehearsal.awaits_pseudo_labels:
        rehearsal.skip_to_pseudo_labels()
        late_step = step_seconds()
    predictor = rehearsal.predictor()
    (inference,) = timings(lambda: rehearsal.detect(predictor), 1, runtime)
    return Pace(early_step, late_step, inference)


def measure_size(job: Job) -> ModelSize:
    setup = job.setup
    method = setup.method(setup.config, replace(setup.network, weights="none"), Streams(0))
    state_bytes = sum(value.nbytes for value in method.state_dict().values() if torch.is_tensor(value))
    trained = sum(parameter.numel() for parameter in method.parameters() if parameter.requires_grad)
    return ModelSize(state_bytes, trained, method.detector.embedding_size)
