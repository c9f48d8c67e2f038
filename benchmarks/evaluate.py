"""Score a checkpoint, or any code's predictions file, on a dataset's test split."""

import typing
from pathlib import Path
from typing import Any

from benchmarks import cli
from benchmarks.scoring import Scoring, write_query_table
from benchmarks.tables import Table
from common.data.formats import open_dataset
from common.data.scenes import Protocol
from common.errors import UserError
from common.evaluation.metrics import score
from common.evaluation.predictions import Predictions
from common.training.config import Precision


def evaluate_predictions(data: str | Path, file: Path, scoring: Scoring, out: Path | None = None) -> dict[str, Any]:
    """Needs neither images nor torch."""
    dataset = open_dataset(data)
    predictions = Predictions.load(file)
    if scoring.true_boxes and not predictions.true_boxes:
        raise UserError(f"{file}: it holds detections. --true-boxes needs --checkpoint, to embed the true boxes.")
    return _results(predictions, dataset.protocol(scoring.protocol), scoring, out)


def evaluate_checkpoint(
    data: str | Path,
    file: Path,
    scoring: Scoring,
    out: Path | None = None,
    precision: Precision = "auto",
    method: str | None = None,
) -> dict[str, Any]:
    dataset = open_dataset(data)

    from benchmarks.saved_models import load_detector
    from common.data.images import check_boxes, check_images
    from common.evaluation.inference import Inference
    from common.training.runtime import choose_runtime

    runtime = choose_runtime(precision)
    detector = load_detector(file, runtime.device, method)
    protocol = dataset.protocol(scoring.protocol)
    check_images(protocol.frames)
    check_boxes([*protocol.scenes, *protocol.queries])
    predictions = Inference(detector, runtime).predict(protocol, scoring.true_boxes)
    if out is not None:
        predictions.save(out / "predictions.npz")
    return _results(predictions, protocol, scoring, out) | {"precision": runtime.precision}


def _results(predictions: Predictions, protocol: Protocol, scoring: Scoring, out: Path | None) -> dict[str, Any]:
    scores = score(predictions, protocol, scoring.cbgm)
    if out is not None:
        write_query_table(out / "queries.csv", protocol, scores)
    return scores.metrics | {
        "protocol": protocol.name,
        "queries": len(protocol.queries) - scores.queries_left_out,
        "queries_left_out": scores.queries_left_out,
        "true_boxes": predictions.true_boxes,
        "cbgm": scoring.cbgm,
    }


def main() -> None:
    parser = cli.Parser("evaluate", __doc__)
    parser.add_argument("--data", required=True, metavar="DIR", help="a dataset's folder, or a built-in one's name")
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("--checkpoint", type=Path, metavar="FILE", help="a run's checkpoint.pt, or a converted one")
    what.add_argument("--predictions", type=Path, metavar="FILE", help="an .npz as docs/evaluation.md describes")
    parser.add_scoring()
    parser.add_argument("--precision", choices=typing.get_args(Precision), default="auto", help="with --checkpoint")
    parser.add_argument("--method", metavar="package.module:Class", help="for a checkpoint of your own method")
    parser.add_argument("--out", type=Path, metavar="DIR", help="write queries.csv and predictions.npz here")
    parser.add_json()
    arguments = parser.parse_args()
    scoring = Scoring(arguments.protocol, arguments.true_boxes, arguments.cbgm)
    if arguments.predictions:
        results = evaluate_predictions(arguments.data, arguments.predictions, scoring, arguments.out)
    else:
        options = (arguments.out, arguments.precision, arguments.method)
        results = evaluate_checkpoint(arguments.data, arguments.checkpoint, scoring, *options)
    if arguments.json:
        cli.print_json(results)
        return
    figures = {name: f"{value:.2f}" for name, value in results.items() if isinstance(value, float)}
    marks = [mark for mark, key in (("true boxes", "true_boxes"), ("CBGM", "cbgm")) if results[key]]
    title = ", ".join([results["protocol"], f"{results['queries']:,} queries", *marks])
    left_out = results["queries_left_out"]
    notes = [f"Left out, for want of a true match in the gallery: {left_out:,}"] if left_out else []
    print(Table(title, list(figures), [list(figures.values())], notes).text())


if __name__ == "__main__":
    cli.launch(main)
