"""Stopping on request, between two steps."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

INTERRUPTED = 130  # the exit status of a command that was asked to stop
# Ctrl-C, a scheduler's request to end, and the warnings that Slurm can send before it. Windows has only the first two.
STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2") if hasattr(signal, name)]


def interrupt_on_stop_signals() -> None:
    """Make every request to stop raise KeyboardInterrupt, as Ctrl-C does."""
    for number in STOP_SIGNALS:
        if number != signal.SIGINT:
            signal.signal(number, signal.default_int_handler)


@contextmanager
def deferred_stop() -> Iterator[threading.Event]:
    """Inside, a request to stop only sets the event. A second Ctrl-C interrupts at once."""
    asked = threading.Event()

    def note_request(number: int, _frame: object) -> None:
        if asked.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        asked.set()

    if threading.current_thread() is not threading.main_thread():  # only the main thread gets signals
        yield asked
        return
    earlier_handlers = {number: signal.signal(number, note_request) for number in STOP_SIGNALS}
    try:
        yield asked
    finally:
        for number, handler in earlier_handlers.items():
            signal.signal(number, handler)


@contextmanager
def held_stop_signals() -> Iterator[None]:
    """A process that is started inside receives no request to stop until it calls `outlive_stop_signals`."""
    if sys.platform == "win32":
        yield
        return
    earlier_mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier_mask)


def outlive_stop_signals(_worker: int) -> None:
    """Ctrl-C and schedulers signal workers too, and a dead worker would break the step being finished."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    if sys.platform != "win32":
        signal.signal(signal.SIGTERM, lambda *_: signal.alarm(30))
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
