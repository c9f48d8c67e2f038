"""Settings that several methods share."""

import math
from dataclasses import dataclass
from typing import Any

from common.settings import setting
from common.training.recipes import Recipe, Transfer


@dataclass(frozen=True)
class SourceTrainingConfig:
    temperature: float = setting(0.05, "of the softmax over a memory", gt=0)


@dataclass(frozen=True)
class SelfTrainingConfig(SourceTrainingConfig):
    image_alignment: bool = setting(True, "the discriminator on the backbone's map")
    instance_alignment: bool = setting(True, "the two discriminators on RoIs")
    consistency: bool = setting(True, "the term that ties those two levels together, if both are on")
    alignment_rois: int = setting(32, "RoIs an image for alignment; the releases draw 128", ge=1)
    detection_share: float = setting(0.5, "lambda: the detection discriminator's share", ge=0, le=1)
    start_epoch: int = setting(8, "the first epoch with pseudo-labels, counting from 0", ge=0)
    confidence: float = setting(0.98, "the score that makes a detection a pseudo-box", late=True, gt=0, le=1)
    box_memory: bool = setting(True, "blend each pseudo-box with last epoch's", late=True)
    target_detection_weight: float = setting(0.1, "of the detection losses on pseudo-boxes", late=True, ge=0)
    target_reid_weight: float = setting(0.1, "of the target's re-ID loss", late=True, ge=0)


def detection_share(transfer: Transfer) -> float:
    """`sigmoid(4 sign(Nt - Ns) (max / min - 1))`: a larger target leans on detection, a smaller on re-ID."""
    sizes = (transfer.source_images, transfer.target_images)
    lean = math.copysign(4 * (max(sizes) / min(sizes) - 1), sizes[1] - sizes[0])
    return (1 + math.tanh(lean / 2)) / 2


def self_training_settings(recipe: Recipe, transfer: Transfer) -> dict[str, Any]:
    settings: dict[str, Any] = {"detection_share": round(detection_share(transfer), 4)}
    if recipe == "small":
        return settings | {"alignment_rois": 4, "start_epoch": 2, "confidence": 0.7, "target_reid_weight": 0.5}
    return settings | {
        "start_epoch": transfer.choose(8, 1),
        "confidence": transfer.choose(0.98, 0.95),
        "target_reid_weight": transfer.choose(0.1, 0.5),
    }
