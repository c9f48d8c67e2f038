"""The library versions and the git commit that a record names. They are for the reader, and identify no run."""

import platform
import shutil
import subprocess
from functools import cache
from importlib.metadata import version
from pathlib import Path

ROOT = Path(__file__).parents[2]


def versions() -> dict[str, str]:
    packages = ("torch", "torchvision", "timm", "numpy", "scikit-learn", "pillow")
    return {"python": platform.python_version()} | {package: version(package) for package in packages}


@cache
def commit() -> str | None:
    """The checkout's commit, with "-dirty" after uncommitted edits. None for an installed package."""
    if not (ROOT / ".git").exists() or not shutil.which("git"):
        return None
    command = ["git", "describe", "--always", "--dirty", "--exclude=*"]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False).stdout.strip() or None
