"""Turn run records and cost records into tables (Markdown, LaTeX, CSV) and figures (PNG, PDF)."""

from pathlib import Path

from benchmarks import cli
from benchmarks.rendering.tables import Table
from benchmarks.reporting.loading import Loaded, load_records
from benchmarks.reporting.naming import file_stem
from benchmarks.reporting.reports import write_report
from common.runtime.errors import UserError, some
from common.runtime.progress import log


def report(runs: Path, out: Path, protocol: str | None = None) -> list[Table]:
    """Write all tables and figures for the records below `runs` into `out`, and return the main tables."""
    return _write(_load(runs, protocol), out)


def _load(runs: Path, protocol: str | None) -> Loaded:
    loaded = load_records(runs)
    if not (loaded.records or loaded.costs or loaded.experiments):
        cause = f"all its records are damaged: {some(loaded.damaged)}" if loaded.damaged else "no record.json"
        raise UserError(f"{runs}: it holds no finished run ({cause})")
    return loaded.under(protocol) if protocol else loaded


def _write(loaded: Loaded, out: Path) -> list[Table]:
    tables = write_report(loaded, out)
    log.info("Wrote the tables and figures to %s", out)
    if loaded.damaged:
        log.warning("To rebuild a damaged record, repeat the run or sweep command that made it.")
    return tables


def main() -> None:
    parser = cli.Parser("report", __doc__)
    parser.add_argument(
        "--runs",
        type=Path,
        default=Path("runs"),
        metavar="DIR",
        help="the folder to search for records, with all the folders below it (default: runs)",
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="the folder for the tables and figures (default: RUNS/tables, or with --protocol RUNS/tables/P)",
    )
    parser.add_argument(
        "--protocol",
        metavar="P",
        help="show the scores under this protocol, such as cross-time or cross-camera, for each run that has them "
        "(default: the protocol that each run was started with)",
    )
    parser.add_json()
    arguments = parser.parse_args()
    loaded = _load(arguments.runs, arguments.protocol)
    tables = _write(loaded, arguments.out or arguments.runs / "tables" / file_stem(arguments.protocol or "", set()))
    if arguments.json:
        cli.print_json({"tables": [vars(table) for table in tables], "damaged": loaded.damaged})
    else:
        print("\n\n".join(table.text() for table in tables))


if __name__ == "__main__":
    cli.launch(main)
