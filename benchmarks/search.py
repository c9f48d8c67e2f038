"""Search videos and images for a person. It prints the best matches, and writes them as a picture and a table."""

import argparse
import dataclasses
from pathlib import Path

from benchmarks import cli
from benchmarks.deployment.query import QueryPicture
from benchmarks.deployment.search_report import SearchReport
from benchmarks.deployment.search_results import DEFAULT_STRANGER_RATE
from common.inference.config import PublicDetectorConfig
from common.runtime.errors import writing
from common.settings import field_names, flag


def build_parser() -> cli.Parser:
    parser = cli.Parser("search", __doc__)
    parser.add_argument(
        "--query", required=True, type=Path, metavar="FILE", help="an image that shows the person, or a video with --at"
    )
    parser.add_argument("--at", type=float, metavar="S", help="the time of the query's frame in its video, in seconds")
    parser.add_argument(
        "--box",
        nargs=4,
        type=float,
        metavar=("X1", "Y1", "X2", "Y2"),
        help="the person's corners in the query, in pixels (default: the whole of a cut-out, or the largest person)",
    )
    parser.add_argument(
        "--gallery",
        required=True,
        type=Path,
        metavar="PATH",
        help="what to search: a video, or a folder that holds images and videos at any depth",
    )
    parser.add_argument(
        "--every",
        type=float,
        default=0.5,
        metavar="S",
        help="take a video's frames this many seconds apart (default: 0.5)",
    )
    parser.add_argument(
        "--checkpoint",
        type=Path,
        metavar="FILE",
        help="the model: a run's checkpoint.pt (default: off-the-shelf, a public detector and a colour histogram)",
    )
    parser.add_model_options()
    parser.add_argument("--top", type=int, default=11, metavar="N", help="the number of matches to list (default: 11)")
    parser.add_argument(
        "--no-merge", action="store_true", help="list each frame's detection, in place of one match for each appearance"
    )
    acceptance = parser.add_mutually_exclusive_group()
    acceptance.add_argument(
        "--stranger-rate",
        type=float,
        default=DEFAULT_STRANGER_RATE,
        metavar="X",
        help="set the threshold so that about this share of the searches for an absent person accept a stranger "
        "(default: %(default)s)",
    )
    acceptance.add_argument(
        "--threshold",
        type=float,
        metavar="X",
        help="accept matches from this similarity on (default: calibrated for the model, the gallery and the query)",
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="the folder for matches.png and matches.csv (default: runs/search/ and the query's name)",
    )
    parser.add_json()
    off_the_shelf = parser.add_argument_group("without --checkpoint")
    for setting in dataclasses.fields(PublicDetectorConfig):
        description = f"{setting.metadata['description']} (default: {setting.default})"
        off_the_shelf.add_argument(flag(setting.name), default=argparse.SUPPRESS, metavar="X", help=description)
    return parser


def main() -> None:
    arguments = build_parser().parse_args()
    settings = {name: value for name, value in vars(arguments).items() if name in field_names(PublicDetectorConfig)}
    query = QueryPicture.read(arguments.query, arguments.box, arguments.at)
    out = arguments.out or Path("runs/search", arguments.query.stem)

    from benchmarks.person_search import PersonSearch

    search = PersonSearch(
        arguments.checkpoint, arguments.gallery, arguments.every, arguments.precision, arguments.method, **settings
    )
    with writing(out):  # a folder that cannot be made is refused before the indexing
        out.mkdir(parents=True, exist_ok=True)
    result = search.find(
        query,
        top=arguments.top,
        stranger_rate=arguments.stranger_rate,
        threshold=arguments.threshold,
        merge=not arguments.no_merge,
    )
    report = SearchReport(result, query, search.folder, out)
    report.save()
    if arguments.json:
        cli.print_json(report.json())
    else:
        print(report.text())


if __name__ == "__main__":
    cli.launch(main)
