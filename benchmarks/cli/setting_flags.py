"""Making a flag of every setting."""

import argparse
import dataclasses
import types
import typing
from typing import Any, Literal

from common.runtime.errors import UserError
from common.settings import flag


def add_setting_flags(parser: argparse.ArgumentParser, configs: dict[str, type]) -> set[str]:
    """Add a group of flags for each config, under its title, and return the names of all their settings."""
    names: set[str] = set()
    for title, config in configs.items():
        group = parser.add_argument_group(title, "The recipe gives the defaults, which `run --print-config` shows.")
        hints = typing.get_type_hints(config)
        for field in dataclasses.fields(config):
            if field.name in names:
                continue
            names.add(field.name)
            shape = _shape(hints[field.name])
            if metavar := field.metadata.get("metavar"):
                shape["metavar"] = metavar
            description = field.metadata.get("description", "").replace("%", "%%")
            try:
                group.add_argument(flag(field.name), default=argparse.SUPPRESS, help=description, **shape)
            except argparse.ArgumentError as error:
                raise UserError(f"{config.__name__}.{field.name} needs another name: {error.message}") from error
    return names


def _shape(hint: Any) -> dict[str, Any]:
    """Return the options of `add_argument` for a field of this type. The config converts and checks the values."""
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if hint is bool:
        return {"action": argparse.BooleanOptionalAction}
    if origin is Literal:
        return {"choices": parts, "type": type(parts[0])}
    if origin is tuple:
        return _shape(parts[0]) | {"nargs": "+" if parts[-1] is Ellipsis else len(parts)}
    if origin in (types.UnionType, typing.Union, typing.Annotated):
        return _shape(parts[0])
    return {"metavar": {int: "N", float: "X"}.get(hint, "TEXT")}
