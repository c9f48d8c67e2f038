"""A variant is a method with some settings. An experiment is the variants behind one table."""

from dataclasses import dataclass, field, replace
from typing import Any

from common.settings import field_names
from common.training.config import SHARED_CONFIGS
from common.training.recipes import Recipe
from methods import find_method


@dataclass(frozen=True)
class Variant:
    method: str
    settings: dict[str, Any] = field(default_factory=dict)
    label: str = ""  # unless given, the method's title
    column: str | None = None  # the only one that it runs for: "small", "target PRW" or "target CUHK-SYSU"
    equal: bool = False  # `equal` takes the place of the `paper` recipe
    validation: bool = False  # scored on the validation split
    published: tuple[str, str] | None = None  # its file in results/published, and that row's first cell

    def given(self, settings: dict[str, Any]) -> "Variant":
        """With those of the user's `settings` that this method has. Its own come first."""
        configs = (find_method(self.method).Config, *SHARED_CONFIGS.values())
        known = {name for config in configs for name in field_names(config)}
        usable = {name: value for name, value in settings.items() if name in known}
        return replace(self, settings=usable | self.settings)

    def runs_for(self, recipe: Recipe | str, recipe_column: str) -> bool:
        return self.column in (None, "small" if recipe == "small" else recipe_column)


@dataclass(frozen=True)
class Experiment:
    title: str
    variants: list[Variant]  # each is compared with the first
    axis: str | None = None  # a setting to plot mAP against
    costs: bool = False  # whether its table shows them
    recipes: tuple[Recipe, ...] = ("paper", "equal", "small")  # those that it gets a table for
    notes: tuple[str, ...] = ()


def cost_variants(methods: list[str]) -> list[Variant]:
    """FOUS's paper can be read as dropping the source once labelling starts, so its cost is shown both ways."""
    variants = [Variant(method) for method in dict.fromkeys(methods)]
    return variants + [Variant("fous", {"keep_source": False})] * ("fous" in methods)
