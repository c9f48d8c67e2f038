from dataclasses import dataclass
from typing import Any, Literal

from common.adaptation.config import SelfTrainingConfig
from common.settings import setting
from common.training.recipes import Recipe, Transfer


@dataclass(frozen=True)
class FOUSConfig(SelfTrainingConfig):
    attention: Literal["fous", "cbam", "eca", "sge", "gct", "none"] = setting("fous", "on the backbone's map")
    source_prototypes: bool = setting(True, "label by the source's identities", late=True)
    random_prototypes: int = setting(300, "target embeddings drawn as prototypes; 0 for none", late=True, ge=0)
    label_flexible: bool = setting(True, "the neighbour loss, and memory updates within an epoch", late=True)
    neighbour_similarity: float = setting(0.55, "what makes a memory row a neighbour", late=True, ge=-1, le=1)
    neighbour_weight: float = setting(3.4, "shared among an embedding's neighbours", late=True, ge=0)
    keep_source: bool = setting(True, "go on with source images and alignment once labelling starts", late=True)


def recipe_settings(recipe: Recipe, transfer: Transfer) -> dict[str, Any]:
    if recipe == "small":
        return {"random_prototypes": 200}
    settings = {"random_prototypes": transfer.choose(300, 600)}
    if recipe == "equal":
        return settings
    return settings | {"epochs": transfer.choose(18, 16), "start_epoch": transfer.choose(8, 2), "learning_rate": 0.003}
