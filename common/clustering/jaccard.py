"""The k-reciprocal Jaccard distance (Zhong et al., CVPR 2017), for near pairs only."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from common.runtime.progress import log

PRODUCTS_AT_ONCE = 2**23
PAIRS_AT_ONCE = 2**14
PAIR = np.dtype([("i", np.int32), ("j", np.int32), ("d", np.float32)])
# Only a mass of near-identical features puts one point into this many encodings. All of their pairs
# would be near, so they are paired with a few of their number, which keeps them one cluster.
CROWDED, REPRESENTATIVES = 2048, 8


def jaccard_graph(features: Tensor, neighbours: np.ndarray, expansion: int, radius: float) -> sparse.csr_array:
    """Return a sparse (N, N) matrix of all distances up to `radius`. Zeros are stored, and the rest is farther.

    `neighbours` is (N, k1) from `nearest`, and `expansion` is k2.
    """
    encodings = _adjacency(neighbours[:, :expansion]) @ _encode(features, neighbours)
    encodings /= neighbours[:, :expansion].shape[1]
    encodings.sort_indices()
    needed = 2 * (1 - radius) / (2 - radius) - 1e-4  # the overlap s at that distance, less rounding
    roots = encodings.sqrt()
    holders, complete = _holders(roots)

    def near_pairs(block: tuple[int, int]) -> np.ndarray:
        # min(a, b) <= sqrt(a b), so one sparse product rules out nearly every pair.
        bound = (roots[block[0] : block[1]] @ holders).tocoo()
        first, second = bound.row + block[0], bound.col
        keep = (bound.data >= needed) & (first < second if complete else first != second)
        first, second = first[keep], second[keep]
        overlap = np.zeros(len(first), np.float32)
        for start in range(0, len(first), PAIRS_AT_ONCE):
            part = slice(start, start + PAIRS_AT_ONCE)
            overlap[part] = encodings[first[part]].minimum(encodings[second[part]]).sum(1)
        distance = np.maximum(1 - overlap / (2 - overlap), 0)
        return np.rec.fromarrays([first, second, distance], dtype=PAIR)[distance <= radius]

    work = np.cumsum(np.diff(holders.indptr)[roots.indices])[roots.indptr[1:] - 1]
    cuts = [0, *(np.flatnonzero(np.diff(work // PRODUCTS_AT_ONCE)) + 1).tolist(), len(features)]
    with ThreadPoolExecutor(min(torch.get_num_threads(), 8)) as pool:
        pairs = np.concatenate(list(pool.map(near_pairs, itertools.pairwise(cuts))))
    if not complete:  # a pair may have been found from either end, or from both
        low, high = np.minimum(pairs["i"], pairs["j"]), np.maximum(pairs["i"], pairs["j"])
        pairs = pairs[np.unique(low.astype(np.int64) * len(features) + high, return_index=True)[1]]
    diagonal = np.arange(len(features), dtype=np.int32)
    rows = np.concatenate([pairs["i"], pairs["j"], diagonal], dtype=np.int32)
    columns = np.concatenate([pairs["j"], pairs["i"], diagonal], dtype=np.int32)
    distances = np.concatenate([pairs["d"], pairs["d"], np.zeros(len(diagonal), np.float32)])
    return sparse.csr_array((distances, (rows, columns)), shape=encodings.shape)


def _adjacency(neighbours: np.ndarray) -> sparse.csr_array:
    """Return the (N, N) matrix with a 1 in row i for each of i's neighbours."""
    count, each = neighbours.shape
    starts = np.arange(count + 1, dtype=np.int32) * each
    parts = (np.ones(neighbours.size, np.float32), neighbours.astype(np.int32).ravel(), starts)
    return sparse.csr_array(parts, shape=(count, count))


def _encode(features: Tensor, neighbours: np.ndarray) -> sparse.csr_array:
    """Return (N, N) weights. Row i is a softmax of minus the squared distance to i's reciprocal neighbours."""
    wide, narrow = _adjacency(neighbours), _adjacency(neighbours[:, : round(neighbours.shape[1] / 2) + 1])
    wide, narrow = wide.multiply(wide.T).tocsr(), narrow.multiply(narrow.T).tocsr()
    inside = (wide @ narrow).multiply(wide).tocsr()  # how much of j's narrow set lies in i's wide one
    inside.data = (3 * inside.data > 2 * np.diff(narrow.indptr)[inside.indices]).astype(np.float32)
    inside.eliminate_zeros()
    members = (wide + inside @ narrow).tocoo()

    rows, columns = (torch.from_numpy(index).to(features.device).split(2**11) for index in members.coords)
    cosines = [(features[i] * features[j]).sum(1) for i, j in zip(rows, columns, strict=True)]
    weights = (2 * torch.cat(cosines) - 2).exp().cpu().numpy()
    weights /= np.bincount(members.row, weights)[members.row]
    return sparse.csr_array((weights, members.coords), shape=members.shape)


def _holders(roots: sparse.csr_array) -> tuple[sparse.csr_array, bool]:
    """Return the transpose, which lists the encodings that hold each point, and whether no list was cut short."""
    holders = roots.T.tocsr()
    crowded = np.flatnonzero(np.diff(holders.indptr) > CROWDED)
    for point in crowded:
        holders.data[holders.indptr[point] + REPRESENTATIVES : holders.indptr[point + 1]] = 0
    if len(crowded):
        log.warning("Thousands of embeddings are nearly identical. Has training collapsed?")
        holders.eliminate_zeros()
    return holders, not len(crowded)
