"""Measuring one method's cost, with the trainer and the predictor that runs use."""

import math
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import asdict

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.profiling import counting
from benchmarks.profiling.cost_records import CostRecord
from benchmarks.profiling.workload import Workload
from benchmarks.runs import provenance
from benchmarks.runs.setup import Setup
from common.inference import complexity
from common.inference.predictor import People, Predictor
from common.runtime.device import Runtime, choose_runtime
from common.runtime.errors import UserError
from common.runtime.streams import Streams


def timings(work: Callable[[], object], repeats: int, runtime: Runtime) -> list[float]:
    """Wall-clock seconds of each call, after one that is not counted."""
    seconds = []
    for _ in range(1 + repeats):
        runtime.synchronise()
        started = time.perf_counter()
        work()
        runtime.synchronise()
        seconds.append(time.perf_counter() - started)
    return seconds[1:]


def peak_memory_gb(runtime: Runtime) -> float:
    if runtime.device.type == "cuda":
        return torch.cuda.max_memory_reserved(runtime.device) / 1e9
    import resource  # not on Windows

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def measure(setup: Setup, repeats: int) -> CostRecord:
    """Call it in a process of its own: the peak of memory is the process's."""
    runtime, trainer = choose_runtime(setup.runtime.precision), setup.trainer(seed=0)
    method, work = trainer.method, Workload(setup, trainer.method.detector)
    adapts = method.needs == "target images"
    annotations = method.prepare_epoch(work.epoch(0))

    def step() -> None:
        """At a rate of 0, so that every step does the same work. float16 first finds its loss scale."""
        for _ in range(20):
            source = work.batch(labelled=True) if method.wants_source else None
            target = work.batch(labelled=annotations is not None) if adapts and method.wants_target else None
            outcome = trainer.step(source, target, Streams(0), rate=0.0)
            if outcome.applied:
                return
        raise UserError(f"{setup.title}: no step is finite. The losses are {outcome.losses}.")

    samples = {}
    if adapts and annotations is None:
        samples["early_step"] = timings(step, repeats, runtime)
        # The first epoch that brings pseudo-annotations, and then the one after, which is the usual case.
        for index in range(1, setup.training.epochs):
            if (annotations := method.prepare_epoch(work.epoch(index))) is not None:
                break
        else:
            del samples["early_step"]
    if annotations is not None:
        later = work.epoch(setup.training.epochs)
        samples["labelling"] = timings(lambda: method.prepare_epoch(later), min(repeats, 3), runtime)
    samples["step"] = timings(step, repeats, runtime)
    peak = peak_memory_gb(runtime)
    with (
        FlopCounterMode(display=False) as flops,
        complexity.saved_activations(method) as saved,
        counting.HostWaits() as waits,
    ):
        step()

    predictor = Predictor(method.detector, runtime.dtype)

    def infer() -> People:
        batch = work.batch(labelled=False, count=1)
        found = predictor.candidates(batch, predictor.features(batch), -math.inf, limit=complexity.DETECTIONS)[0]
        found.suppressed()
        return found

    samples["inference"] = timings(infer, repeats, runtime)
    stage1_rois: list[int] = []
    predictor.detector.scorer.register_forward_pre_hook(lambda _, inputs: stage1_rois.append(len(inputs[0])))
    detections = len(infer().scores)

    medians = {name: statistics.median(seconds) for name, seconds in samples.items()}
    settings = setup.recorded_settings() | asdict(setup.execution)
    return CostRecord(
        method=setup.name,
        title=setup.title,
        recipe=setup.recipe,
        changes=setup.changes(settings),
        config=settings,
        parameters=complexity.parameters(method),
        inference_parameters=complexity.inference_parameters(method.detector),
        gmacs=complexity.fvcore_gmacs(method.detector, work.image),
        step_gflop=flops.get_total_flops() / 1e9,
        early_step_seconds=medians.get("early_step"),
        step_seconds=medians["step"],
        labelling_seconds=medians.get("labelling"),
        inference_seconds=medians["inference"],
        samples=samples,
        peak_memory_gb=peak,
        saved_activations_gb=sum(saved.values()) / 1e9,
        host_waits=waits.calls.total(),
        image=work.image,
        inference_proposals=stage1_rois[0],
        inference_detections=detections,
        source_identities=work.sizes.source_identities,
        target_boxes=work.sizes.target_boxes,
        hardware=runtime.hardware,
        versions=provenance.versions(),
        commit=provenance.commit(),
    )
