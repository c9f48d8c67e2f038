"""`nox -s benchmark`, `tests`, `speed`, `lint` and `types`. All share one environment, since torch is large."""

import hashlib
import os
import sys
from pathlib import Path

import nox

nox.options.sessions = ["lint", "types", "tests"]
ROOT = Path(__file__).parent
ENVIRONMENT = ROOT / ".nox" / "shared"
PACKAGE = ".[dev,faiss-cpu,mlflow,onnx,slurm,transformers,video,wandb]"


def python(session: nox.Session, *arguments: str) -> None:
    """Run the shared environment's Python. It is made on first use, and again when pyproject.toml changes."""
    executable = str(ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python"))
    stamp = ENVIRONMENT / hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if not stamp.exists():
        session.run(sys.executable, "-m", "venv", str(ENVIRONMENT))
        session.log("Installing the dependencies, which takes a few minutes the first time")
        session.run(executable, "-m", "pip", "install", "--editable", PACKAGE, silent=True)
        stamp.touch()
    session.run(executable, "-m", *arguments)


@nox.session(python=False)
def benchmark(session: nox.Session) -> None:
    """Train and compare every method. Arguments after -- are those of benchmarks.sweep."""
    python(session, "benchmarks.suite", *session.posargs)


@nox.session(python=False)
def tests(session: nox.Session) -> None:
    """Run the tests."""
    python(session, "pytest", "--numprocesses=2", "--dist=loadfile", "-p", "no:benchmark", *session.posargs)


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
