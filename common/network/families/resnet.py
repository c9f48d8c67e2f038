"""ResNet (He et al., CVPR 2016), and the variants that timm builds with the same class."""

from typing import Any, ClassVar

from timm.models.resnet import BasicBlock, Bottleneck
from torch import nn

from common.network.families.family import Family, Parts, stage_channels


class ResNet(Family):
    timm_modules = ("resnet", "res2net", "resnest", "sknet")
    # These are torchvision's original ImageNet weights, which the papers used.
    short_names: ClassVar = {name: f"{name}.tv_in1k" for name in ("resnet18", "resnet34", "resnet50")}
    options: ClassVar = {"zero_init_last": False}
    conv_norm_pairs: ClassVar = {
        BasicBlock: (("conv1", "bn1"), ("conv2", "bn2")),
        Bottleneck: (("conv1", "bn1"), ("conv2", "bn2"), ("conv3", "bn3")),
    }

    def cut(self, model: Any) -> Parts:
        stem = nn.Sequential(model.conv1, model.bn1, model.act1, model.maxpool)
        return Parts(stem, [model.layer1, model.layer2, model.layer3, model.layer4], stage_channels(model))
