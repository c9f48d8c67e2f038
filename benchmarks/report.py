"""Turn run records and cost records into tables (Markdown, LaTeX, CSV) and figures (PNG, PDF)."""

from pathlib import Path

from benchmarks import cli
from benchmarks.experiments.catalogue import EXPERIMENTS
from benchmarks.profiling.cost_records import CostRecord
from benchmarks.rendering.plots import draw
from benchmarks.rendering.tables import Cell, Table, csv_text
from benchmarks.reporting.claims import claim_tables
from benchmarks.reporting.comparison import arrange, comparison_numbers, comparison_tables
from benchmarks.reporting.cost_tables import cost_tables
from benchmarks.reporting.figures import figures
from benchmarks.reporting.matching import results
from benchmarks.reporting.published import published_tables
from benchmarks.reporting.studies import study_numbers, study_table
from benchmarks.runs.records import Record
from common.runtime.errors import UserError
from common.runtime.files import write_text
from common.runtime.progress import log


def report(runs: Path, out: Path) -> list[Table]:
    """Reads every record.json and cost-*.json below `runs`, and returns the tables of all runs and of the costs."""
    if not runs.is_dir():
        raise UserError(f"{runs}: no such folder. Make some runs first, with benchmarks.run or benchmarks.sweep.")
    records = [Record.load(path) for path in sorted(runs.rglob("record.json"))]
    costs = [CostRecord.load(path) for path in sorted(runs.rglob("cost-*.json"))]
    if not records and not costs:
        raise UserError(f"{runs}: it holds no finished run (no record.json)")
    comparison, cost, arranged = comparison_tables(records), cost_tables(costs), arrange(records)
    found = {name: results(experiment, arranged) for name, experiment in EXPERIMENTS.items()}

    _write(out, "comparison", comparison, comparison_numbers(records))
    _write(out, "cost", cost)
    _write(out, "published", published_tables())
    _write(out, "claims", claim_tables(found, costs))
    for name, experiment in EXPERIMENTS.items():
        numbers = [row for result in found[name] for row in study_numbers(experiment, result)]
        _write(out, name, [study_table(experiment, result) for result in found[name]], numbers)
    for stem, figure in figures(found).items():
        draw(figure, out / stem)
    log.info("Wrote the tables and figures to %s", out)
    return comparison + cost


def _write(out: Path, name: str, tables: list[Table], numbers: list[dict[str, Cell]] | None = None) -> None:
    """Without `numbers`, the CSV has the tables' cells as they stand."""
    if not tables:
        return
    write_text(out / f"{name}.md", "\n\n".join(table.markdown() for table in tables) + "\n")
    write_text(out / f"{name}.tex", "\n\n".join(table.latex() for table in tables) + "\n")
    rows = numbers or [
        {"title": table.title, **dict(zip(table.headers, row, strict=True))} for table in tables for row in table.rows
    ]
    headers = list(dict.fromkeys(header for row in rows for header in row))
    write_text(out / f"{name}.csv", csv_text(headers, [[row.get(header) for header in headers] for row in rows]))


def main() -> None:
    parser = cli.Parser("report", __doc__)
    parser.add_argument("--runs", type=Path, default=Path("runs"), metavar="DIR", help="(default: runs)")
    parser.add_argument("--out", type=Path, metavar="DIR", help="where they go (default: RUNS/tables)")
    parser.add_json()
    arguments = parser.parse_args()
    tables = report(arguments.runs, arguments.out or arguments.runs / "tables")
    if arguments.json:
        cli.print_json({"tables": [vars(table) for table in tables]})
    else:
        print("\n\n".join(table.text() for table in tables))


if __name__ == "__main__":
    cli.launch(main)
