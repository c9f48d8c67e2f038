"""Keeping two processes from writing one run's folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from common.runtime import distributed
from common.runtime.errors import UserError, writing


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    lock = FileLock(folder / ".lock", blocking=False)

    def acquire() -> None:
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except Timeout as error:
                raise UserError(f"{folder}: another process is running this job") from error

    distributed.on_first_rank(acquire)
    try:
        yield
    finally:
        lock.release()
