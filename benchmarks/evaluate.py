"""Score a checkpoint, or any code's predictions file, on a dataset's test split."""

from pathlib import Path
from typing import Any

from benchmarks import cli
from benchmarks.inspection.evaluation import Figure, evaluate_checkpoint, evaluate_predictions
from benchmarks.rendering.pictures import check_picture_name
from benchmarks.rendering.tables import Table
from benchmarks.runs.scoring import Scoring
from common.runtime.errors import UserError


def build_parser() -> cli.Parser:
    parser = cli.Parser("evaluate", __doc__)
    parser.add_argument(
        "--data", required=True, metavar="DIR", help="the dataset to score on: its folder, or a built-in one's name"
    )
    model = parser.add_mutually_exclusive_group(required=True)
    model.add_argument(
        "--checkpoint", type=Path, metavar="FILE", help="the model to score: a run's checkpoint.pt, or a converted one"
    )
    model.add_argument(
        "--predictions", type=Path, metavar="FILE", help="the .npz file to score, as docs/evaluation.md describes it"
    )
    parser.add_scoring()
    parser.add_model_options()
    parser.add_argument(
        "--figure", type=Path, metavar="FILE", help="draw four queries and their best matches into this picture"
    )
    parser.add_argument(
        "--failures",
        action="store_true",
        help="in --figure, draw queries whose first match is wrong, each with the true match that was missed",
    )
    parser.add_argument(
        "--against", type=Path, metavar="FILE", help="in --figure, also draw the matches of this predictions file"
    )
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="write queries.csv, and a checkpoint's predictions.npz, to this folder"
    )
    parser.add_json()
    return parser


def results_table(results: dict[str, Any]) -> Table:
    metrics = {name: f"{value:.2f}" for name, value in results.items() if isinstance(value, float)}
    conditions = [label for label, key in (("true boxes", "true_boxes"), ("CBGM", "cbgm")) if results[key]]
    title = ", ".join([results["protocol"], f"{results['queries']:,} queries", *conditions])
    notes = []
    if left_out := results["queries_left_out"]:
        notes.append(f"Queries left out because their gallery holds no true match: {left_out:,}")
    if results["normalised"]:
        notes.append("The file's embeddings had irregular lengths, and were scaled to unit length.")
    return Table(title, list(metrics), [list(metrics.values())], notes)


def main() -> None:
    arguments = build_parser().parse_args()
    scoring = Scoring(arguments.protocol, arguments.true_boxes, arguments.cbgm)
    figure = arguments.figure and Figure(arguments.figure, arguments.failures, arguments.against)
    if figure:
        check_picture_name(figure.path)
    elif arguments.failures or arguments.against:
        raise UserError("--failures and --against need --figure FILE")
    if arguments.predictions:
        results = evaluate_predictions(arguments.data, arguments.predictions, scoring, arguments.out, figure)
    else:
        results = evaluate_checkpoint(
            arguments.data, arguments.checkpoint, scoring, arguments.out, figure, arguments.precision, arguments.method
        )
    if arguments.json:
        cli.print_json(results)
    else:
        print(results_table(results).text())


if __name__ == "__main__":
    cli.launch(main)
