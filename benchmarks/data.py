"""Check a dataset, or list a protocol's test images and queries for code of your own."""

import json
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import cli
from benchmarks.rendering import pictures
from benchmarks.rendering.tables import Table
from common.data.checking import Findings, check_dataset
from common.data.formats.recognition import Location, open_dataset
from common.data.images import read_image
from common.data.scenes import UNLABELLED, Scene
from common.runtime.errors import UserError
from common.runtime.files import write_text

IMAGES_SHOWN = 12
FAULTS_LISTED = 20


def check(location: Location, sheet: Path | None = None) -> dict[str, Any]:
    """Return what `data check --json` prints, and draw the contact sheet if `sheet` names a file."""
    return _summary(*_check_and_draw(location, sheet))


def protocol_listing(location: Location, protocol_name: str | None = None) -> dict[str, Any]:
    """List what a predictions file must cover: the test images, and the queries in order. No identity is given."""
    dataset = open_dataset(location)
    protocol = dataset.protocol(protocol_name)
    return {
        "dataset": dataset.name,
        "protocol": protocol.name,
        "images": [{"name": scene.frame.name, "path": str(scene.frame.path)} for scene in protocol.scenes],
        "queries": [
            {"image": query.frame.name, "path": str(query.frame.path), "box": list(query.box)}
            for query in protocol.queries
        ],
    }


def _check_and_draw(location: Location, sheet: Path | None) -> tuple[Findings, Path | None]:
    findings = check_dataset(open_dataset(location))
    if not sheet or not findings.sound_scenes:
        return findings, None
    _draw(findings.sound_scenes, sheet)
    return findings, sheet


def _summary(findings: Findings, sheet: Path | None) -> dict[str, Any]:
    return {
        "format": findings.format,
        "splits": findings.splits,
        "official": findings.official,
        "left_out": [asdict(omission) for omission in findings.account.left_out],
        "remarks": findings.account.remarks,
        "faults": findings.faults,
        "warnings": findings.warnings,
        "sheet": sheet and str(sheet),
    }


def _draw(scenes: list[Scene], sheet: Path) -> None:
    tiles = []
    for index in np.unique(np.linspace(0, len(scenes) - 1, IMAGES_SHOWN).astype(int)):
        scene = scenes[index]
        boxes = [
            pictures.Box(box, pictures.FAINT)
            if identity == UNLABELLED
            else pictures.Box(box, pictures.RIGHT, str(identity))
            for box, identity in zip(scene.boxes.tolist(), scene.identities.tolist(), strict=True)
        ]
        tiles.append(pictures.tile(read_image(scene.frame.path), boxes, scene.frame.name))
    pictures.save_sheet(pictures.wrapped(tiles), sheet)


def _table(findings: Findings, sheet: Path | None) -> Table:
    columns, faults = ["images", "boxes", "identities", "queries"], findings.faults
    rows: list[list[Any]] = [
        [split, *(f"{counts[column]:,}" if column in counts else "" for column in columns)]
        for split, counts in findings.splits.items()
    ]
    notes = findings.account.notes()
    notes += [f"warning: {text}" for text in findings.warnings]
    notes += [f"fault: {text}" for text in faults[:FAULTS_LISTED]]
    if "test" not in findings.splits and not faults:
        notes.append("It has nothing to score on.")
    notes.append(f"Faults: {len(faults):,}")
    if sheet:
        notes.append(f"Contact sheet: {sheet}")
    return Table(f"Format: {findings.format}", ["split", *columns], rows, notes)


def _run_check(arguments: Namespace) -> int:
    if arguments.protocol or arguments.out:
        raise UserError("--protocol and --out belong to the action queries")
    sheet = arguments.sheet or Path("runs/sheets", f"{Path(arguments.folder).resolve().name}.jpg")
    pictures.check_picture_name(sheet)
    findings, drawn = _check_and_draw(arguments.folder, sheet)
    if arguments.json:
        cli.print_json(_summary(findings, drawn))
    else:
        print(_table(findings, drawn).text())
    return 1 if findings.faults else 0


def _run_queries(arguments: Namespace) -> int:
    if arguments.sheet:
        raise UserError("--sheet belongs to the action check")
    listing = protocol_listing(arguments.folder, arguments.protocol)
    if arguments.out:
        write_text(arguments.out, json.dumps(listing, indent=1))
    if arguments.json or not arguments.out:
        cli.print_json(listing)
    else:
        counts = f"{len(listing['images']):,} test images and {len(listing['queries']):,} queries"
        print(f"Wrote the {counts} of '{listing['protocol']}' to {arguments.out}")
    return 0


def main() -> int:
    parser = cli.Parser("data", __doc__)
    actions = {"check": _run_check, "queries": _run_queries}
    parser.add_argument(
        "action",
        choices=actions,
        help="check prints the format, the counts, what was left out and every fault, and draws some images with "
        "their boxes; queries gives, as JSON, the test images and the queries in the order of a predictions file",
    )
    parser.add_argument(
        "folder", metavar="DIR", help="a dataset's folder, its .json or .csv, a video, or a built-in dataset's name"
    )
    parser.add_argument(
        "--sheet", type=Path, metavar="FILE", help="where check draws its images (default: runs/sheets/NAME.jpg)"
    )
    parser.add_argument(
        "--protocol",
        metavar="P",
        help="the protocol whose queries are listed (default: the one that runs are scored on)",
    )
    parser.add_argument("--out", type=Path, metavar="FILE", help="write the list of queries to FILE, and not to stdout")
    parser.add_json()
    arguments = parser.parse_args()
    return actions[arguments.action](arguments)


if __name__ == "__main__":
    cli.launch(main)
