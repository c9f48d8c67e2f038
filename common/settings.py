"""Settings are fields of frozen dataclasses. Each carries its help text and its bounds."""

import dataclasses
from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from common.runtime.errors import UserError

T = TypeVar("T")


def setting(default: T, description: str, late: bool = False, **bounds: float) -> T:
    """A dataclass field. `bounds` are pydantic's: `gt`, `ge`, `lt`, `le`, `min_length`.

    A `late` setting has no effect before pseudo-labels start, so runs that differ in it can share their warm-up.
    """
    return dataclasses.field(default=default, metadata={"description": description, "late": late, **bounds})


def early_settings(config: Any) -> dict[str, Any]:
    fields = dataclasses.fields(config)
    return {field.name: getattr(config, field.name) for field in fields if not field.metadata.get("late")}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def field_names(config: Any) -> set[str]:
    return {field.name for field in dataclasses.fields(config)}


def defaults(config: type) -> dict[str, Any]:
    """Each setting's default, as a record would hold it."""
    return to_jsonable_python(dataclasses.asdict(config()))


def build(config: type[T], values: Mapping[str, Any]) -> T:
    """A checked `config`, from those of `values` that are its fields. Text becomes the field's type."""
    own = {name: values[name] for name in field_names(config) & values.keys()}
    try:
        return TypeAdapter(config).validate_python(own)
    except ValidationError as error:
        fault = error.errors()[0]
        where = f"{flag(str(fault['loc'][0]))} {fault['input']}: " if fault["loc"] else ""
        raise UserError(where + fault["msg"].removeprefix("Value error, ")) from error


def as_flags(settings: dict[str, Any]) -> list[str]:
    """The command-line words that give these settings."""
    words = []
    for name, value in settings.items():
        if isinstance(value, bool):
            words.append(flag(name if value else f"no_{name}"))
        else:
            words += [flag(name), *map(str, value if isinstance(value, list | tuple) else [value])]
    return words
