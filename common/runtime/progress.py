"""Progress on stderr: a bar on a terminal, plain lines anywhere else."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator

from tqdm import tqdm

log = logging.getLogger("person_search")
SECONDS_BETWEEN_LINES = 30


def track[T](items: Iterable[T], total: int | None, label: str) -> Iterator[T]:
    """Yield `items` and show the progress under `label`. `total` is their number, or None if that is unknown."""
    if sys.stderr.isatty() and log.isEnabledFor(logging.INFO):
        yield from tqdm(items, label, total, leave=False, dynamic_ncols=True)
        return
    start = reported = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if (now := time.monotonic()) - reported >= SECONDS_BETWEEN_LINES:
            left = f" of {total}, {tqdm.format_interval((now - start) / done * (total - done))} left" if total else ""
            log.info("%s: %d%s", label, done, left)
            reported = now
