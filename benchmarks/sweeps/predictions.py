"""Scoring the predictions files that an experiment file lists, so that other code's results get rows."""

from datetime import UTC, datetime
from pathlib import Path

from benchmarks.experiments.files import suggestion
from benchmarks.experiments.variants import PREDICTIONS, Variant
from benchmarks.runs.fingerprints import fingerprint
from benchmarks.runs.job import Job
from benchmarks.runs.records import Cost, Evaluation, Metrics, ScoredRecord
from benchmarks.runs.scoring import Scoring, by_identity
from benchmarks.sweeps.directions import Direction
from benchmarks.sweeps.request import SweepRequest
from common.data.dataset import Dataset
from common.evaluation.metrics import score
from common.evaluation.predictions import Predictions
from common.runtime.errors import UserError
from common.runtime.progress import log

# Nothing is known of what the other code costs, and the tables leave those cells empty.
NO_COST = Cost(
    parameters=0,
    inference_parameters=0,
    gmacs=0,
    gmacs_image=(0, 0),
    gmacs_proposals=0,
    gmacs_detections=0,
    step_seconds=None,
    labelling_seconds=None,
)


def _names(request: SweepRequest, key: str, dataset: Dataset) -> bool:
    """Return whether a key of `predictions` means this dataset, by its name or by its path."""
    return key == dataset.name or request.beside(key).resolve() == dataset.location


def check_targets(request: SweepRequest, directions: list[Direction]) -> None:
    """Refuse a key of `predictions` that names none of the datasets, and a row that has no file for any target."""
    targets = [direction.planner.target for direction in directions]
    datasets = [*targets, *filter(None, (direction.planner.source for direction in directions))]
    for row, entry in enumerate(request.experiment.rows):
        unknown = [key for key in entry.predictions if not any(_names(request, key, each) for each in datasets)]
        usable = [key for key in entry.predictions if any(_names(request, key, each) for each in targets)]
        if not entry.predictions or (usable and not unknown):
            continue
        key = (unknown or list(entry.predictions))[0]
        if request.given & {"source", "target", "both"}:
            log.info("%s: the predictions for %s are not used, as it is no target of this sweep", entry.name, key)
            continue
        with request.blaming(f"predictions.{key}", row):
            raise UserError(f"no target has this name. {suggestion(key, (target.name for target in targets))}")


def score_predictions(request: SweepRequest, variant: Variant, direction: Direction) -> list[ScoredRecord]:
    """Return a record for each of the row's files for this direction's target. Each file counts as one seed."""
    experiment, planner = request.experiment, direction.planner
    scoring = Scoring(experiment.protocol, experiment.true_boxes, experiment.cbgm)
    records: list[ScoredRecord] = []
    for key, files in experiment.rows[variant.row].predictions.items():
        for file in files if _names(request, key, planner.target) else []:
            with request.blaming(f"predictions.{key}", variant.row):
                # This job is never run. It says which data and protocol the table's other rows have.
                job = planner.plan("source-only" if planner.source else "off-the-shelf", request.recipe, 0, {}, scoring)
                record = _record(job, variant, request.beside(file), seed=len(records))
                if any(record.identity == other.identity for other in records):
                    raise UserError(f"{file}: the row has these predictions already, so they are not another seed")
                records.append(record)
    return records


def _record(job: Job, variant: Variant, file: Path, seed: int) -> ScoredRecord:
    if (protocol := job.protocol) is None:
        raise UserError(f"{job.target.name} has no labelled test split to score them on")
    predictions = Predictions.load(file)
    if predictions.true_boxes != job.scoring.true_boxes:
        held, wanted = ("true boxes", "detections") if predictions.true_boxes else ("detections", "true boxes")
        raise UserError(f"{file}: it holds {held}, and the other rows are scored on {wanted}")
    if protocol.name in job.target.subsets and len(predictions.query_embeddings) != len(protocol.queries):
        predictions = predictions.narrowed(job.target.protocol().queries, protocol.queries)
    scores = score(predictions, protocol, job.scoring.cbgm, gallery_sizes=True)
    identity_queries, identity_ap = by_identity(protocol, scores)
    evaluation = Evaluation(
        protocol=protocol.name,
        queries=len(protocol.queries) - scores.queries_left_out,
        queries_left_out=scores.queries_left_out,
        true_boxes=job.scoring.true_boxes,
        cbgm=job.scoring.cbgm,
        precision="",
        bn_branch="",
        identity_queries=identity_queries,
        identity_ap=identity_ap,
        gallery_map=scores.gallery_map,
    )
    return ScoredRecord(
        identity=fingerprint([variant.name.encode(), str(job.data.test).encode(), predictions.embeddings.tobytes()]),
        method=PREDICTIONS,
        title=variant.label,
        source=job.source.name if job.source else None,
        target=job.target.name,
        source_place=job.source_place,
        target_place=job.target_place,
        target_pool=job.target_pool,
        seed=seed,
        recipe=job.setup.recipe,
        recipe_column="",
        changes={},
        config={"row": variant.name},  # which keeps two rows from being averaged
        steps=0,
        steps_skipped=0,
        world_size=1,
        batch_per_device=0,
        metrics=Metrics(**scores.metrics),
        evaluation=evaluation,
        cost=NO_COST,
        data=job.data,
        versions={},
        hardware="",
        commit=None,
        finished_at=datetime.now(UTC),
    )
