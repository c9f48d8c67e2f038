"""Scoring a checkpoint or a predictions file. Only a checkpoint needs torch."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from benchmarks.inspection.matches import draw_matches
from benchmarks.runs.scoring import Scoring, read_predictions, write_query_table
from common.data.dataset import Dataset
from common.data.formats.recognition import open_dataset
from common.data.images import check_boxes, check_images
from common.data.scenes import Protocol
from common.evaluation.metrics import score
from common.evaluation.predictions import Predictions
from common.runtime.errors import UserError
from common.runtime.precision import Precision


@dataclass(frozen=True)
class Figure:
    """A request for a picture of some queries and their best matches."""

    path: Path
    failures: bool = False  # whether to draw only queries whose first match is wrong
    against: Path | None = None  # another model's predictions file, whose matches are drawn too


def evaluate(
    data: str | Path,
    checkpoint: str | Path | None = None,
    predictions: str | Path | None = None,
    *,
    protocol: str | None = None,
    true_boxes: bool = False,
    cbgm: bool = False,
    out: str | Path | None = None,
    precision: Precision = "auto",
    method: Any = None,
) -> dict[str, Any]:
    """Score either a checkpoint or a predictions file on a dataset.

    Args:
        data: The dataset's folder, or a built-in one's name.
        checkpoint: A run's `checkpoint.pt`.
        predictions: An `.npz` file as docs/evaluation.md describes it.
        protocol: The name of one of the dataset's protocols. The default is its first.
        true_boxes: Whether to search among the true boxes instead of the detections.
        cbgm: Whether to use SeqNet's context matching.
        out: A folder for `queries.csv` and, from a checkpoint, `predictions.npz`.
        precision: The precision that a checkpoint runs in.
        method: For a checkpoint of your own method, its class or "package.module:Class".

    Returns:
        What `python -m benchmarks.evaluate --json` prints: mAP, top1, top5, top10, AP and recall in percent,
        and the conditions under which they were taken.
    """
    scoring, folder = Scoring(protocol, true_boxes, cbgm), None if out is None else Path(out).expanduser()
    if checkpoint is not None and predictions is None:
        return evaluate_checkpoint(data, Path(checkpoint).expanduser(), scoring, folder, None, precision, method)
    if predictions is not None and checkpoint is None:
        return evaluate_predictions(data, Path(predictions).expanduser(), scoring, folder)
    raise UserError("give either a checkpoint or a predictions file")


def evaluate_predictions(
    data: str | Path, file: Path, scoring: Scoring, out: Path | None = None, figure: Figure | None = None
) -> dict[str, Any]:
    """Score a predictions file. The images are not needed unless a figure is asked for."""
    dataset = open_dataset(data)
    protocol = dataset.protocol(scoring.protocol)
    predictions = read_predictions(file, dataset, protocol, scoring)
    return _results([predictions, *_rivals(figure, dataset, protocol, scoring)], protocol, scoring, out, figure)


def evaluate_checkpoint(
    data: str | Path,
    file: Path,
    scoring: Scoring,
    out: Path | None = None,
    figure: Figure | None = None,
    precision: Precision = "auto",
    method: Any = None,
) -> dict[str, Any]:
    """Run a checkpoint's detector over the test images, and score what it finds."""
    dataset = open_dataset(data)
    protocol = dataset.protocol(scoring.protocol)
    rivals = _rivals(figure, dataset, protocol, scoring)  # a fault in them is found before the long pass

    from benchmarks.runs.saved_models import load_detector
    from common.inference.passes import Inference
    from common.runtime.device import choose_runtime

    runtime = choose_runtime(precision)
    detector = load_detector(file, runtime.device, method)
    check_images(protocol.frames)
    check_boxes([*protocol.scenes, *protocol.queries])
    predictions = replace(Inference(detector, runtime).predict(protocol, scoring.true_boxes), origin=str(file))
    if out is not None:
        predictions.save(out / "predictions.npz")
    return _results([predictions, *rivals], protocol, scoring, out, figure) | {"precision": runtime.precision}


def _rivals(figure: Figure | None, dataset: Dataset, protocol: Protocol, scoring: Scoring) -> list[Predictions]:
    return [read_predictions(figure.against, dataset, protocol, scoring)] if figure and figure.against else []


def _results(
    models: list[Predictions], protocol: Protocol, scoring: Scoring, out: Path | None, figure: Figure | None
) -> dict[str, Any]:
    """Score the first of `models`. The others are only drawn."""
    predictions = models[0]
    scores = score(predictions, protocol, scoring.cbgm)
    if out is not None:
        write_query_table(out / "queries.csv", protocol, scores)
    if figure is not None:
        draw_matches(models, protocol, scoring.cbgm, figure.failures, figure.path)
    return scores.metrics | {
        "protocol": protocol.name,
        "queries": len(protocol.queries) - scores.queries_left_out,
        "queries_left_out": scores.queries_left_out,
        "true_boxes": predictions.true_boxes,
        "cbgm": scoring.cbgm,
        "normalised": predictions.normalised,
    }
