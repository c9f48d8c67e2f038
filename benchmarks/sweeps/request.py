"""What a sweep is asked to run: a built-in experiment or an experiment file, with the command line's flags."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from benchmarks.experiments.schema import Experiment, RowEntry
from benchmarks.experiments.variants import Variant, settings_of
from benchmarks.runs.request import default_recipe
from benchmarks.runs.scoring import Scoring
from common.data import builtin
from common.data.validation import VALIDATION
from common.runtime.errors import UserError
from common.settings import as_flags
from common.training.recipes import Recipe
from methods import METHODS, find_method

# These settings name a file, unless their value is one of the words beside them.
FILE_SETTINGS = {"weights": ("imagenet", "none"), "init": ()}


@dataclass(frozen=True)
class SweepRequest:
    experiment: Experiment
    file: Path | None = None  # None for a built-in experiment
    flags: dict[str, Any] = field(default_factory=dict)  # the settings that the command line gives
    replaced_keys: frozenset[str] = frozenset()  # the experiment's keys that the command line has replaced

    def with_command_line(self, options: dict[str, Any], flags: dict[str, Any]) -> "SweepRequest":
        """Return the request with `options` in place of the experiment's keys, and with `flags` for its rows.

        Flags override whatever a file says. A built-in row keeps its own settings, and a tuning table its split.
        """
        experiment = self.experiment.model_copy(update=options)
        if self.file is not None:
            experiment = _with_flags(experiment, flags)
        elif self.experiment.protocol == VALIDATION:
            experiment = experiment.model_copy(update={"protocol": VALIDATION})
        return replace(self, experiment=experiment, flags=flags, replaced_keys=frozenset(options))

    @property
    def datasets(self) -> tuple[list[str], str]:
        """The sources and the target, as seen from the working directory. By default they are the built-in pair."""
        sources, target = self.experiment.source or [], self.experiment.target
        if target is None and sources:
            with self.blaming("source"):
                raise UserError("a source needs a target: give both --source and --target, or neither")
        if target is None:
            return [builtin.PAIR[0]], builtin.PAIR[1]
        return [self._dataset("source", path) for path in sources], self._dataset("target", target)

    def _dataset(self, key: str, path: str) -> str:
        return path if key in self.replaced_keys or path in builtin.PAIR else str(self.beside(path))

    def beside(self, path: str) -> Path:
        """Return where a path in the experiment file leads, since it is relative to the file."""
        return (self.file.absolute().parent if self.file else Path()) / Path(path).expanduser()

    @property
    def chosen_recipe(self) -> Recipe:
        """The recipe that the user named, or else the default for the datasets and the methods."""
        sources, target = self.datasets
        methods = [entry.method for entry in self.experiment.rows]
        return self.experiment.recipe or default_recipe([*sources, target], methods)

    @property
    def recipe(self) -> Recipe:
        """The recipe that the runs get."""
        return "equal" if self.experiment.equal_schedule and self.chosen_recipe == "paper" else self.chosen_recipe

    @property
    def scoring(self) -> Scoring:
        return Scoring(self.experiment.protocol, self.experiment.true_boxes, self.experiment.cbgm)

    def variants(self) -> list[Variant]:
        """Return the rows to run. A method outside the papers' setting runs only where a row names it."""
        if not self.experiment.other_methods:
            return self.experiment.variants
        return self.experiment.variants_among([name for name in METHODS if not find_method(name).reference])

    def settings_for(self, variant: Variant) -> dict[str, Any]:
        """Return every setting in which the row's runs depart from the recipe."""
        if self.file is None:
            return variant.given(self.flags).settings
        settings = variant.given(self.experiment.settings).settings
        for name, words in FILE_SETTINGS.items():
            if isinstance(settings.get(name), str) and settings[name] not in words:
                settings[name] = str(self.beside(settings[name]))
        known = settings_of(variant.method)
        return settings | {name: value for name, value in self.flags.items() if name in known}

    def key_of(self, setting: str, variant: Variant) -> str:
        """Return how a message names the place in the file that gives the row this setting, if there is one."""
        if setting in self.flags:
            return ""
        if setting in variant.point:
            return f"grid.{setting}"
        return f"settings.{setting}" if setting in variant.settings else f"[settings] {setting}"

    @contextmanager
    def blaming(self, key: str, entry: int | None = None) -> Iterator[None]:
        """Put the file, the entry of `rows` and the key before the message of any mistake that is found inside."""
        try:
            yield
        except UserError as error:
            if self.file is None or key in self.replaced_keys:
                raise
            row = "" if entry is None else self.experiment.describe_entry(entry)
            place = ", ".join(filter(None, [row, key]))
            raise UserError(": ".join(filter(None, [str(self.file), place, str(error)]))) from error


def _with_flags(experiment: Experiment, flags: dict[str, Any]) -> Experiment:
    """Return a file's experiment with the flags in place of its rows' own values."""
    rows = [_entry_with_flags(entry, flags) for entry in experiment.rows]
    changed = experiment.model_copy(update={"rows": rows})
    if experiment.baseline is None or any(variant.name == experiment.baseline for variant in changed.variants):
        return changed
    # The flags have renamed the baseline. What has become of its entry takes its place.
    entry = next(variant.entry for variant in experiment.variants if variant.name == experiment.baseline)
    baseline = next(variant.name for variant in changed.variants if variant.entry == entry)
    return changed.model_copy(update={"baseline": baseline})


def _entry_with_flags(entry: RowEntry, flags: dict[str, Any]) -> RowEntry:
    """A flag replaces a row's own value or its grid. The label then shows the flag, as the row means something else."""

    def changes_the_row(name: str) -> bool:
        if name in entry.settings:
            return as_flags({name: flags[name]}) != as_flags({name: entry.settings[name]})
        return name in entry.grid

    if not (replaced := {name: flags[name] for name in flags if changes_the_row(name)}):
        return entry
    label = f"{entry.label} ({' '.join(as_flags(replaced))})" if entry.label else ""
    grid = {name: values for name, values in entry.grid.items() if name not in replaced}
    return entry.model_copy(update={"label": label, "settings": entry.settings | replaced, "grid": grid})
