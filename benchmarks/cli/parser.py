"""The commands' argument parser, with the flags that several commands share."""

import argparse
import sys
import typing
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NoReturn

from benchmarks.cli.setting_flags import add_setting_flags
from common.runtime.errors import UserError
from common.runtime.precision import Precision
from common.settings import build
from common.training.config import SHARED_CONFIGS
from common.training.recipes import Recipe
from methods import find_method


class Parser(argparse.ArgumentParser):
    """The parser of the command `python -m benchmarks.COMMAND`. A mistake raises a UserError."""

    def __init__(self, command: str, description: str | None, **options: Any) -> None:
        super().__init__(f"python -m benchmarks.{command}", description=description, allow_abbrev=False, **options)
        self.flags_given: dict[argparse.Action, str] = {}
        self.register("action", None, _StoreOnce)
        self.register("action", argparse.BooleanOptionalAction, _SwitchOnce)

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See {self.prog} --help.")

    def note_flag(self, action: argparse.Action, words: list[Any]) -> None:
        """Refuse a flag that is given twice with different values, of which argparse would keep the last alone."""
        given = " ".join(map(str, words))
        if (earlier := self.flags_given.setdefault(action, given)) != given:
            advice = "Give it once, followed by all its values" if action.nargs in ("+", "*") else "Give it once"
            self.error(f"{action.option_strings[0]} is given twice, as '{earlier}' and '{given}'. {advice}")

    def add_json(self) -> None:
        self.add_argument("--json", action="store_true", help="print one JSON object to stdout, and nothing else")

    def add_out(self) -> None:
        self.add_argument(
            "--out", type=Path, default=Path("runs"), metavar="DIR", help="the folder for all runs (default: runs)"
        )

    def add_pair(self) -> None:
        self.add_argument(
            "--source",
            nargs="+",
            metavar="DIR",
            help="the labelled dataset to learn from: a folder, or a .json or .csv file. Several are pooled, and "
            "off-the-shelf needs none. "
            "Without --source and --target, the built-in pair is used in both directions",
        )
        self.add_argument(
            "--target",
            metavar="DIR",
            help="the dataset to adapt to and to be scored on: a folder, a .json or .csv file, or a video",
        )
        self.add_argument(
            "--recipe",
            choices=typing.get_args(Recipe),
            help="the settings to start from. paper: the full-size network with each paper's schedule; equal: the same "
            "with one schedule for all; medium: for real footage on a CPU; small: for a quick trial on a CPU "
            "(default: small for the built-in pair, otherwise paper)",
        )

    def add_scoring(self) -> None:
        self.add_argument(
            "--protocol",
            metavar="P",
            help="which images each query is searched in. all-cameras (default): all other test images; cross-camera: "
            "those of other cameras; cross-time: all but those within 30 s in the query's own recording "
            "(cross-time-10s or cross-time-250f set another gap); for CUHK-SYSU gallery-100 (default), gallery-50 to "
            "gallery-4000, gallery-all, occlusion or resolution; validation: held-out training images, for tuning",
        )
        self.add_argument(
            "--true-boxes", action="store_true", help="search among the annotated boxes, in place of the detections"
        )
        self.add_argument(
            "--cbgm",
            action="store_true",
            help="let the people around a query help to find it (SeqNet's context bipartite graph matching)",
        )

    def add_model_options(self, precision: bool = True) -> None:
        """Add the flags that go with --checkpoint."""
        if precision:
            self.add_argument(
                "--precision",
                choices=typing.get_args(Precision),
                default="auto",
                help="the network's floating-point precision (default: auto, which is half where the device has it)",
            )
        self.add_argument(
            "--method", metavar="package.module:Class", help="the checkpoint's class, if it is a method of your own"
        )

    def parse_with_settings(
        self, methods: Iterable[str], unless_help: Iterable[str] = ()
    ) -> tuple[argparse.Namespace, dict[str, Any]]:
        """Parse with a flag for each shared setting and each of `methods`, and also return the settings given.

        The methods in `unless_help` get flags too, but --help does not wait for their import.
        """
        if not {"-h", "--help"} & set(sys.argv):
            methods = [*methods, *unless_help]
        configs: dict[str, type] = {f"{name} settings": config for name, config in SHARED_CONFIGS.items()}
        configs |= {f"settings of {name}": find_method(name).Config for name in methods}
        names = add_setting_flags(self, configs)
        arguments = self.parse_args()
        given = {name: value for name, value in vars(arguments).items() if name in names}
        for config in configs.values():
            build(config, given)  # a wrong value is refused before any data is read
        return arguments, given


class _StoreOnce(argparse.Action):
    """The action of every flag that takes values."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, flag: str | None = None) -> None:
        if flag:
            parser.note_flag(self, [flag, *(values if isinstance(values, list) else [values])])
        setattr(namespace, self.dest, values)


class _SwitchOnce(argparse.BooleanOptionalAction):
    """The action of a pair of flags such as --enlarge and --no-enlarge."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, flag: str | None = None) -> None:
        parser.note_flag(self, [flag])
        super().__call__(parser, namespace, values, flag)


def named_methods() -> list[str]:
    """Return the values of --method, which decide what other flags exist."""
    parser = Parser("", None, add_help=False)
    parser.add_argument("--method", nargs="*", action="extend", default=[])
    return parser.parse_known_args()[0].method
