"""Recipes: named sets of settings that every method starts from."""

from dataclasses import dataclass
from typing import Any, Literal

Recipe = Literal["paper", "equal", "small", "medium"]


@dataclass(frozen=True)
class Transfer:
    """The two domains' numbers of training images, which some settings depend on."""

    source_images: int
    target_images: int

    def choose[T](self, prw: T, cuhk_sysu: T) -> T:
        """The papers' value for the target whose size relation this one shares: PRW is the smaller."""
        return prw if self.target_images < self.source_images else cuhk_sysu

    @property
    def column(self) -> str:
        return self.choose("target PRW", "target CUHK-SYSU")


def shared_settings(recipe: Recipe) -> dict[str, Any]:
    """`paper` and `equal` are the configs' defaults. Under `paper` a method adds its own schedule."""
    return dict({"small": SMALL, "medium": MEDIUM}.get(recipe, {}))


SMALL: dict[str, Any] = {
    "backbone": "resnet18",
    "frozen_stages": 1,
    "quick_start": True,
    "short_side": 352,
    "long_side": 640,
    "enlarge": False,
    "anchor_sizes": (32, 48, 72, 112, 170),
    "anchor_ratios": (2.0, 3.0),
    "anchors": 64,
    "train_candidates": 600,
    "train_proposals": 100,
    "test_candidates": 300,
    "test_proposals": 32,
    "roi_size": (4, 4),
    "rois": 16,
    "stage1_box_weight": 1.0,
    "epochs": 6,
    "steps_per_epoch": 40,
    "batch_size": 4,
    "optimizer": "adamw",
    "learning_rate": 1e-3,
    "weight_decay": 0.01,
    "warmup_epochs": 0.5,
    "decay": "cosine",
    "zooms": (0.6, 0.8, 1.0),
    "recomputed_stages": 0,
}

MEDIUM: dict[str, Any] = SMALL | {
    "short_side": 512,
    "long_side": 960,
    "enlarge": True,
    "anchor_sizes": (28, 42, 64, 96, 144, 216),
    "anchors": 128,
    "test_candidates": 1000,
    "test_proposals": 200,
    "roi_size": (6, 3),
    "light_stage1": True,
    "rois": 64,
    "stage1_box_weight": 2.0,
    "stage2_rois": 16,
    "stage2_foreground": 0.9,
    "stage2_score_weight": 0.1,
    "stage2_box_weight": 0.0,
    "stripes": 3,
    "colour_share": 0.5,
    "score_bias": 2.0,
    "steps_per_epoch": 200,
    "batch_size": 2,
    "pretrained_rate": 0.2,
    "warmup_epochs": 0.25,
    "zooms": (1.0,),
    "mosaic": True,
    "crop_size": (448, 224),
    "scale_range": (0.4, 2.0),
    "colour_jitter": 0.3,
    "erasing": 0.3,
}
