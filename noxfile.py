"""The project's tasks. `nox` runs lint, types and tests, and `nox --list` shows the others.

The sessions share one environment, because torch is large. Only `lowest` has one of its own.
"""

import hashlib
import os
import shutil
import sys
from pathlib import Path

import nox

nox.options.sessions = ["lint", "types", "tests"]
ROOT = Path(__file__).parent
# onnxruntime has no build for Python 3.15 yet, so the sessions prefer the version in .python-version.
PYTHON = shutil.which("python" + (ROOT / ".python-version").read_text().strip()) or sys.executable
PACKAGE = ".[dev,faiss-cpu,heic,mlflow,onnx,slurm,transformers,video,wandb]"
PYTEST = ["pytest", "--numprocesses=2", "--dist=loadfile", "-p", "no:benchmark"]


def python(session: nox.Session, *arguments: str, lowest: bool = False) -> None:
    """Run a module in an environment that is made on first use, and again when pyproject.toml changes.

    With `lowest`, each dependency has the oldest version that pyproject.toml allows.
    """
    environment = ROOT / ".nox" / ("lowest" if lowest else "shared")
    executable = str(environment / ("Scripts/python.exe" if os.name == "nt" else "bin/python"))
    stamp = environment / hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if not stamp.exists():
        session.run(PYTHON, "-m", "venv", "--clear", str(environment))
        session.log("Installing the dependencies, which takes a few minutes the first time")
        install = ["pip", "install"]
        if lowest:  # pip cannot ask for the oldest versions, and uv can
            session.run(executable, "-m", "pip", "install", "uv", silent=True)
            install = ["uv", "pip", "install", "--python", executable, "--resolution=lowest-direct", "--upgrade"]
        session.run(executable, "-m", *install, "--editable", PACKAGE, silent=True)
        stamp.touch()
    session.run(executable, "-m", *arguments)


@nox.session(python=False)
def benchmark(session: nox.Session) -> None:
    """Train and compare every method. Arguments after -- are those of benchmarks.sweep."""
    python(session, "benchmarks.suite", *session.posargs)


@nox.session(python=False)
def tests(session: nox.Session) -> None:
    """Run the tests."""
    python(session, *PYTEST, *session.posargs)


@nox.session(python=False)
def lowest(session: nox.Session) -> None:
    """Run the tests on the oldest version of each dependency that pyproject.toml allows."""
    python(session, *PYTEST, *session.posargs, lowest=True)


@nox.session(python=False)
def speed(session: nox.Session) -> None:
    """Time each stage at several sizes."""
    python(session, "pytest", "tests/speed", "--override-ini=addopts=", *session.posargs)


@nox.session(python=False)
def lint(session: nox.Session) -> None:
    """Check all code with ruff."""
    python(session, "ruff", "check")
    python(session, "ruff", "format", "--check")


@nox.session(python=False)
def types(session: nox.Session) -> None:
    """Check the source with mypy."""
    python(session, "mypy")
