"""The network's settings. The defaults are those of the released DAPS code."""

from dataclasses import dataclass

from pydantic import PositiveFloat, PositiveInt

from common.settings import setting


@dataclass(frozen=True)
class NetworkConfig:
    backbone: str = setting(
        "resnet50",
        "the backbone: resnet18, resnet34, resnet50, convnext, swin, mobilenet, or any timm model with four stages",
    )
    weights: str = setting("imagenet", "the backbone's initial weights: 'imagenet', 'none' or a local file")
    frozen_stages: int = setting(0, "how many backbone stages, besides the stem, are not trained", ge=0, le=3)
    quick_start: bool = setting(False, "initialise the heads so that they learn within a few hundred steps")
    short_side: int = setting(900, "resize images so that their short side has this many pixels", ge=32, le=4096)
    long_side: int = setting(1500, "the most pixels that a resized image's long side may have", ge=32, le=8192)
    enlarge: bool = setting(True, "also scale up images that are smaller than --short-side and --long-side")
    anchor_sizes: tuple[PositiveInt, ...] = setting(
        (32, 64, 128, 256, 512), "the square roots of the anchor boxes' areas, in resized pixels", min_length=1
    )
    anchor_ratios: tuple[PositiveFloat, ...] = setting(
        (0.5, 1.0, 2.0), "the anchor boxes' heights divided by their widths", min_length=1
    )
    anchors: int = setting(256, "how many anchors of each image the proposal network is trained on", ge=2)
    train_candidates: int = setting(12000, "how many proposals of each image enter NMS in training", ge=1)
    train_proposals: int = setting(2000, "how many proposals of each image are kept after NMS in training", ge=1)
    test_candidates: int = setting(6000, "how many proposals of each image enter NMS at test time", ge=1)
    test_proposals: int = setting(300, "how many proposals of each image are kept after NMS at test time", ge=1)
    roi_size: tuple[PositiveInt, PositiveInt] = setting(
        (14, 14), "the height and width, in cells, to which each region of interest (RoI) is pooled"
    )
    rois: int = setting(128, "how many RoIs of each image a head is trained on", ge=2)
    stage1_box_weight: float = setting(10.0, "the weight of the first head's box regression loss", ge=0)
    light_stage1: bool = setting(False, "make the first head two linear layers, in place of the backbone's last stage")
    stage2_rois: int | None = setting(
        None, "how many RoIs of each image the second head is trained on; unless set, --rois", ge=2
    )
    stage2_foreground: float = setting(0.5, "the largest share of the second head's RoIs that are people", gt=0, lt=1)
    stage2_score_weight: float = setting(1.0, "the weight of the second head's person-or-background loss", ge=0)
    stage2_box_weight: float = setting(
        1.0, "the weight of the second head's box regression loss; with 0 it leaves the boxes as they are", ge=0
    )
    stripes: int = setting(
        0, "embed each RoI's means in this many horizontal stripes; with 0, its maximum is embedded", ge=0, le=16
    )
    colour_share: float = setting(
        0.0,
        "the share that an untrained colour histogram has in the similarity of two people in a search; "
        "it has no part in training, and 0 leaves it out",
        ge=0,
        lt=1,
    )
    score_bias: float = setting(
        0.0,
        "a search and its scoring add this to the logit of each detection's score, and so keep less certain people; "
        "it has no part in training",
        ge=0,
        le=10,
    )

    def __post_init__(self) -> None:
        if self.stripes and self.roi_size[0] % self.stripes:
            raise ValueError(f"--stripes {self.stripes} must divide the height in --roi-size, {self.roi_size[0]}")
