"""ConvNeXt (Liu et al., CVPR 2022) and ConvNeXt V2."""

from typing import Any, ClassVar

from torch import nn

from common.network.families.family import Family, Parts, stage_channels


class ConvNeXt(Family):
    timm_modules = ("convnext",)
    short_names: ClassVar = {"convnext": "convnext_tiny.fb_in1k"}

    def cut(self, model: Any) -> Parts:
        stages = [nn.Sequential(stage.downsample, *stage.blocks) for stage in model.stages]
        return Parts(model.stem, stages, stage_channels(model), first_block=1)
