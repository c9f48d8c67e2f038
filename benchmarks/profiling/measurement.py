"""Measuring one method's cost."""

import statistics
from dataclasses import asdict, replace

from torch.utils.flop_counter import FlopCounterMode

from benchmarks.profiling.cost_records import CostRecord
from benchmarks.profiling.counting import HostWaits
from benchmarks.profiling.meters import peak_memory_gb, timings
from benchmarks.profiling.rehearsal import Rehearsal
from benchmarks.runs import provenance
from benchmarks.runs.setup import Setup
from common.inference import complexity
from common.runtime.device import choose_runtime


def time_training(rehearsal: Rehearsal, repeats: int) -> dict[str, list[float]]:
    """Time a step before pseudo-labels start, a labelling and a later step, as far as the method has them."""
    runtime, epochs = rehearsal.setup.runtime, rehearsal.setup.training.epochs
    samples = {}
    if rehearsal.awaits_pseudo_labels:
        samples["early_step"] = timings(rehearsal.step, repeats, runtime)
    rehearsal.skip_to_pseudo_labels()
    if rehearsal.has_pseudo_labels:  # the first labelling is over, and the later ones are the usual case
        later = rehearsal.workload.epoch(epochs)
        samples["labelling"] = timings(lambda: rehearsal.method.prepare_epoch(later), min(repeats, 3), runtime)
    return samples | {"step": timings(rehearsal.step, repeats, runtime)}


def measure(setup: Setup, repeats: int) -> CostRecord:
    """Measure the method of `setup`. Call this in a fresh process, because the peak of memory is the process's."""
    runtime = choose_runtime(setup.runtime.precision)  # this sets the new process's switches
    rehearsal = Rehearsal(replace(setup, runtime=runtime))
    method, workload = rehearsal.method, rehearsal.workload
    samples = time_training(rehearsal, repeats)
    peak_memory = peak_memory_gb(runtime)
    with FlopCounterMode(display=False) as flops, complexity.saved_activations(method) as saved, HostWaits() as waits:
        rehearsal.step()

    predictor = rehearsal.predictor()
    samples["inference"] = timings(lambda: rehearsal.detect(predictor), repeats, runtime)
    stage1_rois: list[int] = []
    predictor.detector.scorer.register_forward_pre_hook(lambda _, inputs: stage1_rois.append(len(inputs[0])))
    detections = len(rehearsal.detect(predictor).scores)

    medians = {name: statistics.median(seconds) for name, seconds in samples.items()}
    settings = setup.recorded_settings() | asdict(setup.execution)
    settings["recomputed_stages"] = method.detector.backbone.recomputed_stages  # as chosen for this device
    return CostRecord(
        method=setup.name,
        title=setup.title,
        recipe=setup.recipe,
        changes=setup.changes(settings),
        config=settings,
        parameters=complexity.parameters(method),
        inference_parameters=complexity.inference_parameters(method.detector),
        gmacs=complexity.inference_gmacs(method.detector, workload.image),
        step_gflop=flops.get_total_flops() / 1e9,
        early_step_seconds=medians.get("early_step"),
        step_seconds=medians["step"],
        labelling_seconds=medians.get("labelling"),
        inference_seconds=medians["inference"],
        samples=samples,
        peak_memory_gb=peak_memory,
        saved_activations_gb=sum(saved.values()) / 1e9,
        host_waits=waits.calls.total(),
        image=workload.image,
        inference_proposals=stage1_rois[0],
        inference_detections=detections,
        source_identities=workload.sizes.source_identities,
        target_boxes=workload.sizes.target_boxes,
        hardware=runtime.hardware,
        versions=provenance.versions(),
        commit=provenance.commit(),
    )
