from dataclasses import dataclass
from typing import Any

from common.settings import setting
from common.training.recipes import Recipe, Transfer
from methods.daps import DAPSConfig


@dataclass(frozen=True)
class ProxyConfig(DAPSConfig):
    cluster_proxies: bool = setting(True, "one memory row for each cluster, not for each box", late=True)
    reliable_only: bool = setting(False, "dissolve clusters that another radius does not bear out", late=True)


@dataclass(frozen=True)
class DSCAConfig(ProxyConfig):
    shrinkage: bool = setting(True, "the filter in each stage of the backbone")


def recipe_settings(recipe: Recipe, transfer: Transfer) -> dict[str, Any]:
    if recipe != "paper":
        return {}
    return {"epochs": transfer.choose(24, 14), "start_epoch": transfer.choose(8, 3)}
