"""From a checkpoint file to its detector."""

from dataclasses import replace
from pathlib import Path

import torch

from common.network.config import NetworkConfig
from common.network.detector import Detector
from common.network.weights import load_state
from common.runtime.errors import UserError
from common.runtime.streams import Streams
from common.settings import build
from common.training.checkpoint import Checkpoint
from methods import METHODS, find_method


def load_detector(path: Path, device: torch.device, method: str | None = None) -> Detector:
    """A checkpoint never makes us import a module: one of a class from elsewhere needs `method` to name it."""
    saved = Checkpoint.load(path)
    if method not in (None, saved.method):
        raise UserError(f"{path}: it holds the method '{saved.method}', not '{method}'")
    if method is None and saved.method not in METHODS:
        raise UserError(f"{path}: it holds the method '{saved.method}'. To import that, name it with --method.")
    kind = find_method(saved.method)
    network = replace(build(NetworkConfig, saved.config), weights="none")
    detector = kind.build_detector(build(kind.Config, saved.config), network, Streams(0))
    state = {key.removeprefix("detector."): value for key, value in saved.state.items() if key.startswith("detector.")}
    load_state(detector, state, path)
    return detector.to(device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
