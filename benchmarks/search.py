"""Search a folder of images, or a video, for a person. Writes a ranked picture and a table."""

from pathlib import Path
from typing import TYPE_CHECKING

from benchmarks import cli
from benchmarks.rendering import pictures
from benchmarks.rendering.tables import Cell, Table, csv_text
from common.data.images import read_image
from common.runtime.files import write_text

if TYPE_CHECKING:
    from benchmarks.person_search import Match, Result

SHOWN = 23


def draw(query: Path, result: "Result", threshold: float, folder: Path, path: Path) -> None:
    def place(match: "Match") -> str:
        return str(match.file.relative_to(folder)) + ("" if match.seconds is None else f" at {match.seconds:.1f} s")

    tiles = [pictures.tile(read_image(query), [pictures.Box(result.box, pictures.QUERY)], f"query\n{query.name}", True)]
    for rank, match in enumerate(result.matches[:SHOWN], 1):
        colour, remark = (pictures.MATCH, "") if match.similarity >= threshold else (pictures.FAINT, ", too low")
        caption = f"{rank}. similarity {match.similarity:.2f}{remark}\n{place(match)}"
        tiles.append(pictures.tile(match.pixels(), [pictures.Box(match.box, colour)], caption, close_up=True))
    pictures.save_sheet(pictures.wrapped(tiles), path)


def main() -> None:
    parser = cli.Parser("search", __doc__)
    parser.add_argument("--checkpoint", required=True, type=Path, metavar="FILE", help="a run's checkpoint.pt")
    parser.add_argument("--query", required=True, type=Path, metavar="IMAGE", help="an image that shows the person")
    corners = ("X1", "Y1", "X2", "Y2")
    parser.add_argument("--box", nargs=4, type=float, metavar=corners, help="where (default: the largest person)")
    parser.add_argument("--gallery", required=True, type=Path, metavar="PATH", help="a folder of images, or a video")
    parser.add_argument("--top", type=int, default=11, metavar="N", help="matches to list (default: 11)")
    parser.add_argument(
        "--threshold", type=float, default=0.7, metavar="X", help="with no match this similar: not here (default: 0.7)"
    )
    parser.add_argument(
        "--every", type=float, default=0.5, metavar="S", help="seconds between video frames (default: 0.5)"
    )
    parser.add_model_options()
    parser.add_argument("--out", type=Path, metavar="DIR", help="(default: runs/search/ and the query's name)")
    parser.add_json()
    arguments = parser.parse_args()
    read_image(arguments.query)

    from benchmarks.person_search import PersonSearch

    search = PersonSearch(
        arguments.checkpoint, arguments.gallery, arguments.every, arguments.precision, arguments.method
    )
    result = search.find(arguments.query, arguments.box, arguments.top)
    threshold, out = arguments.threshold, arguments.out or Path("runs/search", arguments.query.stem)
    headers = ["rank", "file", "seconds", "x1", "y1", "x2", "y2", "similarity", "score", "accepted"]
    rows: list[list[Cell]] = [
        [
            *(rank, str(match.file.relative_to(search.folder)), match.seconds),
            *(round(value, 1) for value in match.box),
            *(round(match.similarity, 4), round(match.score, 4), match.similarity >= threshold),
        ]
        for rank, match in enumerate(result.matches, 1)
    ]
    write_text(out / "matches.csv", csv_text(headers, rows))
    draw(arguments.query, result, threshold, search.folder, out / "matches.png")
    found = any(match.similarity >= threshold for match in result.matches)
    if arguments.json:
        matches = [dict(zip(headers, row, strict=True)) for row in rows]
        summary = {"found": found, "query_box": result.box, "out": str(out), "unreadable": search.unreadable}
        cli.print_json(summary | {"matches": matches})
        return
    verdict = "Found" if found else f"Not here: no match reaches a similarity of {threshold}"
    body = [["" if cell is None else str(cell) for cell in row] for row in rows]
    print(Table(verdict, headers, body, [f"Wrote matches.png and matches.csv to {out}"]).text())


if __name__ == "__main__":
    cli.launch(main)
