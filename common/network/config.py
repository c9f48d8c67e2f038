"""The network's settings. The defaults are those of the released DAPS code."""

from dataclasses import dataclass

from pydantic import PositiveFloat, PositiveInt

from common.settings import setting


@dataclass(frozen=True)
class NetworkConfig:
    backbone: str = setting(
        "resnet50", "the backbone: resnet18, resnet34, resnet50, convnext, swin, or any timm model with four stages"
    )
    weights: str = setting("imagenet", "initial backbone weights: 'imagenet', 'none' or a local file")
    frozen_stages: int = setting(0, "stages after the stem whose weights are not trained", ge=0, le=3)
    quick_start: bool = setting(False, "start the heads so that they learn within a few hundred steps")
    short_side: int = setting(900, "images are resized to this short side", ge=32, le=4096)
    long_side: int = setting(1500, "unless the long side would exceed this", ge=32, le=8192)
    enlarge: bool = setting(True, "also resize images that are smaller than that")
    anchor_sizes: tuple[PositiveInt, ...] = setting((32, 64, 128, 256, 512), "in pixels", min_length=1)
    anchor_ratios: tuple[PositiveFloat, ...] = setting((0.5, 1.0, 2.0), "height over width", min_length=1)
    anchors: int = setting(256, "anchors an image that carry the RPN's loss", ge=2)
    train_candidates: int = setting(12000, "RPN boxes an image before NMS, in training", ge=1)
    train_proposals: int = setting(2000, "RPN boxes an image after NMS, in training", ge=1)
    test_candidates: int = setting(6000, "RPN boxes an image before NMS, at test", ge=1)
    test_proposals: int = setting(300, "RPN boxes an image after NMS, at test", ge=1)
    roi_size: tuple[PositiveInt, PositiveInt] = setting((14, 14), "height and width of a pooled RoI")
    rois: int = setting(128, "RoIs an image in each training stage", ge=2)
    stage1_box_weight: float = setting(10.0, "weight of stage 1's regression loss", ge=0)
