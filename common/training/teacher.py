"""A teacher: a copy of the detector whose weights are a running average of the trained ones."""

import copy
from typing import Self

import torch
from torch import Tensor, nn

from common.network.detector import Detector


class Teacher(nn.Module):
    """The mean teacher of Tarvainen and Valpola (NeurIPS 2017).

    A method makes one in its `__init__` and keeps it as an attribute. `Method` then updates it after every
    successful step, and it is saved and resumed with the rest. `teacher.detector` takes no gradient and is
    always in eval mode.

    Args:
        student: The detector that is trained.
        momentum: The share of its own weights that the teacher keeps at each step. It is lower at first, so
            that the untrained weights are soon forgotten: after t steps it is at most `t / (t + 9)`.
        labels: Whether the teacher labels the target, in the student's place.
        scored: Whether the teacher is the model that is saved and scored.
    """

    def __init__(self, student: Detector, momentum: float = 0.99, *, labels: bool = True, scored: bool = True) -> None:
        super().__init__()
        self.detector = copy.deepcopy(student).requires_grad_(False).eval()
        self.momentum = momentum
        self.labels = labels
        self.scored = scored
        self.steps = 0

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def get_extra_state(self) -> Tensor:
        return torch.tensor(self.steps)

    def set_extra_state(self, state: Tensor) -> None:
        self.steps = int(state)

    @torch.no_grad()
    def follow(self, student: Detector) -> None:
        """Move the weights and the BN statistics one step towards the student's."""
        momentum = min(self.momentum, self.steps / (self.steps + 9))
        average = torch.optim.swa_utils.get_ema_multi_avg_fn(momentum)
        average(_averaged_tensors(self.detector), _averaged_tensors(student), None)
        self.detector.tested_with = student.tested_with
        self.steps += 1


def _averaged_tensors(detector: Detector) -> list[Tensor]:
    return [tensor for tensor in (*detector.parameters(), *detector.buffers()) if tensor.is_floating_point()]
