"""Score a checkpoint, or any code's predictions file, on a dataset's test split."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from benchmarks import cli
from benchmarks.inspection.matches import draw_matches
from benchmarks.rendering.pictures import check_picture_name
from benchmarks.rendering.tables import Table
from benchmarks.runs.scoring import Scoring, write_query_table
from common.data.formats.recognition import open_dataset
from common.data.scenes import Protocol
from common.evaluation.metrics import score
from common.evaluation.predictions import Predictions
from common.runtime.errors import UserError
from common.runtime.precision import Precision


def read_predictions(file: Path, scoring: Scoring) -> Predictions:
    predictions = Predictions.load(file)
    if scoring.true_boxes and not predictions.true_boxes:
        raise UserError(f"{file}: it holds detections. --true-boxes needs --checkpoint, to embed the true boxes.")
    return predictions


@dataclass(frozen=True)
class Figure:
    path: Path
    failures: bool = False
    against: Path | None = None  # another model's predictions file


def evaluate_predictions(
    data: str | Path, file: Path, scoring: Scoring, out: Path | None = None, figure: Figure | None = None
) -> dict[str, Any]:
    """Needs no torch, and no images unless it draws."""
    dataset, predictions = open_dataset(data), read_predictions(file, scoring)
    protocol = dataset.protocol(scoring.protocol)
    if protocol.name in dataset.subsets and len(predictions.query_embeddings) != len(protocol.queries):
        predictions = predictions.narrowed(dataset.protocol().queries, protocol.queries)
    return _results(predictions, protocol, scoring, out, figure)


def evaluate_checkpoint(
    data: str | Path,
    file: Path,
    scoring: Scoring,
    out: Path | None = None,
    figure: Figure | None = None,
    precision: Precision = "auto",
    method: str | None = None,
) -> dict[str, Any]:
    dataset = open_dataset(data)
    if figure and figure.against:
        read_predictions(figure.against, scoring)  # a fault in it is found before the long pass

    from benchmarks.runs.saved_models import load_detector
    from common.data.images import check_boxes, check_images
    from common.inference.passes import Inference
    from common.runtime.device import choose_runtime

    runtime = choose_runtime(precision)
    detector = load_detector(file, runtime.device, method)
    protocol = dataset.protocol(scoring.protocol)
    check_images(protocol.frames)
    check_boxes([*protocol.scenes, *protocol.queries])
    predictions = replace(Inference(detector, runtime).predict(protocol, scoring.true_boxes), origin=str(file))
    if out is not None:
        predictions.save(out / "predictions.npz")
    return _results(predictions, protocol, scoring, out, figure) | {"precision": runtime.precision}


def _results(
    predictions: Predictions, protocol: Protocol, scoring: Scoring, out: Path | None, figure: Figure | None
) -> dict[str, Any]:
    scores = score(predictions, protocol, scoring.cbgm)
    if out is not None:
        write_query_table(out / "queries.csv", protocol, scores)
    if figure is not None:
        models = [predictions, *([read_predictions(figure.against, scoring)] if figure.against else [])]
        draw_matches(models, protocol, scoring.cbgm, figure.failures, figure.path)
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
    parser.add_model_options()
    parser.add_argument("--figure", type=Path, metavar="FILE", help="draw some queries and their best matches")
    parser.add_argument("--failures", action="store_true", help="draw queries whose first match is wrong")
    parser.add_argument("--against", type=Path, metavar="FILE", help="draw this predictions file's matches too")
    parser.add_argument("--out", type=Path, metavar="DIR", help="write queries.csv and predictions.npz here")
    parser.add_json()
    arguments = parser.parse_args()
    scoring = Scoring(arguments.protocol, arguments.true_boxes, arguments.cbgm)
    figure = arguments.figure and Figure(arguments.figure, arguments.failures, arguments.against)
    if figure:
        check_picture_name(figure.path)
    elif arguments.failures or arguments.against:
        raise UserError("--failures and --against need --figure FILE")
    if arguments.predictions:
        results = evaluate_predictions(arguments.data, arguments.predictions, scoring, arguments.out, figure)
    else:
        options = (arguments.out, figure, arguments.precision, arguments.method)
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
