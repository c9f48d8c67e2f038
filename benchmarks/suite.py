"""The whole benchmark: sweep, cost and report. `nox -s benchmark` runs this."""

from benchmarks import cli, sweep
from benchmarks.cost import measure_costs
from benchmarks.experiments.variants import cost_variants
from benchmarks.report import report
from common.runtime.errors import UserError


def main() -> int:
    arguments, settings = sweep.parse("suite", __doc__)
    if arguments.json and not arguments.dry_run:
        raise UserError("--json: call benchmarks.sweep, benchmarks.cost and benchmarks.report one by one for JSON")
    status = sweep.execute(arguments, settings)
    if arguments.dry_run:
        return status
    if arguments.slurm is None:  # a login node's cost says nothing
        methods = [variant.method for variant in arguments.variants]
        variants = [variant.given(settings) for variant in cost_variants(methods)]
        measure_costs(variants, cli.pair_and_recipe(arguments)[1], arguments.out, repeats=3, reuse=True)
    print(*(table.text() for table in report(arguments.out, arguments.out / "tables")), sep="\n\n")
    return status


if __name__ == "__main__":
    cli.launch(main)
