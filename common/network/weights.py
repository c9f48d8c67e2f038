"""Loading weights whole, or not at all."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import timm
from torch import nn

from common.runtime.errors import UserError, reading, some

# Training code saves a classifier inside its own wrappers: DataParallel, torch.compile, MoCo v1 to v3, and
# re-ID and detection toolboxes. A file's weights outside such a prefix belong to the wrapper.
WRAPPER_PREFIXES = ("module.", "_orig_mod.", "encoder_q.", "base_encoder.", "backbone.")


def load_state(module: nn.Module, state: Mapping[str, Any], origin: Path) -> None:
    """Load all of `state` into all of `module`, or say which keys do not fit."""
    try:
        result = module.load_state_dict(state, strict=False)
    except RuntimeError as error:
        mismatches = str(error).split("\n\t")[1:]
        raise UserError(f"{origin}: its weights do not fit: {some(mismatches)}") from error
    faults = {"lacks": result.missing_keys, "has the unknown keys": result.unexpected_keys}
    if listed := [f"it {fault} {some(keys, 20)}" for fault, keys in faults.items() if keys]:
        raise UserError(f"{origin}: its weights do not fit: {'; '.join(listed)}")


def load_classifier_weights(model: Any, path: Path, backbone: str) -> None:
    """Load a file into a timm model that was built without its classification layer."""
    with reading(path, f"file of {backbone} weights"):
        state = _unwrapped(timm.models.load_state_dict(str(path), weights_only=True))
    layers = model.pretrained_cfg["classifier"]
    classifier = tuple(f"{layer}." for layer in ([layers] if isinstance(layers, str) else layers))
    load_state(model, {key: value for key, value in state.items() if not key.startswith(classifier)}, path)


def _unwrapped(state: dict[str, Any]) -> dict[str, Any]:
    for prefix in WRAPPER_PREFIXES:
        if inside := {key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)}:
            return _unwrapped(inside)
    return state
