from dataclasses import dataclass
from typing import Any

from common.settings import setting
from common.training.recipes import Recipe, Transfer
from methods.daps import DAPSConfig


@dataclass(frozen=True)
class DDAMConfig(DAPSConfig):
    memory_bridge: bool = setting(True, "the bridge loss on memory projections (Eq. 4)", late=True)
    feature_bridge: bool = setting(True, "the bridge loss on embeddings (Eq. 5)", late=True)
    disparity: bool = setting(True, "the loss that spreads the mixing weights (Eq. 6)", late=True)
    decoupled_nae: bool = setting(True, "one NAE for the person logit, and another for the embedding")
    memory_bridge_weight: float = setting(0.3, "weight of Eq. 4", late=True, ge=0)
    feature_bridge_weight: float = setting(0.5, "weight of Eq. 5", late=True, ge=0)
    disparity_weight: float = setting(1.0, "weight of Eq. 6", late=True, ge=0)
    bridge_temperature: float = setting(1.0, "of the softmax in Eq. 4", late=True, gt=0)

    @property
    def mixes(self) -> bool:
        return self.memory_bridge or self.feature_bridge or self.disparity


def recipe_settings(recipe: Recipe, transfer: Transfer) -> dict[str, Any]:
    if recipe != "paper":
        return {}
    return {
        "epochs": transfer.choose(20, 10),
        "start_epoch": transfer.choose(12, 1),
        "batch_size": transfer.choose(6, 4),
    }
