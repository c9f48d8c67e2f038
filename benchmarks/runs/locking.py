"""Keeping two processes from writing one run's folder."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from common.runtime import distributed
from common.runtime.errors import UserError, writing
from common.runtime.locks import locked


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Create `folder` and hold its lock on the first rank. Every rank is refused if another process holds it."""
    with ExitStack() as stack:

        def acquire() -> None:
            with writing(folder):
                folder.mkdir(parents=True, exist_ok=True)
                try:
                    stack.enter_context(locked(folder / ".lock", wait=False))
                except TimeoutError as error:
                    raise UserError(f"{folder}: another process is running this job") from error

        distributed.on_first_rank(acquire)
        yield
