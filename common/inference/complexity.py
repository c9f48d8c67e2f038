"""Counting a model's parameters, the activations that it saves, and the multiply-adds of its inference."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from common.data.batches import Batch, padded
from common.inference.predictor import Predictor
from common.network.boxes import RoIs
from common.network.detector import Detector
from common.network.norm import DomainNorm
from common.network.pooling import roi_align

DETECTIONS = 10  # RoIs in stage 2, wherever inference is counted or timed


def parameters(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


def inference_parameters(detector: Detector) -> int:
    """Count the detector's parameters, with only one of its two BN branches."""
    unused = sum(parameters(norm.target) for norm in detector.modules() if isinstance(norm, DomainNorm))
    return parameters(detector) - unused


@contextmanager
def saved_activations(module: nn.Module) -> Iterator[dict[int, int]]:
    """Collect the bytes of each storage that autograd keeps for the backward pass, apart from `module`'s weights."""
    weights = {tensor.untyped_storage().data_ptr() for tensor in (*module.parameters(), *module.buffers())}
    sizes: dict[int, int] = {}
    counting = True

    def pack(tensor: Tensor) -> Tensor:
        storage = tensor.untyped_storage()
        if counting and storage.data_ptr() not in weights:
            sizes[storage.data_ptr()] = storage.nbytes()
        return tensor.detach()

    def unpack(tensor: Tensor) -> Tensor:
        nonlocal counting
        counting = False  # the backward pass has begun
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(pack, unpack):
        yield sizes


class FixedInference(nn.Module):
    """One image's inference with full sets of proposals and detections, whatever the weights would find.

    It is the network as the papers define it, without our shortcut in the RoI heads.
    """

    def __init__(self, detector: Detector, size: tuple[int, int]) -> None:
        super().__init__()
        self.detector = Predictor(detector, torch.float32).detector
        self.size = size

    def example(self) -> Tensor:
        return torch.zeros(1, 3, *padded(self.size), device=self.detector.rpn.shapes.device)

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        detector, config = self.detector, self.detector.config
        features = detector.features(Batch(images, [self.size], np.ones((1, 4), np.float32)))
        boxes = detector.rpn.score_anchors(features, config.test_proposals)[0][0]
        pooled = roi_align(features, RoIs(boxes, boxes.new_zeros(len(boxes), dtype=torch.int64)), config.roi_size)
        vectors = detector.stage2(pooled[:DETECTIONS])
        embedded = detector.embed(pooled[:DETECTIONS], vectors)
        return *detector.scorer(detector.stage1(pooled)), detector.refiner(vectors), *embedded


def inference_gmacs(detector: Detector, size: tuple[int, int]) -> float:
    """Count the billions of multiply-adds for an image of this size with torch's counter."""
    model = FixedInference(detector, size)
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        model(model.example())
    return counter.get_total_flops() / 2e9
