"""A network and a schedule that are just large enough to run every part of a method."""

from typing import Any

from benchmarks.profiling.workload import BUILT_IN_PAIR
from benchmarks.runs.setup import Setup, resolve
from common.runtime.precision import Precision
from common.training.recipes import Recipe

# These go on top of a recipe. The optimiser and the recomputation are those of `paper`.
TINY: dict[str, Any] = {
    "weights": "none",
    "short_side": 96,
    "long_side": 160,
    "anchor_sizes": (16, 32),
    "train_candidates": 64,
    "train_proposals": 16,
    "test_candidates": 64,
    "test_proposals": 16,
    "rois": 8,
    "batch_size": 4,  # With 2, the gradient through DSCA's BN of one vector an image is mostly rounding.
    "zooms": (1.0,),
    "optimizer": "sgd",
    "recomputed_stages": 3,
}


def tiny_setup(method: str, precision: Precision, recipe: Recipe = "small") -> Setup:
    return resolve(method, recipe, BUILT_IN_PAIR.transfer, TINY | {"precision": precision})
