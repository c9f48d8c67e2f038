"""Exact nearest neighbours among unit vectors."""

import importlib.util
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from common.runtime.errors import UserError

Backend = Literal["torch", "faiss"]
SIMILARITIES_AT_ONCE = 2**25
GROUP = 32


def require_backend(backend: Backend) -> None:
    if backend == "faiss" and importlib.util.find_spec("faiss") is None:
        raise UserError("--neighbour-search faiss: faiss is not installed. Install the extra faiss-cpu or faiss-gpu.")


def nearest(features: Tensor, count: int, backend: Backend = "torch") -> np.ndarray:
    """Return each point's `min(count, N)` nearest points, in order. It comes first itself, even among equals."""
    count = min(count, len(features))
    neighbours = _with_faiss(features, count) if backend == "faiss" else _with_torch(features, count)
    itself = np.arange(len(features))[:, None]
    others = np.take_along_axis(neighbours, np.argsort(neighbours == itself, axis=1, kind="stable"), 1)
    return np.concatenate([itself, others[:, : count - 1]], 1)


def _with_torch(features: Tensor, count: int) -> np.ndarray:
    """The best `count` lie in the `count` groups of highest maximum, so top-k sees a fraction of each row."""
    total = len(features)
    points = F.pad(features, (0, 0, 0, -total % GROUP))
    members = torch.arange(GROUP, device=features.device)
    neighbours = []
    for queries in features.split(max(SIMILARITIES_AT_ONCE // total, 256)):
        similarity = _products(points, queries)  # (points, queries), so that the maximum runs along memory
        similarity[total:] = -torch.inf
        peaks = similarity.view(-1, GROUP, len(queries)).amax(1).T.contiguous()
        groups = peaks.topk(min(count, peaks.shape[1]), sorted=False).indices
        candidates = (groups[..., None] * GROUP + members).flatten(1)
        neighbours.append(candidates.gather(1, similarity.T.gather(1, candidates).topk(count).indices))
    return torch.cat(neighbours).cpu().numpy()


def _products(points: Tensor, queries: Tensor) -> Tensor:
    if points.is_cuda:
        return points @ queries.T
    # The same product as a 1x1 convolution goes to oneDNN, which is twice as fast as MKL on AMD processors.
    return F.conv2d(points[None, None].permute(0, 3, 1, 2), queries[..., None, None])[0, :, 0].T.contiguous()


def _with_faiss(features: Tensor, count: int) -> np.ndarray:
    require_backend("faiss")
    import faiss

    points = features.cpu().numpy()
    index: faiss.Index = faiss.IndexFlatIP(points.shape[1])
    if faiss.get_num_gpus():
        index = faiss.index_cpu_to_gpu(faiss.StandardGpuResources(), features.device.index or 0, index)
    index.add(points)
    return index.search(points, count)[1]  # `count` is at most N, so nothing is padded with -1
