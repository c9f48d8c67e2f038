"""Loading the detector of a checkpoint, to evaluate it, search with it or export it."""

from dataclasses import replace
from pathlib import Path

import torch

from benchmarks.runs.setup import named_method
from common.network.config import NetworkConfig
from common.network.detector import Detector
from common.network.weights import load_state
from common.runtime.errors import UserError
from common.runtime.streams import Streams
from common.settings import build
from common.training.checkpoint import Checkpoint
from common.training.method import Method
from methods import METHODS, REFERENCE_METHODS


def load_detector(path: Path, device: torch.device, method: str | type[Method] | None = None) -> Detector:
    """A checkpoint never makes us import a module, so one of a class from elsewhere needs `method` to give it.

    The class may have moved since, as from a notebook to a file, but must have kept its name.
    """
    saved = Checkpoint.load(path)
    if method is None and saved.method not in METHODS | REFERENCE_METHODS:
        raise UserError(f"{path}: it holds the method '{saved.method}'. To import that, name it with --method.")
    name = method if isinstance(method, str) else named_method(method or saved.method)[0]
    if name.rpartition(":")[2] != saved.method.rpartition(":")[2]:
        raise UserError(f"{path}: it holds the method '{saved.method}', not '{name}'")
    _, kind = named_method(method or saved.method)
    network = replace(build(NetworkConfig, saved.config), weights="none")
    detector = kind.build_detector(build(kind.Config, saved.config), network, Streams(0))
    load_state(detector, saved.detector_state(), path)
    return detector.to(device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
