"""The end of a run: scoring its predictions, and filling in its record."""

import json
import math
import statistics
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from benchmarks.runs import provenance
from benchmarks.runs.flaws import labelling_flaws, schedule_flaws
from benchmarks.runs.job import Job
from benchmarks.runs.protocol_scores import score_other_protocols, summarise
from benchmarks.runs.records import Cost, Record
from benchmarks.runs.scoring import write_query_table
from common.data.images import image_info
from common.data.order import sequences
from common.evaluation.metrics import score
from common.evaluation.predictions import Predictions
from common.inference.complexity import DETECTIONS, inference_gmacs, inference_parameters, parameters
from common.runtime import distributed
from common.runtime.files import write_text
from common.training.loop import Progress
from common.training.method import Method
from common.training.untrained import Pipeline


def record_trained(
    job: Job, folder: Path, method: Method, progress: Progress, predictions: Predictions | None
) -> Record:
    """Write the predictions and each query's result into `folder`, and return the record without saving it."""
    setup = job.setup
    first_labelled_epoch = method.first_labelled_epoch(setup.config)
    return _record(
        job,
        folder,
        predictions,
        bn_branch=method.detector.tested_with,
        recipe=setup.recipe,
        recipe_column=setup.transfer.column,
        steps=progress.step,
        steps_skipped=progress.skipped,
        batch_per_device=setup.training.batch_size // distributed.world_size(),
        diagnostics=[_finite(figures) for figures in progress.diagnostics],
        validation=progress.validation,
        flaws=[
            *schedule_flaws(progress.step, progress.skipped, setup.training.epochs, first_labelled_epoch),
            *labelling_flaws(progress.pseudo_boxes, progress.forced_boxes),
            *progress.flaws,
        ],
        extra_input=_extra_input(job, method),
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
    )


def _extra_input(job: Job, method: Method) -> str | None:
    """Return what the method used of the target besides its images, as a clause for a table's note."""
    used_order = method.uses_frame_order and sequences(job.unlabelled)
    clauses = [method.extra_input, "uses the frames' cameras and order" if used_order else None]
    return " and ".join(filter(None, clauses)) or None


def _finite(figures: dict[str, float]) -> dict[str, float]:
    """A run that diverged can have diagnostics that are not numbers, which a record cannot hold."""
    return {name: value for name, value in figures.items() if math.isfinite(value)}


def record_untrained(job: Job, folder: Path, pipeline: Pipeline) -> Record:
    """Do the same for a method that trains nothing, whose predictions are made here."""
    assert job.protocol is not None
    predictions = pipeline.predict(job.protocol, job.scoring.true_boxes)
    gmacs, size = pipeline.gmacs(*statistics.mode((i.height, i.width) for i in map(image_info, job.protocol.frames)))
    return _record(
        job,
        folder,
        predictions,
        bn_branch="none",
        recipe="none",
        recipe_column="none",
        steps=0,
        steps_skipped=0,
        batch_per_device=0,
        cost=Cost(
            parameters=pipeline.parameters(),
            inference_parameters=pipeline.parameters(),
            gmacs=gmacs,
            gmacs_image=size,
            gmacs_proposals=0,
            gmacs_detections=0,
            step_seconds=None,
            labelling_seconds=None,
        ),
    )


def _record(job: Job, folder: Path, predictions: Predictions | None, bn_branch: str, **fields: Any) -> Record:
    setup = job.setup
    fields |= _score(job, folder, predictions, bn_branch)
    for role, dataset in (("source", job.source), ("target", job.target)):
        if dataset and (drawn := dataset.drawn()):
            write_text(folder / f"{role}-split.json", json.dumps(drawn))
    return Record(
        identity=job.identity,
        method=setup.name,
        title=setup.title,
        source=job.source.name if job.source else None,
        sources=[source.name for source in job.sources],
        target=job.target.name,
        source_place=job.source_place,
        target_place=job.target_place,
        target_pool=job.target_pool,
        seed=job.seed,
        changes=setup.changes(job.settings),
        config=job.settings,
        world_size=distributed.world_size(),
        data=job.data,
        versions=provenance.versions(),
        hardware=setup.runtime.hardware,
        commit=provenance.commit(),
        code=job.code,
        finished_at=datetime.now(UTC),
        reference=job.reference,
        **fields,
    )


def _score(job: Job, folder: Path, predictions: Predictions | None, bn_branch: str) -> dict[str, Any]:
    """Return the record's fields that hold its scores."""
    if job.protocol is None or predictions is None:
        return {"metrics": None, "evaluation": None}
    predictions.save(folder / "predictions.npz")
    scores = score(predictions, job.protocol, job.scoring.cbgm, gallery_sizes=True)
    write_query_table(folder / "queries.csv", job.protocol, scores)
    metrics, evaluation = summarise(scores, job.protocol, job.scoring, job.setup.runtime.precision, bn_branch)
    others = score_other_protocols(predictions, job.target, job.protocol, evaluation)
    return {"metrics": metrics, "evaluation": evaluation, "other_protocols": others}
