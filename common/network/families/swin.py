"""The Swin Transformer (Liu et al., ICCV 2021) and Swin V2."""

from typing import Any, ClassVar

from torch import nn

from common.network.families.family import ChannelsLast, Family, Parts, ToChannelsFirst, stage_channels


class Swin(Family):
    timm_modules = ("swin_transformer", "swin_transformer_v2")
    short_names: ClassVar = {"swin": "swin_tiny_patch4_window7_224.ms_in1k"}
    options: ClassVar = {"strict_img_size": False}

    def cut(self, model: Any) -> Parts:
        stages = [nn.Sequential(*map(ChannelsLast, [stage.downsample, *stage.blocks])) for stage in model.layers]
        stages[-1].append(ChannelsLast(model.norm))
        return Parts(nn.Sequential(model.patch_embed, ToChannelsFirst()), stages, stage_channels(model), first_block=1)
