"""Turn run records and cost records into tables: printed, and written as Markdown and CSV."""

from pathlib import Path

from benchmarks import cli
from benchmarks.comparison import comparison_rows, comparison_tables
from benchmarks.cost_records import CostRecord, cost_tables
from benchmarks.published import published_tables
from benchmarks.records import Record
from benchmarks.tables import Table, csv_text
from common.errors import UserError
from common.files import write_text
from common.progress import log


def report(runs: Path, out: Path) -> list[Table]:
    """Reads every record.json and cost-*.json below `runs`, and returns the tables of what was measured."""
    if not runs.is_dir():
        raise UserError(f"{runs}: no such folder. Make some runs first, with benchmarks.run or benchmarks.sweep.")
    records = [Record.load(path) for path in sorted(runs.rglob("record.json"))]
    costs = [CostRecord.load(path) for path in sorted(runs.rglob("cost-*.json"))]
    if not records and not costs:
        raise UserError(f"{runs}: it holds no finished run (no record.json)")
    pages = {"comparison": comparison_tables(records), "cost": cost_tables(costs)}
    for name, tables in (pages | {"published": published_tables()}).items():
        if tables:
            write_text(out / f"{name}.md", "\n\n".join(table.markdown() for table in tables) + "\n")
    if records:
        write_text(out / "comparison.csv", csv_text(*comparison_rows(records)))
    log.info("Wrote the tables to %s", out)
    return [table for tables in pages.values() for table in tables]


def main() -> None:
    parser = cli.Parser("report", __doc__)
    parser.add_argument("--runs", type=Path, default=Path("runs"), metavar="DIR", help="(default: runs)")
    parser.add_argument("--out", type=Path, metavar="DIR", help="where the tables go (default: RUNS/tables)")
    parser.add_json()
    arguments = parser.parse_args()
    tables = report(arguments.runs, arguments.out or arguments.runs / "tables")
    if arguments.json:
        cli.print_json({"tables": [vars(table) for table in tables]})
    else:
        print("\n\n".join(table.text() for table in tables))


if __name__ == "__main__":
    cli.launch(main)
