"""Run the whole benchmark: sweep, then cost, then report. `nox -s benchmark` runs this."""

from dataclasses import replace
from pathlib import Path

from benchmarks import cli, sweep
from benchmarks.cost import measure_costs
from benchmarks.experiments.variants import PREDICTIONS, cost_variants
from benchmarks.report import report
from benchmarks.reporting.frames import grouped
from benchmarks.sweeps.request import SweepRequest
from common.runtime.errors import UserError
from methods import REFERENCE_METHODS


def _measure_costs(requests: list[SweepRequest], out: Path) -> None:
    """Measure each method that trains, with the settings that all rows of its experiment share."""
    for same_recipe in grouped(requests, lambda request: request.chosen_recipe):
        variants = []
        for request in same_recipe:
            methods = [row.method for row in request.variants() if row.method not in (PREDICTIONS, *REFERENCE_METHODS)]
            for default in cost_variants(methods):
                variant = replace(default, settings=request.settings_for(default) | default.settings)
                if variant not in variants:
                    variants.append(variant)
        measure_costs(variants, same_recipe[0].chosen_recipe, out, repeats=3, reuse=True)


def main() -> int:
    arguments, requests = sweep.parse("suite", __doc__)
    if arguments.json and not arguments.dry_run:
        raise UserError("--json: call benchmarks.sweep, benchmarks.cost and benchmarks.report one by one for JSON")
    status = sweep.execute(arguments, requests, write_tables=False)
    if arguments.dry_run:
        return status
    if arguments.slurm is None:  # a login node's cost says nothing
        _measure_costs(requests, arguments.out)
    print(*(table.text() for table in report(arguments.out, arguments.out / "tables")), sep="\n\n")
    return status


if __name__ == "__main__":
    cli.launch(main)
