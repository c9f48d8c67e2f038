"""State that changes size between epochs."""

from typing import Any

from torch import nn


class Resizable(nn.Module):
    """A module whose buffers take the shapes that a checkpoint gives them, so that a run can resume with them."""

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        for name, buffer in self.named_buffers(recurse=False):
            if (saved := state.get(prefix + name)) is not None and saved.ndim == buffer.ndim > 0:
                setattr(self, name, buffer.new_empty(saved.shape))
        super()._load_from_state_dict(state, prefix, *rest)
