"""Colour inversion of source images, so that detection cannot rest on the source's colours."""

from dataclasses import replace

from common.data.batches import Batch, GroundTruth
from common.data.scenes import UNLABELLED
from common.runtime.streams import Streams

INVERTED_SHARE = 0.25


def inverted(batch: Batch, streams: Streams) -> Batch:
    """Return the batch with a quarter of its images as negatives, whose people lose their identities.

    The count is rounded at random, which keeps the share in a batch of any size.
    """
    assert batch.truth is not None
    count = int(INVERTED_SHARE * len(batch.images) + streams.numpy().random())
    images, labels = batch.images.clone(), batch.truth.labels.clone()
    images[:count].neg_()
    labels[:count].clamp_(max=UNLABELLED)
    return replace(batch, images=images, truth=GroundTruth(batch.truth.boxes, labels))
