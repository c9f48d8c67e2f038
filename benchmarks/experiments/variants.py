"""A variant is a method with some settings. It stands for one row of a table."""

from dataclasses import dataclass, field, replace
from typing import Any

from common.settings import field_names
from common.training.config import SHARED_CONFIGS
from methods import find_method

PREDICTIONS = "predictions"  # takes the method's place in a row that scores files from other code
GPU_RECIPES = ("paper", "equal")


@dataclass(frozen=True)
class Variant:
    method: str
    settings: dict[str, Any] = field(default_factory=dict)
    label: str = ""  # unless it is given, the table shows the method's title and `settings`
    name: str = ""  # what claims call it; no two rows of a table share one
    entry: int | None = None  # its place in the experiment's `rows`, if it has one; a grid's variants share theirs
    point: dict[str, Any] = field(default_factory=dict)  # those of `settings` that come from a grid
    only: str | None = None  # "small", "target PRW" or "target CUHK-SYSU", if it does not run everywhere
    published: tuple[str, str] | None = None  # its file in results/published, and that row's first cell

    def given(self, settings: dict[str, Any]) -> "Variant":
        """Return the variant with those of `settings` that its method has and that it does not set itself."""
        known = settings_of(self.method)
        return replace(self, settings={name: settings[name] for name in settings if name in known} | self.settings)

    def runs_for(self, recipe: str, recipe_column: str) -> bool:
        """Return whether the row belongs in a table of this recipe. "small" stands for every recipe for a CPU."""
        return self.only in (None, recipe_column if recipe in GPU_RECIPES else "small")


def settings_of(method: str) -> set[str]:
    """Return the names of the method's settings, the shared ones included."""
    if method == PREDICTIONS:
        return set()
    return {name for config in (find_method(method).Config, *SHARED_CONFIGS.values()) for name in field_names(config)}


def cost_variants(methods: list[str]) -> list[Variant]:
    """Return each method with its defaults, and with each of its `Method.cost_variants`."""
    return [
        Variant(method, dict(settings))
        for method in dict.fromkeys(methods)
        for settings in ({}, *find_method(method).cost_variants)
    ]
