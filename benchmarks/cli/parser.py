"""The commands' argument parser, which makes a flag of every setting."""

import argparse
import dataclasses
import sys
import types
import typing
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, NoReturn

from common.data import builtin
from common.runtime.errors import UserError
from common.runtime.precision import Precision
from common.settings import build, field_names, flag
from common.training.config import SHARED_CONFIGS
from common.training.recipes import Recipe
from methods import find_method


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str | None, **options: Any) -> None:
        super().__init__(f"python -m benchmarks.{command}", description=description, allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See {self.prog} --help.")

    def add_json(self) -> None:
        self.add_argument("--json", action="store_true", help="print one JSON object to stdout, and nothing else")

    def add_out(self) -> None:
        self.add_argument("--out", type=Path, default=Path("runs"), metavar="DIR", help="where runs go (default: runs)")

    def add_pair(self) -> None:
        self.add_argument("--source", metavar="DIR", help="the labelled dataset (default: the built-in pair)")
        self.add_argument("--target", metavar="DIR", help="the dataset to adapt to and to test on")
        self.add_argument(
            "--recipe",
            choices=typing.get_args(Recipe),
            help="paper: each paper's schedule; equal: one schedule for all; small: for a CPU "
            "(default: small for the built-in pair, otherwise paper)",
        )

    def add_scoring(self) -> None:
        self.add_argument(
            "--protocol",
            metavar="P",
            help="all-cameras (default) or cross-camera; for CUHK-SYSU gallery-100 (default), "
            "gallery-50 to gallery-4000, gallery-all, occlusion or resolution; "
            "validation holds out some of the training identities, for tuning",
        )
        self.add_argument("--true-boxes", action="store_true", help="search among the true boxes, not detections")
        self.add_argument("--cbgm", action="store_true", help="use SeqNet's context matching")

    def add_model_options(self, precision: bool = True) -> None:
        """Beside --checkpoint."""
        if precision:
            self.add_argument("--precision", choices=typing.get_args(Precision), default="auto", help="(default: auto)")
        self.add_argument("--method", metavar="package.module:Class", help="for a checkpoint of your own method")

    def parse_with_settings(
        self, methods: Iterable[str], unless_help: Iterable[str] = ()
    ) -> tuple[argparse.Namespace, dict[str, Any]]:
        """Parse with a flag for each setting, shared or of `methods`. The dictionary has those given.

        The methods in `unless_help` get flags too, but --help does not wait for their import.
        """
        if not {"-h", "--help"} & set(sys.argv):
            methods = [*methods, *unless_help]
        configs = {f"{name} settings": config for name, config in SHARED_CONFIGS.items()}
        configs |= {f"settings of {name}": find_method(name).Config for name in methods}
        names: set[str] = set()
        for title, config in configs.items():
            group = self.add_argument_group(title, "Defaults come from the recipe.")
            hints = typing.get_type_hints(config)
            for field in dataclasses.fields(config):
                if field.name not in names:
                    text = field.metadata.get("description", "").replace("%", "%%")
                    group.add_argument(
                        flag(field.name), default=argparse.SUPPRESS, help=text, **_shape(hints[field.name])
                    )
            names |= field_names(config)
        arguments = self.parse_args()
        given = {name: value for name, value in vars(arguments).items() if name in names}
        for config in configs.values():
            build(config, given)  # a wrong value is refused before any data is read
        return arguments, given


def _shape(hint: Any) -> dict[str, Any]:
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if hint is bool:
        return {"action": argparse.BooleanOptionalAction}
    if origin is Literal:
        return {"choices": parts}
    if origin is tuple:
        return {"nargs": "+" if parts[-1] is Ellipsis else len(parts), "metavar": "N"}
    kind = parts[0] if origin is types.UnionType else hint
    return {"metavar": {int: "N", float: "X"}.get(kind, "TEXT")}


def named_methods() -> list[str]:
    """The values of --method, which decide what other flags exist."""
    parser = Parser("", None, add_help=False)
    parser.add_argument("--method", nargs="*", default=[])
    return parser.parse_known_args()[0].method


def pair_and_recipe(arguments: argparse.Namespace) -> tuple[tuple[str, str], Recipe]:
    if (arguments.source is None) != (arguments.target is None):
        raise UserError("give both --source and --target, or neither for the built-in pair")
    pair = builtin.PAIR if arguments.source is None else (arguments.source, arguments.target)
    return pair, arguments.recipe or ("small" if set(pair) <= set(builtin.PAIR) else "paper")
