"""Opening a user's experiment file: importing its methods, and checking its settings against them."""

import os
import sys
import typing
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from benchmarks.experiments.files import parse_experiment, read_toml, suggestion
from benchmarks.experiments.published import published_row
from benchmarks.experiments.variants import settings_of
from benchmarks.sweeps.request import SweepRequest
from common.runtime.errors import UserError
from common.training.config import SHARED_CONFIGS
from methods import METHODS, find_method


def open_experiment_file(path: Path) -> SweepRequest:
    """Return the file's experiment, once every method imports and every setting belongs to one."""
    content = read_toml(path)
    defaults = {"title": path.stem} | ({"both": False} if "target" in content else {})
    experiment = parse_experiment(defaults | content, str(path))
    request, hints = SweepRequest(experiment, path), {}
    for row, entry in enumerate(experiment.rows):
        if entry.method is None:
            continue
        with request.blaming("method", row):
            _import_method(entry.method, path.absolute().parent)
        row_hints = _setting_types(entry.method)
        hints |= row_hints
        for name, values in [*((name, [value]) for name, value in entry.settings.items()), *entry.grid.items()]:
            with request.blaming(f"{'grid' if name in entry.grid else 'settings'}.{name}", row):
                _check_setting(name, values, row_hints, f"{entry.method} has no such setting")
    for name, value in experiment.settings.items():
        with request.blaming(f"[settings] {name}"):
            _check_setting(name, [value], hints, "no row's method has this setting")
    for row, entry in enumerate(experiment.rows):
        if entry.published:
            with request.blaming("published", row):
                published_row(*entry.published)
    return request


def _setting_types(method: str) -> dict[str, Any]:
    configs = (find_method(method).Config, *SHARED_CONFIGS.values())
    hints = {name: hint for config in configs for name, hint in typing.get_type_hints(config).items()}
    return {name: hints[name] for name in settings_of(method)}


def _check_setting(name: str, values: list[Any], hints: dict[str, Any], unknown: str) -> None:
    """Ranges are checked as each run is planned. This refuses what that check would bend, such as true for 1."""
    if name not in hints:
        raise UserError(f"{unknown}. {suggestion(name, hints)}")
    for value in values:
        if hints[name] is bool and not isinstance(value, bool):
            raise UserError(f"it must be true or false, without quotes, not {value!r}")
        if hints[name] is not bool and isinstance(value, bool):
            raise UserError(f"it is not a switch, so cannot be {str(value).lower()}")
        if isinstance(value, list) and "tuple" not in str(hints[name]):
            raise UserError("it takes one value. Several go under a row's `grid`, each making a row.")


def _import_method(name: str, folder: Path) -> None:
    package = name.partition(":")[0].partition(".")[0]
    if name not in METHODS and package.isidentifier() and PathFinder.find_spec(package, [str(folder)]):
        _make_importable(package, folder)
    try:
        find_method(name)
    except UserError:
        raise
    except Exception as error:  # the user's module can raise anything as it is imported
        raise UserError(f"cannot import the method '{name}': {type(error).__name__}: {error}") from error


def _make_importable(package: str, folder: Path) -> None:
    """Let this process, and those that the sweep starts, import a module that lies in `folder`."""
    if str(folder) not in (inherited := os.environ.get("PYTHONPATH", "")).split(os.pathsep):
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(folder), inherited]))
        sys.path.insert(1, str(folder))  # where PYTHONPATH puts it: after the working directory
    wanted, first = PathFinder.find_spec(package, [str(folder)]), find_spec(package)
    if (
        wanted
        and first
        and wanted.origin
        and first.origin
        and Path(wanted.origin).resolve() != Path(first.origin).resolve()
    ):
        raise UserError(f"{first.origin} hides {wanted.origin}, which has the same name. Rename one of them.")
