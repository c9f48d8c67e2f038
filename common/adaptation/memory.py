"""Feature memories, and the losses against them."""

import torch
import torch.nn.functional as F
from torch import Tensor

from common.adaptation.state import Resizable
from common.network.heads import EMBEDDING_SIZE
from common.network.numerics import float32, masked_mean
from common.runtime.distributed import gather_rows

# An update keeps a fifth of a row, so what came before its last dozen is below float32's resolution.
MOMENTUM = 0.2
ROUNDS = 12


class Memory(Resizable):
    """Unit vectors, each in a class. Unless `reset` is told otherwise, every row is its own class."""

    rows: Tensor
    classes: Tensor
    sizes: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("rows", torch.zeros(0, EMBEDDING_SIZE))
        self.register_buffer("classes", torch.zeros(0, dtype=torch.int64))
        self.register_buffer("sizes", torch.zeros(0, dtype=torch.int64))

    def __len__(self) -> int:
        return len(self.rows)

    def reset(self, rows: Tensor, classes: Tensor | None = None) -> None:
        """`classes` run from 0 without gaps."""
        self.rows = F.normalize(rows.to(self.rows))
        self.classes = (torch.arange(len(rows)) if classes is None else classes).to(self.classes)
        self.sizes = self.classes.bincount()

    def means(self) -> Tensor:
        """Each class's mean row, not renormalised: a product with it is the mean similarity to its rows."""
        sums = self.rows.new_zeros(len(self.sizes), EMBEDDING_SIZE).index_add_(0, self.classes, self.rows)
        return sums / self.sizes[:, None]

    def classes_of(self, rows: Tensor) -> Tensor:
        """A negative entry stays as it is."""
        return torch.where(rows >= 0, self.classes[rows.clamp(min=0)], rows) if len(self) else rows

    def update(self, embeddings: Tensor, rows: Tensor) -> None:
        """For each rank's embeddings in turn, `m = normalise(0.2 m + 0.8 f)`. A negative row is passed over."""
        if not len(self):
            return
        embeddings, rows = gather_rows(embeddings.detach(), rows)
        rows, order = rows.sort(stable=True)
        embeddings = (1 - MOMENTUM) * embeddings[order]
        # Every entry works out its row's final value, so that nothing here depends on a count from the device.
        last = torch.searchsorted(rows, rows, right=True) - 1
        turns = last - torch.arange(ROUNDS - 1, -1, -1, device=rows.device)[:, None]
        active = (turns >= torch.searchsorted(rows, rows)) & (rows >= 0)
        values = self.rows[rows.clamp(min=0)]
        for turn, own in zip(turns.clamp(min=0), active, strict=True):
            values = torch.where(own[:, None], F.normalize(embeddings[turn].add_(values, alpha=MOMENTUM)), values)
        # The passed-over entries sort first. They repeat the last entry's write.
        writer = torch.where(rows >= 0, last, len(rows) - 1)
        self.rows[rows[writer].clamp(min=0)] = values[writer]


def class_means(vectors: Tensor, classes: Tensor) -> Tensor:
    """The mean of each class's vectors. `classes` run from 0 without gaps."""
    sizes = classes.bincount()
    return vectors.new_zeros(len(sizes), vectors.shape[1]).index_add_(0, classes, vectors) / sizes[:, None]


@float32
def memory_loss(embeddings: Tensor, means: Tensor, classes: Tensor, temperature: float, floor: float) -> Tensor:
    """The mean of `-log(p + floor)` over the (R, D) embeddings whose class is not negative, or 0.

    p is the softmax of the similarities to the (K, D) means, over the temperature. With a floor of 0
    this is the cross-entropy. SpCL's floor of 1e-6 (Ge et al., NeurIPS 2020) mutes badly wrong labels.
    """
    if not len(means):
        return embeddings.sum() * 0
    cross_entropy = F.cross_entropy(embeddings @ means.T / temperature, classes.clamp(min=0), reduction="none")
    return masked_mean(-((-cross_entropy).exp() + floor).log() if floor else cross_entropy, classes >= 0)
