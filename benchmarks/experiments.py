"""Named experiments: the runs behind each table."""

from dataclasses import dataclass, field
from typing import Any

from benchmarks.cli import SHARED_CONFIGS
from common.settings import field_names
from methods import METHODS, find_method


@dataclass(frozen=True)
class Variant:
    method: str
    settings: dict[str, Any] = field(default_factory=dict)

    def given(self, settings: dict[str, Any]) -> "Variant":
        """With those of the user's `settings` that this method has. Its own come first."""
        known = {
            name
            for config in (find_method(self.method).Config, *SHARED_CONFIGS.values())
            for name in field_names(config)
        }
        return Variant(self.method, {name: value for name, value in settings.items() if name in known} | self.settings)


EXPERIMENTS = {"main": [Variant(method) for method in METHODS]}


def cost_variants(variants: list[Variant]) -> list[Variant]:
    """FOUS's paper can be read as dropping the source once labelling starts, so its cost is shown both ways."""
    return variants + [Variant("fous", {"keep_source": False})] * (Variant("fous") in variants)
