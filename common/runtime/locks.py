"""Locks between processes, which may be on different nodes of a cluster."""

import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, LeaseCompromise, SoftFileLease, Timeout

from common.runtime.progress import log

LEASE_SECONDS = 30.0  # a holder that has shown no sign of life for so long is taken for dead


@contextmanager
def locked(path: Path, wait: bool = True) -> Iterator[None]:
    """Hold the lock file `path`. Unless `wait` is set, raise TimeoutError if a live process holds it.

    The operating system's lock answers at once, but cluster file systems may lack it or keep it within one node.
    So the holder also keeps renewing a lease, which works on any of them and runs out after the holder is killed.
    """
    system_lock = FileLock(path, fallback_to_soft=False)
    lease = SoftFileLease(path.with_name(f"{path.name}.lease"), lease_duration=LEASE_SECONDS, on_compromise=_give_way)
    with ExitStack() as stack:
        try:
            stack.enter_context(system_lock.acquire(blocking=wait))
        except Timeout:
            raise
        except OSError as error:
            log.debug("%s: the file system has no locks: %s", path, error)
        try:
            stack.enter_context(lease.acquire(blocking=False))
        except Timeout:
            holder = lease.owner
            if holder is not None and holder.hostname != socket.gethostname():
                log.info("%s was locked on %s. Waiting to see whether that process lives.", path, holder.hostname)
            elif holder is not None and not wait:
                raise  # the lease of a dead process on this node would have been taken over
            stack.enter_context(lease.acquire(timeout=-1 if wait else 1.5 * LEASE_SECONDS))
        yield


def _give_way(loss: LeaseCompromise) -> None:
    """A holder that was suspended for long may wake to find a successor at work. It must write nothing more."""
    if loss.reason == "owner-changed":
        log.error("error: %s: another process has taken over this work, so this one ends", loss.lock_file)
        os._exit(2)
