"""A memory of embeddings, and the re-identification loss against it."""

import torch
import torch.nn.functional as F
from torch import Tensor

from common.adaptation.state import Resizable
from common.network.numerics import float32, masked_mean
from common.runtime.distributed import gather_rows

# An update keeps a fifth of a row, so whatever came before its last dozen updates is below float32's resolution.
MOMENTUM = 0.2
UPDATES_THAT_COUNT = 12
# SpCL (Ge et al., NeurIPS 2020) adds this to a label's probability, which mutes the labels that are badly wrong.
SPCL_FLOOR = 1e-6


class Memory(Resizable):
    """N unit vectors, each of which belongs to a class. It is empty until `reset` fills it."""

    rows: Tensor  # (N, D)
    classes: Tensor  # (N,) each row's class
    sizes: Tensor  # (K,) each class's number of rows

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("rows", torch.zeros(0, 0))
        self.register_buffer("classes", torch.zeros(0, dtype=torch.int64))
        self.register_buffer("sizes", torch.zeros(0, dtype=torch.int64))

    def __len__(self) -> int:
        return len(self.rows)

    def reset(self, rows: Tensor, classes: Tensor | None = None) -> None:
        """Replace the content by these (N, D) rows, normalised.

        The (N,) classes are numbered from 0 without gaps. Unless they are given, every row is a class of its own.
        """
        self.rows = F.normalize(rows.to(self.rows))
        self.classes = (torch.arange(len(rows)) if classes is None else classes).to(self.classes)
        self.sizes = self.classes.bincount()

    def means(self) -> Tensor:
        """Return the (K, D) class means. They are not normalised, so a product with one is a mean similarity."""
        return class_means(self.rows, self.classes, self.sizes)

    def classes_of(self, rows: Tensor) -> Tensor:
        """Return the class of each of these row numbers. A negative number stays as it is."""
        return look_up(self.classes, rows)

    def update(self, embeddings: Tensor, rows: Tensor) -> None:
        """Move rows towards (R, D) embeddings, one after another: `row = normalise(0.2 row + 0.8 embedding)`.

        `rows` (R,) names each embedding's row, or is negative for none. The embeddings of all processes take part.
        """
        if not len(self):
            return
        embeddings, rows = gather_rows(embeddings.detach(), rows)
        rows, order = rows.sort(stable=True)
        embeddings = (1 - MOMENTUM) * embeddings[order]
        # Every entry works out its row's final value, so that nothing here waits for a count from the device.
        last = torch.searchsorted(rows, rows, right=True) - 1
        turns = last - torch.arange(UPDATES_THAT_COUNT - 1, -1, -1, device=rows.device)[:, None]
        takes_turn = (turns >= torch.searchsorted(rows, rows)) & (rows >= 0)
        values = self.rows[rows.clamp(min=0)]
        for turn, moves in zip(turns.clamp(min=0), takes_turn, strict=True):
            values = torch.where(moves[:, None], F.normalize(embeddings[turn].add_(values, alpha=MOMENTUM)), values)
        # The entries without a row sort first. They repeat the last entry's write.
        writer = torch.where(rows >= 0, last, len(rows) - 1)
        self.rows[rows[writer].clamp(min=0)] = values[writer]


def look_up(table: Tensor, positions: Tensor) -> Tensor:
    """Return `table[positions]`, except that a negative position, such as the background's, stays as it is."""
    return torch.where(positions >= 0, table[positions.clamp(min=0)], positions) if len(table) else positions


def class_means(vectors: Tensor, classes: Tensor, sizes: Tensor | None = None) -> Tensor:
    """Return the (K, D) means of (N, D) vectors, whose (N,) classes are numbered from 0 without gaps.

    Counting the classes waits for the device, so a caller that knows their (K,) sizes passes them.
    """
    sizes = classes.bincount() if sizes is None else sizes
    return vectors.new_zeros(len(sizes), vectors.shape[1]).index_add_(0, classes, vectors) / sizes[:, None]


@float32
def memory_loss(embeddings: Tensor, means: Tensor, classes: Tensor, temperature: float, floor: float) -> Tensor:
    """Return the mean of `-log(p + floor)` over the (R, D) embeddings whose (R,) class is not negative, or 0.

    p is the class's share in the softmax of an embedding's similarities to the (K, D) means, divided by the
    temperature. With a floor of 0 this is the cross-entropy.
    """
    if not len(means):
        return embeddings.sum() * 0
    cross_entropy = F.cross_entropy(embeddings @ means.T / temperature, classes.clamp(min=0), reduction="none")
    return masked_mean(-((-cross_entropy).exp() + floor).log() if floor else cross_entropy, classes >= 0)
