"""What the machine is, and how fast it takes a full-size step."""

import platform
import statistics
from dataclasses import asdict, replace

import torch

from benchmarks.checking.findings import Finding
from benchmarks.profiling.meters import peak_memory_gb, seconds_of
from benchmarks.profiling.rehearsal import Rehearsal
from benchmarks.runs.setup import Setup
from common.runtime import cuda
from common.runtime.device import choose_runtime
from common.training.hardware import GPU_RECIPES

MAX_TIMED_STEPS, SECONDS_FOR_TIMING = 10, 10


def check_device() -> Finding:
    """A machine without a GPU passes. One with a GPU that torch cannot use fails."""
    runtime, fault = choose_runtime(), cuda.fault()
    figures = {
        "device": runtime.device.type,
        "precision": runtime.precision,
        "system": platform.platform(),
        "threads": torch.get_num_threads(),
        "cuda": torch.version.cuda,
        "cards": [asdict(card) for card in cuda.listed_cards()],
    }
    summary = f"{runtime.hardware}, {runtime.precision}, torch {torch.__version__}"
    if runtime.device.type == "cpu":
        summary += ". There is no GPU, so train with --recipe small or --recipe medium."
    return Finding(ok=fault is None, summary=fault or summary, figures=figures)


def check_speed(setup: Setup, whole_batch: bool) -> Finding:
    """Time a step after pseudo-labels start. Unless `whole_batch`, a CPU takes one full-size image of each domain."""
    runtime = setup.runtime
    if runtime.device.type == "cpu" and setup.recipe in GPU_RECIPES and not whole_batch:
        setup = replace(setup, training=replace(setup.training, batch_size=1))
    rehearsal = Rehearsal(setup, pretrained=False)
    rehearsal.skip_to_pseudo_labels()
    samples: list[float] = []
    try:
        rehearsal.step()
        while len(samples) < MAX_TIMED_STEPS and sum(samples) < SECONDS_FOR_TIMING:
            samples.append(seconds_of(rehearsal.step, runtime))
    except torch.OutOfMemoryError:
        cure = "more GPUs under torchrun" if setup.execution.activation_checkpointing else "--activation-checkpointing"
        return Finding(ok=False, summary=f"The step does not fit into memory. Try {cure}, or a smaller --batch-size.")

    seconds, peak_memory = statistics.median(samples), peak_memory_gb(runtime)
    height, width = rehearsal.workload.training_image
    figures = {
        "method": setup.name,
        "recipe": setup.recipe,
        "batch_size": setup.training.batch_size,
        "image": [height, width],
        "precision": runtime.precision,
        "recomputed_stages": rehearsal.method.detector.backbone.recomputed_stages,
        "step_seconds": seconds,
        "samples": samples,
        "peak_memory_gb": peak_memory,
    }
    summary = (
        f"{seconds:.2f} s and {peak_memory:.1f} GB for {setup.title} in {runtime.precision}, "
        f"with a batch of {setup.training.batch_size} in each domain at {width}x{height}"
    )
    return Finding(ok=True, summary=summary, figures=figures)
