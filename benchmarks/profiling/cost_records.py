"""The cost record: what `benchmarks.cost` leaves for the tables."""

from typing import Any

from benchmarks.runs.records import Stored


class CostRecord(Stored):
    kind = "cost record"

    method: str
    title: str
    recipe: str
    changes: dict[str, Any]
    config: dict[str, Any]

    parameters: int
    inference_parameters: int
    gmacs: float  # of one image's inference
    step_gflop: float  # forward and backward, two to a multiply-add
    # Medians. `samples` has every timing behind them.
    early_step_seconds: float | None  # before pseudo-labels start
    step_seconds: float
    labelling_seconds: float | None  # from detections to memories; the pass over the images is inference
    inference_seconds: float
    samples: dict[str, list[float]]
    peak_memory_gb: float  # CUDA's peak reservation, or on a CPU the process's peak resident size
    saved_activations_gb: float
    host_waits: int  # calls in a step that would wait for a GPU

    image: tuple[int, int]
    inference_proposals: int
    inference_detections: int
    source_identities: int
    target_boxes: int
    hardware: str
    versions: dict[str, str]
    commit: str | None
