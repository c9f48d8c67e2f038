"""Draw what went wrong in a run: its pseudo-boxes, its clusters, its failed searches and a t-SNE of both domains."""

from pathlib import Path

from benchmarks import cli


def main() -> None:
    parser = cli.Parser("diagnose", __doc__)
    parser.add_argument("run", type=Path, metavar="RUN", help="the folder of a run, finished or not, or a checkpoint")
    parser.add_argument(
        "--source", nargs="+", default=[], metavar="DIR", help="the run's sources (default: where the run read them)"
    )
    parser.add_argument("--target", metavar="DIR", help="the run's target (default: where the run read it)")
    parser.add_model_options()
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="the folder for the pictures (default: pictures/ beside the checkpoint)"
    )
    parser.add_json()
    arguments = parser.parse_args()

    from benchmarks.inspection.diagnosis import SavedRun

    run = SavedRun(arguments.run, arguments.source, arguments.target, arguments.precision, arguments.method)
    diagnosis = run.diagnose(arguments.out or run.folder / "pictures")
    if arguments.json:
        paths = {name: str(path) for name, path in diagnosis.pictures.items()}
        cli.print_json({"pictures": paths, "skipped": diagnosis.skipped})
        return
    for path in diagnosis.pictures.values():
        print(f"Wrote {path}")
    for name, reason in diagnosis.skipped.items():
        print(f"No picture of the {name}: {reason}")


if __name__ == "__main__":
    cli.launch(main)
