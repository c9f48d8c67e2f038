"""Fitting a run to the machine: whether it may train here, and how much of it to recompute."""

import copy

import torch

from common.data.batches import padded
from common.inference.complexity import saved_activations
from common.network.detector import Detector
from common.runtime import cuda, distributed
from common.runtime.device import Runtime
from common.runtime.errors import UserError
from common.runtime.progress import log
from common.training.config import ExecutionConfig, TrainingConfig
from common.training.recipes import Recipe

GPU_RECIPES = ("paper", "equal")
ALL_STAGES = 3
DOMAINS = 2
HEAD_PASSES = 3  # An image's RoIs go through two heads, and a third pass allows for what a method adds.
# Gradients, workspaces and the allocator's slack come on top of the saved activations.
HEADROOM, RESERVE_BYTES = 1.3, 3e9
PROBE_SIDE, PROBE_ROIS = 128, 2


def require_hardware(recipe: Recipe, named: bool) -> None:
    """Refuse to spend months on a CPU by accident. Call it where training is about to start.

    `named` says that the user chose `recipe` and did not get it by default.
    """
    if cuda.is_usable():
        return
    fault = cuda.fault()
    if recipe not in GPU_RECIPES:
        if fault:
            log.warning("Training on the CPU. %s", fault)
        return
    # A sweep names the recipe for each of its runs, so the name must not excuse a node whose GPU is unusable.
    if fault:
        raise UserError(
            f"{fault}\nOn the CPU the {recipe} recipe would take months. To run it there anyway, "
            f"set CUDA_VISIBLE_DEVICES to nothing and give --recipe {recipe}."
        )
    if not named:
        raise UserError(
            f"no GPU was found, and on a CPU the default recipe, {recipe}, would take months. Use a machine with "
            "a CUDA GPU, or --recipe medium (for real footage) or --recipe small, which are made for a CPU. "
            f"To train {recipe} here anyway, ask for it by name: --recipe {recipe}."
        )
    log.warning("The %s recipe is meant for a GPU, and none was found. Its full schedule takes months.", recipe)


def plan_recomputation(
    detector: Detector, training: TrainingConfig, execution: ExecutionConfig, runtime: Runtime
) -> None:
    """Choose the layers of `detector` that run again in the backward pass. It must be on its device already."""
    if execution.activation_checkpointing:
        stages = ALL_STAGES
    elif execution.recomputed_stages is not None:
        stages = execution.recomputed_stages
    elif runtime.device.type == "cuda":
        stages = stages_to_recompute(detector, training, runtime, cuda.free_memory(runtime.device))
    else:
        stages = ALL_STAGES  # A CPU shares its memory with everything else on the machine.
    detector.checkpoint_activations(stages, heads=execution.activation_checkpointing)


def stages_to_recompute(detector: Detector, training: TrainingConfig, runtime: Runtime, free_bytes: float) -> int:
    """Return the fewest backbone stages to recompute so that the largest possible step fits into `free_bytes`.

    What a step saves for its backward pass is measured on a tiny input and scaled up, so any backbone will do.
    """
    network, probe = detector.config, copy.deepcopy(detector).train()
    # A batch that holds both an upright and a wide image is padded to a square.
    longest_side = max(side or network.long_side for side in training.crop_size)
    height, width = padded((round(longest_side * max(training.zooms)),) * 2)
    images = DOMAINS * training.batch_size / distributed.world_size()

    def saved_per_image(stages: int) -> float:
        probe.checkpoint_activations(stages, heads=False)
        image = torch.zeros(1, 3, PROBE_SIDE, PROBE_SIDE, device=runtime.device)
        pooled = torch.zeros(PROBE_ROIS, probe.channels[0], *network.roi_size, device=runtime.device)
        backbone = _growth(probe, probe.backbone, image, runtime) * height * width / PROBE_SIDE**2
        return backbone + _growth(probe, probe.stage2, pooled, runtime) * HEAD_PASSES * network.rois / PROBE_ROIS

    for stages in range(ALL_STAGES):
        if HEADROOM * images * saved_per_image(stages) + RESERVE_BYTES <= free_bytes:
            return stages
    return ALL_STAGES


def _growth(detector: Detector, part: torch.nn.Module, inputs: torch.Tensor, runtime: Runtime) -> int:
    """Return how many more bytes `part` saves for twice the batch. That leaves out autocast's copies of weights."""
    totals = []
    for batch in (inputs, torch.cat([inputs, inputs])):
        with runtime.autocast(), saved_activations(detector) as sizes:
            output = part(batch)  # While the graph lives, no two saved tensors share an address.
        totals.append(sum(sizes.values()))
        del output
    return totals[1] - totals[0]
