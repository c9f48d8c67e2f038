"""The directions in which an experiment runs: from its source to its target, and perhaps back."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from benchmarks.sweeps.request import SweepRequest
from common.data.formats.recognition import open_dataset
from common.data.naming import name_apart
from common.data.pooling import pool
from common.runtime.errors import UserError
from common.runtime.progress import log

if TYPE_CHECKING:
    from benchmarks.runs.planner import Planner


@dataclass(frozen=True)
class Direction:
    flags: dict[str, Any]  # --source and --target, for the command of each run
    planner: "Planner"


def open_directions(request: SweepRequest, known: dict[tuple, Direction]) -> list[Direction]:
    """Return the request's directions. Those in `known`, to which it adds, have their data read only once."""
    experiment = request.experiment
    sources, target = request.datasets
    forward = _open(request, sources, target, known)
    reversible = len(sources) == 1 and forward.planner.target.labelled
    if experiment.both and not reversible:
        with request.blaming("both"):
            raise UserError("running both ways needs exactly one source, and a target with labels")
    if experiment.both is None and not reversible:
        log.info("Only one direction is run, as the other needs exactly one source and a target with labels")
    both = reversible and experiment.both is not False
    return [forward, _open(request, [target], sources[0], known)] if both else [forward]


def _open(request: SweepRequest, sources: list[str], target: str, known: dict[tuple, Direction]) -> Direction:
    if (key := (*sources, target)) not in known:
        with request.blaming("source"):
            datasets = [open_dataset(location) for location in sources]
        with request.blaming("target"):
            datasets.append(open_dataset(target))
        *source_datasets, target_dataset = name_apart(datasets)

        from benchmarks.runs.planner import Planner  # only now, since it imports torch

        with request.blaming("source"):
            planner = Planner(pool(source_datasets) if sources else None, target_dataset)
        known[key] = Direction(({"source": sources} if sources else {}) | {"target": target}, planner)
    return known[key]
