"""MobileNetV3 (Howard et al., ICCV 2019), which a CPU runs several times as fast as the smallest ResNet."""

from typing import ClassVar

from timm.models._efficientnet_blocks import ConvBnAct, DepthwiseSeparableConv, InvertedResidual

from common.network.families.sequential import AnySequential


class MobileNet(AnySequential):
    timm_modules = ("mobilenetv3",)
    short_names: ClassVar = {"mobilenet": "mobilenetv3_large_100.ra_in1k"}
    conv_norm_pairs: ClassVar = {
        ConvBnAct: (("conv", "bn1"),),
        DepthwiseSeparableConv: (("conv_dw", "bn1"), ("conv_pw", "bn2")),
        InvertedResidual: (("conv_pw", "bn1"), ("conv_dw", "bn2"), ("conv_pwl", "bn3")),
    }
