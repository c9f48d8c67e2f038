"""The interface of a method that trains nothing, and is only scored."""

from abc import abstractmethod
from typing import Any, ClassVar, Protocol

import torch

from common.data import scenes
from common.evaluation.predictions import Predictions
from common.training.method import Method


class Pipeline(Protocol):
    """A finished model that can be scored."""

    def predict(self, protocol: scenes.Protocol, true_boxes: bool) -> Predictions:
        """Return the detections and embeddings for a protocol. With `true_boxes`, embed the annotated boxes."""

    def settings(self) -> dict[str, Any]:
        """Return all that decides its result, as plain data. A file stands as its name and a hash of its content."""

    def parameters(self) -> int:
        """Return the number of its parameters."""

    def gmacs(self, height: int, width: int) -> tuple[float, tuple[int, int]]:
        """Return the billions of multiply-adds for an image of this size, and the size to which it is resized."""


class UntrainedMethod[ConfigT](Method[ConfigT]):
    """A reference row that needs no source and takes no shared setting. It is never built: `pipeline` stands in."""

    needs = "nothing"
    reference: ClassVar[str]  # why its row lies outside the papers' setting

    @classmethod
    @abstractmethod
    def pipeline(cls, config: ConfigT, device: torch.device) -> Pipeline:
        """Return the model. It is asked for when runs are planned too, so it should load its weights on first use."""
