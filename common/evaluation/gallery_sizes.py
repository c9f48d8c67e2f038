"""How mAP falls as the gallery grows."""

from dataclasses import replace
from functools import partial

import numpy as np

from common.data.scenes import Protocol
from common.evaluation.metrics import Search
from common.evaluation.predictions import Predictions

SIZES = (12, 25, 50, 100, 500, 1000, 2000, 4000)


def drawn_gallery(protocol: Protocol, size: int, query: int) -> np.ndarray:
    """The images of the query's true matches, filled up to `size` with others. A larger one holds each smaller.

    The protocol's own gallery is used up first: only there is it known that no other image shows the person.
    """
    listed, rng = protocol.gallery(query), np.random.default_rng(query)
    gallery = np.zeros_like(listed)
    gallery[protocol.match_image[protocol.match_query == query]] = True
    others = rng.permutation(np.flatnonzero(listed & ~gallery))
    if protocol.sampled:
        unlisted = np.flatnonzero(~listed)
        own = protocol.positions.get(protocol.queries[query].frame)
        others = np.concatenate([others, rng.permutation(unlisted[unlisted != own])])
    gallery[others[: max(size - gallery.sum(), 0)]] = True
    return gallery


def map_by_gallery_size(predictions: Predictions, protocol: Protocol, cbgm: bool) -> dict[int, float]:
    """In percent, for each of SIZES that the test split can fill."""
    found = {}
    for size in SIZES:
        if size < len(protocol.scenes):
            drawn = replace(protocol, gallery=partial(drawn_gallery, protocol, size))
            found[size] = round(100 * float(np.nanmean(Search(predictions, drawn, cbgm).score()[0])), 2)
    return found
