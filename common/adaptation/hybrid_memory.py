"""The hybrid memory (Ge et al., NeurIPS 2020), in which both domains' people are classes side by side."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from common.adaptation.memory import SPCL_FLOOR, Memory, memory_loss
from common.clustering.clusterers import singletons_apart


@dataclass(frozen=True)
class HybridMemory:
    """Classifies an embedding among source identities, target clusters, target singletons and hard negatives.

    It reads and writes memories that belong to the method, which saves them.

    Args:
        source: A row for each source identity.
        target: A row for each pseudo-box, then one for each hard negative.
        temperature: The temperature of the softmax.
        floor: What `memory_loss` adds to a label's probability.
        proxies: If it is given, training reads and updates one row for each target class there, as DSCA does.
            The rows of `target` then keep the features that were extracted, for the next labelling.
    """

    source: Memory
    target: Memory
    temperature: float
    floor: float = SPCL_FLOOR
    proxies: Memory | None = None

    def rebuild(self, features: Tensor, clusters: np.ndarray, negatives: Tensor) -> dict[str, int]:
        """Replace the target's part, and return counts for the log.

        `features` (N, D) and `clusters` (N,) describe the pseudo-boxes, with -1 for a singleton. Each of the
        (M, D) hard negatives becomes a class of its own, as each singleton does.
        """
        classes = singletons_apart(np.concatenate([clusters, np.full(len(negatives), -1)]))
        self.target.reset(torch.cat([features, negatives]), torch.from_numpy(classes))
        if self.proxies is not None:
            means = self.target.means()
            self.proxies.reset(means)
            self.proxies.rows = means  # As in DSCA's release, a proxy has unit length only from its first update.
        return {
            "clusters": int(clusters.max(initial=-1)) + 1,
            "singletons": int((clusters < 0).sum()),
            "hard negatives": len(negatives),
        }

    def class_vectors(self) -> Tensor:
        """Return a (K, D) vector for each class, the source's first."""
        if not len(self.target):
            return self.source.rows
        of_target = self.target.means() if self.proxies is None else self.proxies.rows
        return torch.cat([self.source.rows, of_target]) if len(self.source) else of_target

    def classes_of(self, boxes: Tensor) -> Tensor:
        """Return the class of each of these pseudo-box numbers. A negative number stays as it is."""
        classes = self.target.classes_of(boxes)
        return torch.where(classes >= 0, classes + len(self.source), classes)

    def source_loss(self, embeddings: Tensor, identities: Tensor) -> Tensor:
        """Return the re-ID loss of (R, D) source embeddings. Those with a negative identity are left out."""
        return memory_loss(embeddings, self.class_vectors(), identities, self.temperature, self.floor)

    def target_loss(self, embeddings: Tensor, boxes: Tensor) -> Tensor:
        """Return the re-ID loss of (R, D) target embeddings, given each one's pseudo-box number."""
        return memory_loss(embeddings, self.class_vectors(), self.classes_of(boxes), self.temperature, self.floor)

    def update_target(self, embeddings: Tensor, boxes: Tensor) -> None:
        """Move each pseudo-box's row, or its class's proxy, towards its embeddings."""
        if self.proxies is None:
            self.target.update(embeddings, boxes)
        else:
            self.proxies.update(embeddings, self.target.classes_of(boxes))
