"""One optimisation step, the same for every method."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from common.data.batches import Batch
from common.network.tiny_conv import matrices_kept
from common.runtime import distributed
from common.runtime.device import Runtime
from common.runtime.streams import Streams
from common.training.config import TrainingConfig
from common.training.method import Method


@dataclass(frozen=True)
class Outcome:
    """What came of one step."""

    losses: dict[str, float]  # the mean over the ranks
    applied: bool  # false if the step was skipped
    stop: bool  # whether any rank was asked to stop


def learning_rate(config: TrainingConfig, step: int, steps_per_epoch: int) -> float:
    """Return the rate for a step: a linear warm-up, times the decay."""
    warmup = config.warmup_epochs * steps_per_epoch - 1
    rise = 1e-3 + (1 - 1e-3) * step / warmup if step < warmup else 1.0
    if config.decay == "cosine":
        fall = (1 + math.cos(math.pi * step / (config.epochs * steps_per_epoch))) / 2
    else:
        fall = 0.1 if step // steps_per_epoch >= config.decay_epoch else 1.0
    return config.learning_rate * rise * fall


def parameter_groups(method: Method, parameters: list[nn.Parameter], config: TrainingConfig) -> list[dict[str, Any]]:
    """Return one group, or the new and then the pretrained parameters where their learning rates differ."""
    if config.pretrained_rate == 1:
        return [{"params": parameters}]
    pretrained = set(method.detector.pretrained_parameters())
    return [
        {"params": [parameter for parameter in parameters if parameter not in pretrained]},
        {"params": [parameter for parameter in parameters if parameter in pretrained]},
    ]


class Trainer:
    """Holds a method on its device, with the optimiser and the loss scale of float16."""

    def __init__(self, method: Method, config: TrainingConfig, runtime: Runtime) -> None:
        self.method = method.to(runtime.device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self.config = config
        self.runtime = runtime
        self.model: nn.Module = method
        if distributed.world_size() > 1:
            # Memories are kept equal by `commit`, and BN statistics by averaging.
            self.model = DistributedDataParallel(method, broadcast_buffers=False, find_unused_parameters=True)
        self.parameters = [parameter for parameter in method.parameters() if parameter.requires_grad]
        options: dict[str, Any] = {"lr": config.learning_rate, "weight_decay": config.weight_decay, "fused": True}
        groups = parameter_groups(method, self.parameters, config)
        self.optimizer: torch.optim.Optimizer
        if config.optimizer == "sgd":
            self.optimizer = torch.optim.SGD(groups, momentum=0.9, **options)
            # Fused SGD fails if some parameters get their first gradient later than others.
            for parameter in self.parameters:
                self.optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
        else:
            self.optimizer = torch.optim.AdamW(groups, **options)
        self.scaler = torch.amp.GradScaler(runtime.device.type, enabled=runtime.precision == "fp16")
        self._statistics = distributed.running_statistics(method)
        self._statistics_before = [statistic.clone() for statistic in self._statistics]

    def step(
        self, source: Batch | None, target: Batch | None, streams: Streams, rate: float, stop: bool = False
    ) -> Outcome:
        """Take one step at the learning rate `rate`. `stop` says that this process has been asked to stop.

        A step that is not finite on some rank leaves the weights, BN statistics and memories as they were.
        """
        torch._foreach_copy_(self._statistics_before, self._statistics)
        torch.manual_seed(streams.seed)  # for a method that draws from the global stream
        with matrices_kept(self.method):
            with self.runtime.autocast():
                losses = self.model(source, target, streams)
            values = torch.stack(list(losses.values()))
            self.scaler.scale(values.sum()).backward()
        self.scaler.unscale_(self.optimizer)
        norm = nn.utils.clip_grad_norm_(self.parameters, self.config.clip_norm, foreach=True)

        # One wait for the device tells the losses and what every rank must decide alike.
        health = norm + torch.cat(self._statistics).sum()
        report = torch.cat([values.detach(), health[None], values.new_full((1,), float(stop))])
        *means, healthy, stops = (distributed.total(report) / distributed.world_size()).tolist()
        applied = math.isfinite(sum(means) + healthy)
        if applied:
            for group, share in zip(self.optimizer.param_groups, (1.0, self.config.pretrained_rate), strict=False):
                group["lr"] = share * rate
            self.optimizer.step()
            with torch.no_grad():
                self.method.commit()
        else:
            torch._foreach_copy_(self._statistics, self._statistics_before)
        self.scaler.update()
        self.optimizer.zero_grad()
        return Outcome(dict(zip(losses, means, strict=True)), applied, stops > 0)

    def state_dict(self) -> dict[str, Any]:
        return {"optimizer": self.optimizer.state_dict(), "scaler": self.scaler.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.optimizer.load_state_dict(state["optimizer"])
        self.scaler.load_state_dict(state["scaler"])
