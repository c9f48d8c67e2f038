"""Failures that are reported in one message, without a traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import ValidationError


class UserError(Exception):
    """Something that the user can put right. The message names the file or setting, and the cause."""


def some(items: Iterable[object], limit: int = 5) -> str:
    """List the first few items for a message, and say how many more there are."""
    names = [str(item) for item in items]
    return ", ".join(names[:limit]) + (f" and {len(names) - limit} more" if len(names) > limit else "")


def faults(error: ValidationError) -> str:
    """List pydantic's first few complaints, each behind the key that it concerns."""
    complaints = [(".".join(map(str, fault["loc"])), fault["msg"]) for fault in error.errors()]
    return some(f"{key}: {message}" if key else message for key, message in complaints)


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Blame `path` for whatever goes wrong while it is parsed as a `kind`.

    Parsers of binary formats raise nearly any exception on a damaged file, hence the wide net.
    """
    try:
        yield
    except (UserError, MemoryError):
        raise
    except OSError as error:
        raise UserError(f"{path}: cannot read this {kind}: {error.strerror or error}") from error
    except ValidationError as error:
        raise UserError(f"{path}: not a valid {kind}: {faults(error)}") from error
    except KeyError as error:
        raise UserError(f"{path}: not a valid {kind}: it lacks {error}") from error
    except Exception as error:
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise UserError(f"{path}: not a valid {kind}: {cause}") from error


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Blame `path` for a full disk, a lack of permission and the like."""
    try:
        yield
    except OSError as error:
        raise UserError(f"{path}: cannot write: {error.strerror or error}") from error
