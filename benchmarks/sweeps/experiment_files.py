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
from benchmarks.experiments.schema import Experiment
from benchmarks.experiments.variants import settings_of
from benchmarks.sweeps.request import SweepRequest
from common.runtime.errors import UserError
from common.training.config import SHARED_CONFIGS
from methods import METHODS, find_method


def open_experiment_file(path: Path) -> SweepRequest:
    """Return the file's experiment, once every method imports and every setting belongs to one."""
    content = read_toml(path)
    defaults = {"title": path.stem} | ({"both": False} if "target" in content else {})
    request = SweepRequest(parse_experiment(defaults | content, str(path)), path)
    types_of_all_rows: dict[str, Any] = {}
    for index, entry in enumerate(request.experiment.rows):
        if entry.published:
            with request.blaming("published", index):
                published_row(*entry.published)
        if entry.method is None:
            continue
        with request.blaming("method", index):
            _import_method(entry.method, path.absolute().parent)
        types = _setting_types(entry.method)
        types_of_all_rows |= types
        values_by_key = {("settings", name): [value] for name, value in entry.settings.items()}
        values_by_key |= {("grid", name): values for name, values in entry.grid.items()}
        for (section, name), values in values_by_key.items():
            with request.blaming(f"{section}.{name}", index):
                _check_setting(name, values, types, f"{entry.method} has no such setting")
    for name, value in request.experiment.settings.items():
        with request.blaming(f"[settings] {name}"):
            _check_setting(name, [value], types_of_all_rows, "no row's method has this setting")
    return request


def _setting_types(method: str) -> dict[str, Any]:
    configs = (find_method(method).Config, *SHARED_CONFIGS.values())
    hints = {name: hint for config in configs for name, hint in typing.get_type_hints(config).items()}
    return {name: hints[name] for name in settings_of(method)}


def _check_setting(name: str, values: list[Any], types: dict[str, Any], if_unknown: str) -> None:
    """Refuse an unknown name, and values that planning would quietly convert, such as true for 1."""
    if name not in types:
        advice = "Put it at the top of the file." if name in Experiment.model_fields else suggestion(name, types)
        raise UserError(f"{if_unknown}. {advice}")
    is_switch, takes_a_list = types[name] is bool, "tuple" in str(types[name])
    for value in values:
        if is_switch and not isinstance(value, bool):
            raise UserError(f"it must be true or false, without quotes, not {value!r}")
        if isinstance(value, bool) and "bool" not in str(types[name]):
            raise UserError(f"it is not a switch, so cannot be {str(value).lower()}")
        if isinstance(value, list) and not takes_a_list:
            raise UserError("it takes one value. Several go under a row's `grid`, each making a row.")


def _import_method(name: str, folder: Path) -> None:
    """Import a row's method, whose module may lie in the experiment file's folder."""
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
    beside_file, imported = PathFinder.find_spec(package, [str(folder)]), find_spec(package)
    wanted, actual = (spec.origin if spec else None for spec in (beside_file, imported))
    if wanted and actual and Path(wanted).resolve() != Path(actual).resolve():
        raise UserError(f"{actual} hides {wanted}, which has the same name. Rename one of them.")
