"""Carrying out a job: train or resume, evaluate, and record."""

import json
import statistics
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import torch
from filelock import FileLock

from benchmarks.runs import provenance
from benchmarks.runs.job import Job
from benchmarks.runs.locking import sole_writer
from benchmarks.runs.records import Cost, Evaluation, Metrics, Record
from benchmarks.runs.scoring import by_identity, write_query_table
from common.adaptation.diagnostics import Diagnostics
from common.data.scenes import Scene
from common.evaluation.metrics import score
from common.evaluation.predictions import Predictions
from common.inference.complexity import DETECTIONS, inference_gmacs, inference_parameters, parameters
from common.inference.passes import Inference
from common.network.weights import load_state
from common.runtime import distributed
from common.runtime.errors import UserError, reading, writing
from common.runtime.files import write_text
from common.runtime.progress import log
from common.runtime.streams import Streams
from common.training.checkpoint import Checkpoint
from common.training.loop import Loop, Progress
from common.training.method import Method


def run_job(job: Job, out: Path, warm_ups: Path | None = None) -> Record:
    """The job's record. A finished job is only read, and a stopped one continues.

    In the folder `warm_ups` it finds the warm-up that it shares with another job, or leaves it there.
    """
    folder = job.folder(out)
    path = folder / "record.json"
    if distributed.on_first_rank(path.exists):
        log.info("Already finished: %s", folder)
        return Record.load(path)
    with sole_writer(folder), _memory_advice():
        method, progress = _train(job, folder, warm_ups)
        inference = Inference(method.detector, job.setup.runtime)
        predictions = inference.predict(job.protocol, job.scoring.true_boxes) if job.protocol else None
        return distributed.on_first_rank(lambda: _record(job, folder, method, progress, predictions))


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


def _train(job: Job, folder: Path, warm_ups: Path | None) -> tuple[Method, Progress]:
    setup, path = job.setup, folder / "checkpoint.pt"
    steps = setup.training.epochs * job.steps_per_epoch
    log.info(
        "%s, %s to %s: recipe %s (values for %s), %d steps in %s on %s",
        *(setup.title, job.source.name, job.target.name, setup.recipe, setup.transfer.column),
        *(steps, setup.runtime.precision, setup.runtime.hardware),
    )
    if job.protocol is None:
        log.info(
            "%s has no labelled test split: the model will be saved, and there is nothing to score", job.target.name
        )
    shared_steps, shared_identity = job.pretraining or (0, "")
    shared = warm_ups / f"{shared_identity}.pt" if warm_ups and shared_steps else None
    start, identity = path, job.identity
    if shared and distributed.on_first_rank(lambda: shared.exists() and not path.exists()):
        start, identity = shared, shared_identity
    saved = Checkpoint.load(start) if start.exists() else None
    trainer = setup.trainer(job.seed, pretrained=saved is None)
    progress = Progress()
    if saved is not None:
        if saved.identity != identity:
            raise UserError(f"{start}: this checkpoint belongs to another run. Move it away to start afresh.")
        load_state(trainer.method, saved.state, start)
        with reading(start, "checkpoint"):
            progress = Progress(**(saved.progress or {}))
            if progress.step < steps:
                trainer.load_state_dict(saved.trainer or {})
        if start != path:
            progress.log_size = 0
        log.info("Resuming at step %d%s", progress.step, "" if start == path else ", from a shared warm-up")
        del saved

    def save(progress: Progress) -> None:
        state, rest = trainer.method.state_dict(), trainer.state_dict() if progress.step < steps else None
        checkpoint = Checkpoint(setup.name, job.settings, state, job.identity, vars(progress), rest)
        distributed.on_first_rank(lambda: checkpoint.save(path))
        if shared and progress.step == shared_steps and not progress.finished:
            distributed.on_first_rank(lambda: _offer(replace(checkpoint, identity=shared_identity), shared))

    with closing(Diagnostics(trainer.method, _true_scenes(job))) as observer:
        streams = Streams(job.seed)
        Loop(
            trainer, job.labelled, job.unlabelled, job.steps_per_epoch, streams, folder, save, progress, observer
        ).run()
    return trainer.method, progress


def _offer(pretraining: Checkpoint, path: Path) -> None:
    """Runs that started together may reach the end of their warm-up together."""
    with writing(path), FileLock(path.with_suffix(".lock")):
        if not path.exists():
            pretraining.save(path)


def _true_scenes(job: Job) -> list[Scene] | None:
    """The labels of the target's training images, for the diagnostics alone. Training does not need them."""
    if not job.unlabelled or not job.target.labelled:
        return None
    try:
        scenes = {scene.frame: scene for scene in job.target.train_scenes()}
    except UserError as error:
        log.info("Pseudo-labels will not be compared with true ones: %s", error)
        return None
    return [scenes[frame] for frame in job.unlabelled]


def _score(
    job: Job, folder: Path, method: Method, predictions: Predictions | None
) -> tuple[Metrics | None, Evaluation | None]:
    if job.protocol is None or predictions is None:
        return None, None
    predictions.save(folder / "predictions.npz")
    scores = score(predictions, job.protocol, job.scoring.cbgm, gallery_sizes=True)
    write_query_table(folder / "queries.csv", job.protocol, scores)
    identity_queries, identity_ap = by_identity(job.protocol, scores)
    return Metrics(**scores.metrics), Evaluation(
        protocol=job.protocol.name,
        queries=len(job.protocol.queries) - scores.queries_left_out,
        queries_left_out=scores.queries_left_out,
        true_boxes=job.scoring.true_boxes,
        cbgm=job.scoring.cbgm,
        precision=job.setup.runtime.precision,
        bn_branch=method.detector.tested_with,
        identity_queries=identity_queries,
        identity_ap=identity_ap,
        gallery_map=scores.gallery_map,
    )


def _record(job: Job, folder: Path, method: Method, progress: Progress, predictions: Predictions | None) -> Record:
    setup = job.setup
    metrics, evaluation = _score(job, folder, method, predictions)
    for role, dataset in (("source", job.source), ("target", job.target)):
        if drawn := dataset.drawn():
            write_text(folder / f"{role}-split.json", json.dumps(drawn))
    record = Record(
        identity=job.identity,
        method=setup.name,
        title=setup.title,
        source=job.source.name,
        target=job.target.name,
        seed=job.seed,
        recipe=setup.recipe,
        recipe_column=setup.transfer.column,
        changes=setup.changes(job.settings),
        config=job.settings,
        steps=progress.step,
        steps_skipped=progress.skipped,
        world_size=distributed.world_size(),
        batch_per_device=setup.training.batch_size // distributed.world_size(),
        metrics=metrics,
        evaluation=evaluation,
        diagnostics=progress.diagnostics,
        cost=Cost(
            parameters=parameters(method),
            inference_parameters=inference_parameters(method.detector),
            gmacs=inference_gmacs(method.detector, job.usual_size),
            gmacs_image=job.usual_size,
            gmacs_proposals=setup.network.test_proposals,
            gmacs_detections=DETECTIONS,
            step_seconds=statistics.median(progress.step_seconds),
            labelling_seconds=None if progress.annotations is None else progress.prepare_seconds,
        ),
        data=job.data,
        versions=provenance.versions(),
        hardware=setup.runtime.hardware,
        commit=provenance.commit(),
        finished_at=datetime.now(UTC),
    )
    record.save(folder / "record.json")
    return record
