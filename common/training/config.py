"""The loop's settings."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import PositiveFloat

from common.data.augmentation import AugmentationConfig
from common.network.config import NetworkConfig
from common.runtime.precision import Precision
from common.settings import defaults, setting


@dataclass(frozen=True)
class TrainingConfig(AugmentationConfig):
    epochs: int = setting(20, "epochs to train", ge=1)
    steps_per_epoch: int | None = setting(None, "unless set, one pass over the smaller domain", ge=1)
    batch_size: int = setting(4, "images of each domain in a step, over all devices", ge=1)
    optimizer: Literal["sgd", "adamw"] = setting("sgd", "SGD has momentum 0.9")
    learning_rate: float = setting(0.0024, "the peak learning rate", gt=0)
    pretrained_rate: float = setting(1.0, "the share of the learning rate that pretrained layers get", gt=0, le=1)
    weight_decay: float = setting(5e-4, "weight decay", ge=0)
    clip_norm: float = setting(10.0, "the gradient's norm is clipped to this", gt=0)
    warmup_epochs: float = setting(1.0, "the rate rises from a thousandth over this many epochs", ge=0)
    decay: Literal["step", "cosine"] = setting("step", "how the rate falls after that")
    decay_epoch: int = setting(16, "'step' divides the rate by 10 from this epoch, counting from 0", ge=0)
    zooms: tuple[PositiveFloat, ...] = setting((1.0,), "each batch is scaled by one of these", min_length=1)
    target_fraction: float = setting(1.0, "share of the target's training images to use", gt=0, le=1)
    precision: Precision = setting("auto", "'auto' is half precision where the device has it")


@dataclass(frozen=True)
class ExecutionConfig:
    """How a run is carried out. None of it changes the result, so none is part of the run's identity."""

    workers: int | None = setting(None, "decoding processes; unless set, 0 on a CPU and 4 on a GPU", ge=0)
    recomputed_stages: int = setting(
        3, "backbone stages that run again in the backward pass, to save memory", ge=0, le=3
    )
    activation_checkpointing: bool = setting(False, "do that with all three and with the RoI heads")


# The settings that every method has, by the heading under which `--help` lists them.
SHARED_CONFIGS = {"network": NetworkConfig, "training": TrainingConfig, "execution": ExecutionConfig}


def shared_defaults() -> dict[str, Any]:
    """The default of each shared setting that can change a result."""
    configs = [config for config in SHARED_CONFIGS.values() if config is not ExecutionConfig]
    return {name: value for config in configs for name, value in defaults(config).items()}
