"""Random streams, named by their purpose."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


class Streams:
    """A node in a tree of seeds: `Streams(seed).child("step", 17).child("source", "anchors")`.

    A stream depends on its path alone. So switching one part on does not reshuffle the others,
    and a resumed run needs no generator state.
    """

    def __init__(self, *path: int | str) -> None:
        self.path = path

    def child(self, *names: int | str) -> "Streams":
        """Return the node below this one that `names` lead to."""
        return type(self)(*self.path, *names)

    @property
    def seed(self) -> int:
        return int.from_bytes(hashlib.sha256(repr(self.path).encode()).digest()[:7])

    def numpy(self) -> np.random.Generator:
        """Return a new generator, which starts at this node's seed."""
        return np.random.default_rng(self.seed)

    def uniform(self, shape: tuple[int, ...], device: torch.device) -> torch.Tensor:
        """Return numbers in [0, 1). The same node gives the same numbers every time."""
        return torch.rand(shape, device=device, generator=torch.Generator(device).manual_seed(self.seed))

    @contextmanager
    def initialising(self) -> Iterator[None]:
        """Modules built inside draw their weights from this stream."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.seed)
            yield
