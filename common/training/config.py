"""The loop's settings."""

from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from pydantic import PositiveFloat

from common.data.augmentation import AugmentationConfig
from common.network.config import NetworkConfig
from common.runtime.precision import Precision
from common.settings import defaults, setting


@dataclass(frozen=True)
class TrainingConfig(AugmentationConfig):
    epochs: int = setting(20, "the number of epochs to train", ge=1)
    steps_per_epoch: int | None = setting(
        None, "the number of steps in an epoch; unless set, one pass over the smaller domain", ge=1
    )
    batch_size: int = setting(4, "the number of images of each domain in a step, summed over all devices", ge=1)
    optimizer: Literal["sgd", "adamw"] = setting("sgd", "the optimiser: SGD with a momentum of 0.9, or AdamW")
    learning_rate: float = setting(0.0024, "the learning rate at its peak", gt=0)
    pretrained_rate: float = setting(1.0, "the share of the learning rate that pretrained layers get", gt=0, le=1)
    weight_decay: float = setting(5e-4, "the optimiser's weight decay", ge=0)
    clip_norm: float = setting(10.0, "a gradient with a larger norm is scaled down to this norm", gt=0)
    warmup_epochs: float = setting(
        1.0, "the learning rate rises from a thousandth of its peak over this many epochs", ge=0
    )
    decay: Literal["step", "cosine"] = setting(
        "step", "how the learning rate falls: to a tenth at --decay-epoch, or along a cosine to zero"
    )
    decay_epoch: int = setting(
        16, "with --decay step, the first epoch with a tenth of the learning rate, counting from 0", ge=0
    )
    zooms: tuple[PositiveFloat, ...] = setting(
        (1.0,), "each training batch is scaled by one of these factors, drawn at random", min_length=1
    )
    target_fraction: float = setting(
        1.0, "the share of the target's training images that is used; the seed draws them", gt=0, le=1
    )
    precision: Precision = setting(
        "auto", "the floating-point precision of the network; auto is half precision where the device has it"
    )
    init: str | None = setting(
        None, "start from the detector of a finished run: its folder, or its checkpoint", metavar="CHECKPOINT"
    )


@dataclass(frozen=True)
class ExecutionConfig:
    """How a run is carried out and watched. None of these settings is part of the run's identity."""

    workers: int | None = setting(
        None, "the number of processes that load images; unless set, 0 on a CPU and 4 on a GPU", ge=0
    )
    recomputed_stages: int | None = setting(
        None,
        "how many backbone stages run again in the backward pass, which saves memory and costs time. Unless set, "
        "a GPU recomputes as few as its free memory allows, and a CPU all three",
        ge=0,
        le=3,
    )
    activation_checkpointing: bool = setting(
        False, "save the most memory, by running the whole backbone and the RoI heads again in the backward pass"
    )
    eval_every: int | None = setting(
        None, "score the model on the target's validation split every N epochs, and record the curve", ge=1
    )
    logger: tuple[str, ...] = setting(
        (), "also send the run's losses and scores to mlflow, wandb or your own package.module:Class", metavar="NAME"
    )
    resume_anyway: bool = setting(
        False, "continue a stopped run although its code, precision, test split or number of processes has changed"
    )


# The settings that every method has, by the heading under which `--help` lists them.
SHARED_CONFIGS = {"network": NetworkConfig, "training": TrainingConfig, "execution": ExecutionConfig}


@cache
def shared_defaults() -> dict[str, Any]:
    """The default of each shared setting that can change a result."""
    configs = [config for config in SHARED_CONFIGS.values() if config is not ExecutionConfig]
    return {name: value for config in configs for name, value in defaults(config).items()}
