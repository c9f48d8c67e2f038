"""Whether a method computes on this device what it computes with the CPU's plainest kernels."""

import statistics
from contextlib import AbstractContextManager
from dataclasses import replace

import numpy as np
import torch

from benchmarks.checking.findings import Finding
from benchmarks.checking.tiny import tiny_setup
from benchmarks.profiling.rehearsal import Rehearsal
from common.inference.predictor import People
from common.runtime.streams import Streams
from common.training.recipes import Recipe

DRAWS = 3
# Rounding in float32 stays far below these, and a wrong kernel far above.
LOSS_TOLERANCE, GRADIENT_TOLERANCE = 0.01, 0.05
BOX_TOLERANCE_PIXELS, EMBEDDING_TOLERANCE, SCORE_TOLERANCE = 0.5, 0.01, 0.01
# Rounding can swap two boxes of nearly equal score, and with them which one survives NMS.
LEAST_SHARE_OF_DETECTIONS = 0.7


class HostStreams(Streams):
    """Streams that draw on the CPU. A GPU's generator would draw other numbers, and so sample other RoIs."""

    def uniform(self, shape: tuple[int, ...], device: torch.device) -> torch.Tensor:
        return super().uniform(shape, torch.device("cpu")).to(device)


def plain_kernels() -> AbstractContextManager:
    """Switch off oneDNN, so that even on a CPU the reference is computed by other code than training uses."""
    return torch.backends.mkldnn.flags(enabled=False, allow_tf32=None)


def damp_bottlenecks(method: torch.nn.Module) -> None:
    """Scale down ResNet-50's residual branches, which with random weights would blow up every rounding error."""
    for name, parameter in method.named_parameters():
        if ".bn3." in name:
            parameter.data.mul_(0.1)


def check_method(name: str, recipe: Recipe = "small") -> Finding:
    """Compare losses, gradients and detections in float32, and then take a step in the device's usual precision."""
    setup = tiny_setup(name, "fp32", recipe)
    on_device = Rehearsal(setup)
    on_cpu = Rehearsal(replace(setup, runtime=replace(setup.runtime, device=torch.device("cpu"))))
    damp_bottlenecks(on_device.method)
    on_device.skip_to_pseudo_labels()
    on_cpu.skip_to_pseudo_labels()
    on_cpu.method.load_state_dict(on_device.method.state_dict())  # Both get the same weights and pseudo-labels.

    with plain_kernels():
        expected = on_cpu.detect(on_cpu.predictor())
    share = matching_share(on_device.detect(on_device.predictor()), expected)
    loss_errors, gradient_errors = zip(*(_step_errors(on_device, on_cpu, draw) for draw in range(DRAWS)), strict=True)
    # The median forgives a draw in which rounding changed a proposal's rank, and with it the sample of RoIs.
    loss_error, gradient_error = statistics.median(loss_errors), statistics.median(gradient_errors)

    usual = Rehearsal(tiny_setup(name, "auto", recipe))
    usual.skip_to_pseudo_labels()
    usual.step()  # it raises an error unless the losses and gradients are finite

    ok = loss_error <= LOSS_TOLERANCE and gradient_error <= GRADIENT_TOLERANCE and share >= LEAST_SHARE_OF_DETECTIONS
    summary = (
        f"Losses differ from the reference by {loss_error:.1g} and gradients by {gradient_error:.1g}, "
        f"and {share:.0%} of detections match"
    )
    figures = {"loss_error": loss_error, "gradient_error": gradient_error, "matching_detections": share}
    return Finding(ok=ok, summary=summary, figures=figures)


def _step_errors(on_device: Rehearsal, on_cpu: Rehearsal, draw: int) -> tuple[float, float]:
    """Return the largest relative error of a loss, and that of the whole gradient. NaN counts as wholly wrong."""
    losses, gradient = _losses_and_gradient(on_device, draw)
    with plain_kernels():
        true_losses, true_gradient = _losses_and_gradient(on_cpu, draw)
    loss_error = ((losses - true_losses).abs() / true_losses.abs().clamp(min=0.01)).max()
    gradient_error = (gradient - true_gradient).norm() / true_gradient.norm()
    return float(loss_error.nan_to_num(1.0)), float(gradient_error.nan_to_num(1.0))


def _losses_and_gradient(rehearsal: Rehearsal, draw: int) -> tuple[torch.Tensor, torch.Tensor]:
    torch.manual_seed(draw)
    losses = torch.stack(list(rehearsal.method(*rehearsal.batches(), HostStreams(draw)).values()))
    gradients = torch.autograd.grad(losses.sum(), rehearsal.trainer.parameters, allow_unused=True)
    return losses.detach().cpu(), torch.cat([part.flatten() for part in gradients if part is not None]).cpu()


def matching_share(people: People, expected: People) -> float:
    """Return the share of detections that have a twin in box, score and embedding, out of the larger set."""

    def near(values: np.ndarray, true_values: np.ndarray, tolerance: float, norm: float) -> np.ndarray:
        return np.linalg.norm(values[:, None] - true_values, norm, axis=2) <= tolerance

    twins = near(people.boxes, expected.boxes, BOX_TOLERANCE_PIXELS, np.inf)
    twins &= near(people.scores[:, None], expected.scores[:, None], SCORE_TOLERANCE, np.inf)
    twins &= near(people.embeddings, expected.embeddings, EMBEDDING_TOLERANCE, 2)
    return float(twins.any(0).sum() / max(*twins.shape, 1))
