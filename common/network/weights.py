"""Loading weights whole, or not at all."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import nn

from common.runtime.errors import UserError, some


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
