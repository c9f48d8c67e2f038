"""A rough estimate of the time and the disk space that a sweep's unfinished runs need."""

import statistics
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from benchmarks.profiling.meters import seconds_of, timings
from benchmarks.profiling.rehearsal import Rehearsal
from benchmarks.profiling.workload import PEOPLE_PER_IMAGE
from benchmarks.runs.job import Job
from benchmarks.sweeps.planning import PlannedRun
from benchmarks.sweeps.slurm_options import asks_for_gpu
from common.runtime import cuda
from common.runtime.progress import log
from common.runtime.streams import Streams
from common.training.hardware import GPU_RECIPES

FLOAT_BYTES = 4
OPTIMISER_VALUES = {"sgd": 1, "adamw": 2}  # how many numbers the optimiser keeps for each trained parameter
LONG_STEP_SECONDS = 2.0  # A first step does some extra work, which hardly shows in a step as long as this.


@dataclass(frozen=True)
class Estimate:
    seconds: int | None  # of the runs one after another, or None if they run on other hardware than this
    disk_bytes: int  # at its peak, which is just before the sweep deletes the pre-trainings that runs share


def estimate_sweep(runs: Sequence[PlannedRun], slurm: dict[str, Any] | None = None) -> Estimate:
    """Estimate what the unfinished runs will take, each from its start, and log it.

    `slurm` holds submitit's parameters, or is None for runs on this machine. Runs that train nothing are left out.
    """
    unfinished = [run for run in runs if not run.finished]
    log.info("%d of %d runs are unfinished.", len(unfinished), len(runs))
    trainings = [run for run in unfinished if run.job.setup.trains]
    if not trainings:
        return Estimate(0, 0)
    disk_bytes = estimate_disk_bytes(trainings)
    log.info("They need about %.1f GB of disk space.", disk_bytes / 1e9)
    if asks_for_gpu(slurm) and not cuda.is_usable():
        log.info("For their time, run this command on a node with a GPU.")
        return Estimate(None, disk_bytes)
    log.info("Timing a few steps")
    seconds = estimate_seconds(trainings)
    duration = f"{seconds / 3600:,.1f} hours" if seconds > 7200 else f"{seconds / 60:.0f} minutes"
    log.info("Trained one at a time, they take roughly %s on %s.", duration, trainings[0].job.setup.runtime.hardware)
    return Estimate(round(seconds), disk_bytes)


@dataclass(frozen=True)
class ModelSize:
    """What decides the size of a method's files, apart from the data."""

    state_bytes: int
    trained_parameters: int
    embedding_size: int

    @classmethod
    def measure(cls, job: Job) -> "ModelSize":
        setup = job.setup
        method = setup.method(setup.config, replace(setup.network, weights="none"), Streams(0))
        state_bytes = sum(value.nbytes for value in method.state_dict().values() if torch.is_tensor(value))
        trained = sum(parameter.numel() for parameter in method.parameters() if parameter.requires_grad)
        return cls(state_bytes, trained, method.detector.embedding_size)

    def finished_run_bytes(self, job: Job) -> int:
        """Count the weights, and an embedding for each source identity, pseudo-box and test detection."""
        identities = max((int(scene.identities.max(initial=0)) for scene in job.labelled), default=0)
        embeddings = identities + PEOPLE_PER_IMAGE * len(job.unlabelled)
        if job.protocol:
            embeddings += PEOPLE_PER_IMAGE * (len(job.protocol.frames) + len(job.protocol.queries))
        return self.state_bytes + FLOAT_BYTES * self.embedding_size * embeddings

    def unfinished_checkpoint_bytes(self, job: Job) -> int:
        """Count the weights and the optimiser's state."""
        optimiser_values = OPTIMISER_VALUES[job.setup.training.optimizer] * self.trained_parameters
        return self.state_bytes + FLOAT_BYTES * optimiser_values


def estimate_disk_bytes(runs: Sequence[PlannedRun]) -> int:
    sizes: dict[Hashable, ModelSize] = {}
    finished_runs, checkpoints, shared_pretrainings = [], [], {}
    for run in runs:
        model = (run.job.setup.name, run.job.setup.network)
        if model not in sizes:
            sizes[model] = ModelSize.measure(run.job)
        finished_runs.append(sizes[model].finished_run_bytes(run.job))
        checkpoints.append(sizes[model].unfinished_checkpoint_bytes(run.job))
        if run.pretraining:
            shared_pretrainings[run.pretraining] = checkpoints[-1]
    # The run in progress keeps its last checkpoint until the next one is whole.
    return sum(finished_runs) + sum(shared_pretrainings.values()) + max(checkpoints)


@dataclass(frozen=True)
class Pace:
    """The seconds that one image takes. In a step, that means one image of each domain."""

    early_step: float  # before pseudo-labels start
    late_step: float
    inference: float

    @classmethod
    def measure(cls, job: Job) -> "Pace":
        """Time `job`'s method on images of its data's usual size, at its mean zoom."""
        setup, runtime = job.setup, job.setup.runtime
        if runtime.device.type == "cpu" and setup.recipe in GPU_RECIPES:  # One large image keeps all cores busy.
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
        return cls(early_step, late_step, inference)

    def seconds(self, job: Job, steps_done: int = 0) -> float:
        """Return the time of `job` at this pace, if it starts after the first `steps_done` steps."""
        setup, steps = job.setup, job.steps_per_epoch
        epochs = setup.training.epochs
        first_labelled = setup.method.first_labelled_epoch(setup.config)
        early_epochs = epochs if first_labelled is None else min(first_labelled, epochs)
        late_epochs = epochs - early_epochs
        training = (early_epochs * steps - steps_done) * self.early_step + late_epochs * steps * self.late_step
        images = late_epochs * len(job.unlabelled) + (len(job.protocol.frames) if job.protocol else 0)
        if not steps_done:
            images += len(job.labelled)  # The source is embedded once, before the first step.
        return training * setup.training.batch_size + images * self.inference


def estimate_seconds(runs: Sequence[PlannedRun]) -> float:
    paces: dict[Hashable, Pace] = {}
    seconds, pretrainings_done = 0.0, set()
    for run in runs:
        job, kind = run.job, _kind_of_work(run.job)
        if kind not in paces:
            paces[kind] = Pace.measure(job)
        shared = job.pretraining if run.pretraining in pretrainings_done else None
        seconds += paces[kind].seconds(job, steps_done=shared[0] if shared else 0)
        if run.pretraining:
            pretrainings_done.add(run.pretraining)
    return seconds


def _kind_of_work(job: Job) -> Hashable:
    """Return a key that is equal for jobs of about the same pace, so that only one of them is timed."""
    setup = job.setup
    network = (setup.network, setup.training.crop_size)
    if setup.runtime.device.type == "cuda":
        return network, setup.name
    # A CPU is too slow to time every method, so one stands for all that have the same phases.
    has_pseudo_labels = setup.method.first_labelled_epoch(setup.config) is not None
    return network, bool(job.unlabelled), has_pseudo_labels
