"""Starting a command: its logging, its exit status, and one clear message for a user's mistake."""

import io
import json
import logging
import os
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from common.runtime.errors import UserError
from common.runtime.progress import log
from common.runtime.stopping import INTERRUPTED, interrupt_on_stop_signals


def print_json(content: dict[str, Any]) -> None:
    print(json.dumps(content, indent=1))


def is_first_rank() -> bool:
    """Say whether this process is the one that talks to the user. Under torchrun, the others keep quiet."""
    return os.environ.get("RANK", "0") == "0"


def launch(main: Callable[[], int | None]) -> NoReturn:
    """Run a command and exit: with 2 after a mistake, with 130 after a stop, and otherwise with its result."""
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO if is_first_rank() else logging.ERROR)
    log.propagate = False
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal cannot show is no failure
    interrupt_on_stop_signals()
    try:
        status = main() or 0
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        status = 2
    except MemoryError as error:
        print(f"error: out of memory. {error}".strip(), file=sys.stderr)
        status = 2
    except KeyboardInterrupt:
        log.info("Stopped.")
        status = INTERRUPTED
    sys.exit(status)
