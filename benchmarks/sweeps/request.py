"""What a sweep is asked to run: a built-in experiment or an experiment file, with the command line's flags."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from benchmarks.experiments.schema import Experiment, RowEntry
from benchmarks.experiments.variants import Variant, settings_of
from benchmarks.runs.request import default_recipe
from common.data import builtin
from common.data.validation import VALIDATION
from common.runtime.errors import UserError
from common.settings import as_flags, flag
from common.training.recipes import Recipe
from methods import METHODS, find_method

FILE_SETTINGS = {"weights": ("imagenet", "none"), "init": ()}  # they name a file, unless they are one of these words


@dataclass(frozen=True)
class SweepRequest:
    experiment: Experiment
    file: Path | None = None  # None for a built-in experiment
    flags: dict[str, Any] = field(default_factory=dict)  # the settings that the command line gives
    given: frozenset[str] = frozenset()  # the experiment's keys that the command line has replaced

    def with_command_line(self, options: dict[str, Any], flags: dict[str, Any]) -> "SweepRequest":
        """Return the request with `options` in place of the experiment's keys, and with `flags` for its rows.

        Flags override whatever a file says. A built-in row keeps its own settings, and a tuning table its split.
        """
        experiment = self.experiment
        if self.file is None and experiment.protocol == VALIDATION:
            options = options | {"protocol": VALIDATION}
        if self.file is not None:
            rows = [_overridden(entry, flags) for entry in experiment.rows]
            experiment = experiment.model_copy(update={"rows": rows})
            if experiment.baseline not in {variant.name for variant in experiment.variants}:
                renamed = {
                    old.name: new.name for old, new in zip(self.experiment.rows, rows, strict=True) if not new.grid
                }
                options = options | {"baseline": renamed.get(experiment.baseline or "")}
        return replace(self, experiment=experiment.model_copy(update=options), flags=flags, given=frozenset(options))

    @property
    def data(self) -> tuple[list[str], str]:
        """The sources and the target, as seen from the working directory. By default they are the built-in pair."""
        source, target = self.experiment.source, self.experiment.target
        if target is None:
            if source:
                with self.blaming("source"):
                    raise UserError("a source needs a target: give both --source and --target, or neither")
            return list(builtin.PAIR[:1]), builtin.PAIR[1]
        return [self._location("source", path) for path in source or []], self._location("target", target)

    @property
    def recipe(self) -> Recipe:
        sources, target = self.data
        return self.experiment.recipe or default_recipe([*sources, target])

    @property
    def recipe_was_named(self) -> bool:
        return self.experiment.recipe is not None

    def variants(self) -> list[Variant]:
        """Return the rows to run. A reference method, such as the off-the-shelf one, runs only where a row names it."""
        if not self.experiment.other_methods:
            return self.experiment.variants
        in_papers_setting = [name for name in METHODS if not find_method(name).reference]
        return self.experiment.variants_among(in_papers_setting)

    def _location(self, key: str, path: str) -> str:
        """Return where the dataset that the experiment gives under `key` lies, seen from the working directory."""
        return path if key in self.given or path in builtin.PAIR else str(self.beside(path))

    def beside(self, path: str) -> Path:
        """Return a path that the experiment file gives, which is relative to the file."""
        return (self.file.absolute().parent if self.file else Path()) / Path(path).expanduser()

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

    @contextmanager
    def blaming(self, key: str, row: int | None = None) -> Iterator[None]:
        """Put the file, the row and the key before the message of any mistake that is found inside."""
        try:
            yield
        except UserError as error:
            if self.file is None or key in self.given:
                raise
            place = [] if row is None else [self.experiment.describe_row(row)]
            if row is not None and not key:
                key = self._key_in(str(error), self.experiment.rows[row])
            where = ", ".join(filter(None, [*place, key]))
            raise UserError(": ".join(filter(None, [str(self.file), where, str(error)]))) from error

    def _key_in(self, message: str, entry: RowEntry) -> str:
        """Return the key of the setting that a message speaks of, by its flag or by the file that it names."""
        sections = {"grid.": entry.grid, "settings.": entry.settings, "[settings] ": self.experiment.settings}
        words = message.replace(":", " ").replace(",", " ").split()
        for prefix, settings in sections.items():
            for name, value in settings.items():
                values = value if prefix == "grid." else [value]
                names_file = name in FILE_SETTINGS and any(Path(str(each)).name in message for each in values)
                if name not in self.flags and (flag(name) in words or name in words or names_file):
                    return prefix + name
        return ""


def _overridden(entry: RowEntry, flags: dict[str, Any]) -> RowEntry:
    """A flag replaces a row's own value or its grid. The row's label then shows it, since it means something else."""
    replaced = {
        name: value
        for name, value in flags.items()
        if name in entry.grid
        or (name in entry.settings and as_flags({name: value}) != as_flags({name: entry.settings[name]}))
    }
    if not replaced:
        return entry
    label = entry.label and f"{entry.label} ({' '.join(as_flags(replaced))})"
    grid = {name: values for name, values in entry.grid.items() if name not in replaced}
    return entry.model_copy(update={"label": label, "settings": entry.settings | replaced, "grid": grid})
