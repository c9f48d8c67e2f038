"""Stopping on request, between two steps."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

INTERRUPTED = 130  # the exit status of a command that was asked to stop


@contextmanager
def deferred_stop() -> Iterator[threading.Event]:
    """Inside, SIGTERM and Ctrl-C only set the event. A second Ctrl-C interrupts at once."""
    asked = threading.Event()

    def note(number: int, _frame: object) -> None:
        if asked.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        asked.set()

    if threading.current_thread() is not threading.main_thread():  # only that one gets signals
        yield asked
        return
    before = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield asked
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
