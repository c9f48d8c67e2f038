"""Measure parameters, FLOPs, time and memory, on made-up inputs of the recipe's size. It needs no dataset."""

import json
import multiprocessing
import re
import typing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks import cli
from benchmarks.experiments.variants import Variant, cost_variants
from benchmarks.profiling.cost_records import CostRecord
from benchmarks.reporting.cost_tables import cost_tables
from common.runtime.errors import UserError
from common.runtime.progress import log
from common.settings import as_flags
from common.training.recipes import Recipe
from methods import METHODS


def measure_costs(
    variants: list[Variant], recipe: Recipe, out: Path, repeats: int = 5, reuse: bool = False
) -> list[CostRecord]:
    """Measure each variant in a fresh process, and save its record under `out`/cost.

    With `reuse`, a record that this commit has made under the same conditions is read and not measured again.
    """
    from benchmarks.profiling.measurement import measure
    from benchmarks.profiling.workload import sizes_for
    from benchmarks.runs import provenance
    from benchmarks.runs.fingerprints import fingerprint
    from benchmarks.runs.setup import resolve

    setups = [resolve(variant.method, recipe, sizes_for(recipe).transfer, variant.settings) for variant in variants]
    if untrained := [setup.name for setup in setups if not setup.trains]:
        raise UserError(f"{untrained[0]} trains nothing, so it has no step to measure. Its run's record has its cost.")
    records = []
    for setup in setups:
        conditions = [setup.recorded_settings(), vars(setup.execution), setup.runtime.hardware]
        name = re.sub(r"[^\w.-]", "_", setup.name) + "-" + fingerprint([json.dumps(conditions).encode()])[:10]
        path = out / "cost" / f"cost-{name}.json"
        if not (reuse and path.exists() and CostRecord.load(path).commit == provenance.commit()):
            label = " ".join([setup.title, *as_flags(setup.changes(setup.recorded_settings()))])
            log.info("Measuring %s: %s recipe, %s, %s", label, recipe, setup.runtime.precision, setup.runtime.hardware)
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                process.submit(measure, setup, repeats).result().save(path)
        records.append(CostRecord.load(path))
    return records


def main() -> None:
    parser = cli.Parser("cost", __doc__)
    parser.add_argument(
        "--method",
        nargs="+",
        metavar="M",
        help=f"the methods to measure: {', '.join(METHODS)}, or package.module:Class (default: all)",
    )
    parser.add_argument(
        "--recipe",
        choices=typing.get_args(Recipe),
        default="small",
        help="the recipe whose network, image size and batch are measured (default: small)",
    )
    parser.add_argument(
        "--repeats", type=int, default=5, metavar="N", help="how often to time a step and an inference (default: 5)"
    )
    parser.add_out()
    parser.add_json()
    named = cli.named_methods()
    arguments, settings = parser.parse_with_settings(named, unless_help=[] if named else METHODS)
    if arguments.repeats < 1:
        raise UserError("--repeats must be at least 1")
    variants = [Variant(name) for name in named] or cost_variants(list(METHODS))
    records = measure_costs(
        [variant.given(settings) for variant in variants], arguments.recipe, arguments.out, arguments.repeats
    )
    if arguments.json:
        dumps: list[Any] = [record.model_dump() for record in records]
        cli.print_json(dumps[0] if len(dumps) == 1 else {"methods": dumps})
    else:
        print(*(table.text() for table in cost_tables(records)), sep="\n\n")


if __name__ == "__main__":
    cli.launch(main)
