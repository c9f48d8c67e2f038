"""A public detector and a colour histogram, with no training: what a trained method must beat to be of use."""

from dataclasses import asdict
from typing import Any

import torch

from common.inference import off_the_shelf
from common.inference.config import PublicDetectorConfig
from common.inference.public_detector import PublicDetector, recorded_name
from common.training.untrained import Pipeline, UntrainedMethod


class OffTheShelf(UntrainedMethod[PublicDetectorConfig]):
    Config = PublicDetectorConfig
    title = "Off the shelf"
    reference = "uses COCO's labels"

    @classmethod
    def pipeline(cls, config: PublicDetectorConfig, device: torch.device) -> Pipeline:
        return _Pipeline(PublicDetector(config, device))


class _Pipeline(off_the_shelf.OffTheShelf):
    def settings(self) -> dict[str, Any]:
        config = self.detector.config
        return asdict(config) | {"detector": recorded_name(config.detector)}

    def parameters(self) -> int:
        return self.detector.parameters()

    def gmacs(self, height: int, width: int) -> tuple[float, tuple[int, int]]:
        return self.detector.gmacs(height, width), self.detector.input_size(height, width)
