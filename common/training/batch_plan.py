"""Which images each step sees. It follows from the seed alone, so any step can be resumed."""

from collections.abc import Sequence

import numpy as np

from common.data.scenes import Frame, Scene
from common.data.views import Augmentation, View
from common.runtime import distributed
from common.runtime.streams import Streams
from common.training.config import TrainingConfig


def plan_epoch(
    items: Sequence[Frame | Scene], steps: int, config: TrainingConfig, streams: Streams
) -> list[list[View]]:
    """Return this rank's share of each step's batch. Images repeat only once all have been shown."""
    shape = (steps, config.batch_size)
    shuffler = streams.child("order").numpy()
    passes = -(-steps * config.batch_size // len(items))
    order = np.concatenate([shuffler.permutation(len(items)) for _ in range(passes)])
    order = order[: steps * config.batch_size].reshape(shape)
    flips = streams.child("flips").numpy().random(shape) < 0.5
    zooms = streams.child("zooms").numpy().choice(config.zooms, steps)
    share = np.split(np.arange(config.batch_size), distributed.world_size())[distributed.rank()]

    def view(step: int, slot: int) -> View:
        augmentation = Augmentation(config, streams.child("augmentation", step, slot), items)
        item, flip, zoom = items[order[step, slot]], bool(flips[step, slot]), float(zooms[step])
        return View(item, flip, zoom, augmentation if config.augments else None)

    return [[view(step, slot) for slot in share.tolist()] for step in range(steps)]
