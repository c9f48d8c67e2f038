"""Settings are fields of frozen dataclasses. Each carries its help text and its bounds."""

import dataclasses
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from common.runtime.errors import UserError


def setting[T](default: T, description: str, late: bool = False, metavar: str | None = None, **bounds: float) -> T:
    """Declare a field of a frozen dataclass as a setting, which gets a flag and is checked.

    Args:
        default: The value that holds unless a recipe or the user gives another.
        description: The flag's help text.
        late: Whether it has no effect before pseudo-labels start. Runs that differ only in such settings can
            share their first epochs.
        metavar: What `--help` calls the value. By default that follows from the field's type.
        bounds: pydantic's `gt`, `ge`, `lt`, `le` and `min_length`.
    """
    metadata = {"description": description, "late": late, "metavar": metavar, **bounds}
    return dataclasses.field(default=default, metadata=metadata)


def early_settings(config: Any) -> dict[str, Any]:
    """Return the values of the settings that are not `late`."""
    fields = dataclasses.fields(config)
    return {field.name: getattr(config, field.name) for field in fields if not field.metadata.get("late")}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def field_names(config: Any) -> set[str]:
    return {field.name for field in dataclasses.fields(config)}


def defaults(config: type) -> dict[str, Any]:
    """Return the default of each setting that has one, as a record would hold it."""
    fields = [field for field in dataclasses.fields(config) if field.default is not dataclasses.MISSING]
    return to_jsonable_python({field.name: field.default for field in fields})


def build[T](config: type[T], values: Mapping[str, Any]) -> T:
    """Make a checked `config` from those of `values` that are its fields. Text is converted to each field's type."""
    given = {name: values[name] for name in field_names(config) & values.keys()}
    given = {name: str(value) if isinstance(value, Path) else value for name, value in given.items()}
    try:
        built = TypeAdapter(config).validate_python(given)
    except ValidationError as error:
        fault = error.errors()[0]
        where = f"{flag(str(fault['loc'][0]))} {fault['input']}: " if fault["loc"] else ""
        raise UserError(where + fault["msg"].removeprefix("Value error, ")) from error
    for name in given:
        value = getattr(built, name)
        numbers = value if isinstance(value, tuple) else [value]
        if any(isinstance(number, float) and not math.isfinite(number) for number in numbers):
            raise UserError(f"{flag(name)} {value}: Input should be a finite number")
    return built


def as_flags(settings: dict[str, Any]) -> list[str]:
    """Return the command-line words that give these settings."""
    words = []
    for name, value in settings.items():
        if isinstance(value, bool):
            words.append(flag(name if value else f"no_{name}"))
        else:
            words += [flag(name), *map(str, value if isinstance(value, list | tuple) else [value])]
    return words
