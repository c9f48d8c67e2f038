"""Run the whole benchmark: sweep, then cost, then report. `nox -s benchmark` runs this."""

from dataclasses import replace

from benchmarks import cli, sweep
from benchmarks.cost import measure_costs
from benchmarks.experiments.variants import PREDICTIONS, Variant, cost_variants
from benchmarks.report import report
from benchmarks.sweeps.request import SweepRequest
from common.runtime.errors import UserError


def _cost_variants(request: SweepRequest) -> list[Variant]:
    """Return the request's methods with the settings that all of its rows share."""
    methods = [variant.method for variant in request.variants() if variant.method != PREDICTIONS]
    return [
        replace(variant, settings=request.settings_for(variant) | variant.settings)
        for variant in cost_variants(methods)
    ]


def main() -> int:
    arguments, requests = sweep.parse("suite", __doc__)
    if arguments.json and not arguments.dry_run:
        raise UserError("--json: call benchmarks.sweep, benchmarks.cost and benchmarks.report one by one for JSON")
    status = sweep.execute(arguments, requests, write_tables=False)
    if arguments.dry_run:
        return status
    if arguments.slurm is None:  # a login node's cost says nothing
        for request in requests:
            measure_costs(_cost_variants(request), request.recipe, arguments.out, repeats=3, reuse=True)
    print(*(table.text() for table in report(arguments.out, arguments.out / "tables")), sep="\n\n")
    return status


if __name__ == "__main__":
    cli.launch(main)
