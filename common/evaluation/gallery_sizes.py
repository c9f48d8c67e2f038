"""Galleries of growing size for one query, which show how mAP falls as the gallery grows."""

import numpy as np

from common.data.scenes import Protocol

SIZES = (12, 25, 50, 100, 500, 1000, 2000, 4000)


def drawn_galleries(protocol: Protocol, sizes: list[int], query: int) -> np.ndarray:
    """Return for each test image the first of the ascending `sizes` whose gallery holds it, or `len(sizes)`.

    Every gallery has the images of the query's true matches, and is filled up with others in a random order.
    The protocol's own gallery is used up first, since only there is it known that no other image shows the person.
    """
    listed, rng = protocol.gallery(query), np.random.default_rng(query)
    matches = protocol.match_image[slice(*protocol.match_query.searchsorted([query, query + 1]))]
    fillers = listed.copy()
    fillers[matches] = False
    others = rng.permutation(np.flatnonzero(fillers))
    if protocol.sampled and len(matches) + len(others) < sizes[-1]:
        unlisted = np.flatnonzero(~listed)
        query_image = protocol.positions.get(protocol.queries[query].frame, -1)
        others = np.concatenate([others, rng.permutation(unlisted[unlisted != query_image])])
    first_size = np.full(len(listed), len(sizes), np.int8)
    for index in reversed(range(len(sizes))):
        first_size[others[: max(sizes[index] - len(matches), 0)]] = index
    first_size[matches] = 0
    return first_size
