"""State that changes size between epochs."""

from typing import Any

from torch import nn


class Resizable(nn.Module):
    """A module whose own buffers take the length that a checkpoint gives them."""

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        for name, buffer in self.named_buffers(recurse=False):
            if (saved := state.get(prefix + name)) is not None and buffer.ndim and saved.ndim:
                setattr(self, name, buffer.new_empty(len(saved), *buffer.shape[1:]))
        super()._load_from_state_dict(state, prefix, *rest)
