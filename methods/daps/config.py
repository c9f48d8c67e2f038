from dataclasses import dataclass
from typing import Any, Literal

from common.adaptation.config import SelfTrainingConfig
from common.clustering.neighbours import Backend
from common.settings import setting
from common.training.recipes import Recipe, Transfer


@dataclass(frozen=True)
class DAPSConfig(SelfTrainingConfig):
    hard_negatives: bool = setting(True, "keep doubtful detections in the memory, as negatives", late=True)
    negative_score: float = setting(0.8, "the lowest score of a hard negative", late=True, gt=0, le=1)
    negative_overlap: float = setting(0.5, "its largest IoU with a pseudo-box", late=True, ge=0, le=1)
    clusterer: Literal["dbscan", "hdbscan"] = setting("dbscan", "no paper uses hdbscan", late=True)
    neighbour_search: Backend = setting("torch", "both are exact", late=True)
    neighbours: int = setting(30, "k1 of the Jaccard distance", late=True, ge=2, le=100)
    expansion: int = setting(6, "k2 of the Jaccard distance", late=True, ge=1, le=100)
    radius: float = setting(0.5, "DBSCAN's radius", late=True, gt=0.02, lt=0.98)
    reliable_only: bool = setting(
        True, "dissolve clusters that a tighter or looser radius does not bear out", late=True
    )


def recipe_settings(recipe: Recipe, transfer: Transfer) -> dict[str, Any]:
    """The shared schedule is DAPS's own, so `paper` and `equal` are the same."""
    if recipe == "small":
        return {"negative_score": 0.6, "neighbours": 6, "expansion": 2}
    return {"negative_overlap": transfer.choose(0.5, 0.3)}
