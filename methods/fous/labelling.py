"""Labels from prototypes, and the loss that tolerates their noise."""

import torch
import torch.nn.functional as F
from torch import Tensor

from common.adaptation.memory import Memory, class_means
from common.adaptation.state import Resizable
from common.network.numerics import float32, masked_mean


class Prototypes(Resizable):
    """One set of prototypes, each pseudo-box's label in it, and its cluster memory."""

    vectors: Tensor
    labels: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("vectors", torch.zeros(0, 0))
        self.register_buffer("labels", torch.zeros(0, dtype=torch.int64))
        self.memory = Memory()

    def assign(self, features: Tensor) -> None:
        """Eq. 12-15: each feature takes its nearest prototype, which becomes the mean of its members and itself."""
        if not len(self.vectors):
            return
        # On the host, where sums have a fixed order, so that every rank ends with the same memory.
        features, vectors = features.cpu(), self.vectors.cpu()
        lengths = vectors.square().sum(1)
        labels = torch.cat([torch.addmm(lengths, part, vectors.T, alpha=-2).argmin(1) for part in features.split(4096)])
        vectors = class_means(torch.cat([vectors, features]), torch.cat([torch.arange(len(vectors)), labels]))
        self.labels, self.vectors = labels.to(self.labels), vectors.to(self.vectors)
        self.memory.reset(self.vectors)


@float32
def neighbour_loss(
    embeddings: Tensor, rows: Tensor, boxes: Tensor, temperature: float, similarity: float, weight: float
) -> Tensor:
    """Eq. 17: the mean of `-sum_j w_ij log softmax(f m / temperature)_j` over embeddings with a row of their own.

    `embeddings` is (R, D), `rows` (N, D) has one for each pseudo-box, and `boxes` (R,) names each embedding's.
    `w_ii` is 1. If k > 1 rows are more similar than `similarity`, each of them but i gets `weight / k`.
    """
    similarities = embeddings @ rows.T
    near = similarities.detach() > similarity
    count = near.sum(1, keepdim=True)
    weights = (near * torch.where(count > 1, weight / count, 0)).scatter_(1, boxes.clamp(min=0)[:, None], 1.0)
    return masked_mean(-(weights * F.log_softmax(similarities / temperature, 1)).sum(1), boxes >= 0)
