"""Scoring the predictions files that an experiment file lists, so that the results of other code get rows."""

from datetime import UTC, datetime
from pathlib import Path

from benchmarks.experiments.files import suggestion
from benchmarks.experiments.variants import PREDICTIONS, Variant
from benchmarks.runs.fingerprints import fingerprint, ignored_fingerprint, protocol_parts
from benchmarks.runs.protocol_scores import score_other_protocols, summarise
from benchmarks.runs.records import Cost, Data, ScoredRecord
from benchmarks.runs.scoring import Scoring, read_predictions
from benchmarks.sweeps.directions import Direction
from benchmarks.sweeps.request import SweepRequest
from common.data.dataset import Dataset
from common.evaluation.metrics import score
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


def _means(key: str, dataset: Dataset, request: SweepRequest) -> bool:
    """Return whether a key of `predictions` means this dataset, by its name or by its path."""
    return key == dataset.name or request.beside(key).resolve() == dataset.location


def check_targets(request: SweepRequest, directions: list[Direction]) -> None:
    """Refuse a key of `predictions` that names none of the datasets, and a row that has no file for any target."""
    targets = [direction.planner.target for direction in directions]
    sources = [direction.planner.source for direction in directions if direction.planner.source]
    for index, entry in enumerate(request.experiment.rows):
        unused = [key for key in entry.predictions if not any(_means(key, each, request) for each in targets)]
        for key in unused:
            is_for_the_way_back = any(_means(key, each, request) for each in sources)
            if request.replaced_keys & {"source", "target", "both"}:
                log.info("%s: the predictions for %s are not used, as it is no target of this sweep", entry.name, key)
            elif len(unused) == len(entry.predictions) or not is_for_the_way_back:
                with request.blaming(f"predictions.{key}", index):
                    raise UserError(f"no target has this name. {suggestion(key, (each.name for each in targets))}")


def score_predictions(request: SweepRequest, variant: Variant, target: Dataset) -> list[ScoredRecord]:
    """Return a record for each of the row's files for this target. Each file counts as one seed."""
    assert variant.entry is not None
    records: list[ScoredRecord] = []
    for key, files in request.experiment.rows[variant.entry].predictions.items():
        if not _means(key, target, request):
            continue
        with request.blaming(f"predictions.{key}", variant.entry):
            for file in files:
                record = _record(request.beside(file), variant, target, request.scoring, seed=len(records))
                if any(record.identity == other.identity for other in records):
                    raise UserError(f"{file}: the row has these predictions already, so they are not another seed")
                records.append(record)
    return records


def _record(file: Path, variant: Variant, target: Dataset, scoring: Scoring, seed: int) -> ScoredRecord:
    from benchmarks.runs.job import place_of  # it imports torch, which --help must not wait for

    protocol = target.protocol(scoring.protocol)
    predictions = read_predictions(file, target, protocol, scoring)
    if predictions.true_boxes and not scoring.true_boxes:
        raise UserError(f"{file}: it holds true boxes, and the other rows are scored on their detections")
    scores = score(predictions, protocol, scoring.cbgm, gallery_sizes=True)
    metrics, evaluation = summarise(scores, protocol, scoring, precision="", bn_branch="")
    test = fingerprint(protocol_parts(protocol))
    return ScoredRecord(
        identity=fingerprint([variant.name.encode(), test.encode(), predictions.embeddings.tobytes()]),
        method=PREDICTIONS,
        title=variant.label,
        source=None,
        target=target.name,
        target_place=place_of(target),
        seed=seed,
        recipe="none",
        recipe_column="none",
        changes={},
        config={"row": variant.name},  # this keeps two rows from being averaged
        steps=0,
        steps_skipped=0,
        world_size=1,
        batch_per_device=0,
        metrics=metrics,
        evaluation=evaluation,
        other_protocols=score_other_protocols(predictions, target, protocol, evaluation),
        cost=NO_COST,
        data=Data(
            source=None,
            target_images=fingerprint([]),
            target_labels=None,
            test=test,
            ignored=ignored_fingerprint(protocol),
            source_image_count=0,
            target_image_count=0,
            synthetic=target.synthetic,
        ),
        versions={},
        hardware="",
        commit=None,
        finished_at=datetime.now(UTC),
    )
