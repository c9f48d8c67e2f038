"""What a sweep settles before its first run starts, so that no run fails for it hours later."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from benchmarks.sweeps.slurm_options import asks_for_gpu
from common.training.recipes import Recipe

if TYPE_CHECKING:
    from benchmarks.runs.setup import Setup


def fetch_weights(setups: Iterable["Setup"]) -> None:
    """Put every pretrained model that these runs load into the cache, since compute nodes are often offline."""
    from common.runtime.streams import Streams

    distinct = {}
    for setup in setups:
        # Only a setting that is text can name a model.
        names = [value for value in (asdict(setup.network) | asdict(setup.config)).values() if isinstance(value, str)]
        distinct[setup.name, json.dumps(names)] = setup
    for setup in distinct.values():
        if setup.trains:
            setup.method(setup.config, setup.network, Streams(0))  # Building a method downloads what it needs.
        else:
            setup.pipeline().parameters()  # A pipeline loads its weights when they are first used.


def prepare_launch(setups: Iterable["Setup"], recipe: Recipe, named: bool, slurm: dict[str, Any] | None) -> None:
    """Check the hardware that the unfinished runs will get, and fetch their weights. A dry run needs neither.

    `named` says that the user chose `recipe`. `slurm` holds submitit's parameters, or is None for this machine.
    """
    from common.training.hardware import require_hardware

    setups = list(setups)
    if any(setup.trains for setup in setups) and not asks_for_gpu(slurm):
        require_hardware(recipe, named)
    fetch_weights(setups)


def settings_for_nodes(settings: dict[str, Any], slurm: dict[str, Any] | None) -> dict[str, Any]:
    """Return `settings`, with the precision made definite if the runs go to a cluster's GPUs.

    The precision is part of a run's identity. Left to `auto`, a login node would look for runs in the wrong folders,
    and a job that is requeued onto another kind of card would start again from nothing.
    """
    if not asks_for_gpu(slurm) or settings.get("precision", "auto") != "auto":
        return settings
    from common.runtime import cuda
    from common.runtime.device import choose_runtime

    return settings | {"precision": choose_runtime().precision if cuda.is_usable() else "bf16"}
