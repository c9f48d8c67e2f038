"""The record that `benchmarks.check` writes."""

import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from benchmarks.runs.records import Stored
from common.runtime.errors import UserError


class Finding(BaseModel):
    """The outcome of one check."""

    name: str = ""
    ok: bool
    summary: str
    figures: dict[str, Any] = {}
    seconds: float = 0.0


class CheckRecord(Stored):
    kind = "check record"

    ok: bool
    hardware: str
    versions: dict[str, str]
    commit: str | None
    checks: list[Finding]


def attempt(name: str, check: Callable[[], Finding]) -> Finding:
    """Run one check. Whatever it raises is a finding too, so that the other checks still run."""
    started = time.perf_counter()
    try:
        finding = check()
    except Exception as error:
        summary = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
        # Only the files' names are kept, since the record is meant to be sent and their folders may be private.
        frames = traceback.extract_tb(error.__traceback__)
        places = [f"{Path(frame.filename).name}:{frame.lineno} in {frame.name}" for frame in frames]
        finding = Finding(ok=False, summary=summary, figures={"traceback": places})
    return finding.model_copy(update={"name": name, "seconds": round(time.perf_counter() - started, 1)})
