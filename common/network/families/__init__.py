"""Backbone families: each describes how one kind of timm model is cut into four stages."""

import timm

from common.network.families.convnext import ConvNeXt
from common.network.families.family import Family, Parts
from common.network.families.mobilenet import MobileNet
from common.network.families.resnet import ResNet
from common.network.families.sequential import AnySequential
from common.network.families.swin import Swin

__all__ = ["FAMILIES", "Family", "Parts", "family_of"]

# A new family is one file in this package and one entry here.
FAMILIES: list[Family] = [ResNet(), ConvNeXt(), Swin(), MobileNet()]


def family_of(timm_name: str) -> Family:
    """The family that describes this timm model, or else the one that tries to cut any model."""
    described = (family for family in FAMILIES if timm.models.is_model_in_modules(timm_name, family.timm_modules))
    return next(described, AnySequential())
