"""From the name given to `--backbone` to a timm classifier, with its weights, cut into stages."""

import difflib
from functools import cache
from pathlib import Path
from typing import Any

import timm
import torch
from torch import nn

from common.network.families import FAMILIES, Parts, family_of
from common.network.norm import adopt_batch_norms
from common.network.weights import load_classifier_weights
from common.runtime.errors import UserError
from common.runtime.streams import Streams


def _short_names() -> dict[str, str]:
    return {short: full for family in FAMILIES for short, full in family.short_names.items()}


def load_parts(backbone: str, weights: str) -> Parts:
    """The classifier's stem and stages. `weights` is "imagenet", "none" or the path of a file."""
    name = _short_names().get(backbone, backbone)
    if weights == "imagenet":
        try:
            model = _create(name, pretrained=True)
        except Exception as error:  # The hub's client has no common class for its failures.
            raise UserError(
                f"cannot download timm/{name} from huggingface.co ({type(error).__name__}: {error}). "
                "Give a local copy with --weights FILE."
            ) from error
    else:
        model = _create(name, num_classes=0)
        if weights != "none":
            load_classifier_weights(model, Path(weights), backbone)
    return _cut(name, model)


def _create(name: str, **options: Any) -> Any:
    return timm.create_model(name, **family_of(name).options, **options)


def _cut(name: str, model: nn.Module) -> Parts:
    adopt_batch_norms(model)
    return family_of(name).cut(model)


@cache
def check_backbone(backbone: str, weights: str, roi_size: tuple[int, int]) -> None:
    """Refuse a model that the detector cannot use, by trying it on a small image. Nothing is downloaded."""
    if backbone in _short_names():
        return
    if not timm.is_model(backbone):
        similar = difflib.get_close_matches(backbone, {*_short_names(), *timm.list_models()})
        advice = f"Did you mean {' or '.join(similar)}?" if similar else f"Try {', '.join(_short_names())}."
        raise UserError(f"--backbone {backbone}: timm has no model of this name. {advice}")
    try:
        pretrained = timm.models.get_pretrained_cfg(backbone)
    except RuntimeError as error:
        raise UserError(f"--backbone {backbone}: timm has no weights with this tag for that model") from error
    try:
        with Streams("trial of a backbone").initialising(), torch.no_grad():
            _try_out(backbone, roi_size)
    except Exception as error:  # A model that does not fit can fail in any way.
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise UserError(
            f"--backbone {backbone} cannot be used: {cause}. A backbone needs four stages at the strides 4, 8, 16 "
            "and 32 that run one after another on images of any size, as ResNet, ConvNeXt and Swin have."
        ) from error
    if weights == "imagenet" and not (pretrained and pretrained.has_weights):
        raise UserError(f"--backbone {backbone}: timm has no pretrained weights for it. Give --weights FILE or none.")


def _try_out(name: str, roi_size: tuple[int, int]) -> None:
    with torch.device("meta"):  # A model of the wrong kind may be huge, and is refused before it takes memory.
        family_of(name).cut(_create(name, num_classes=0))
    model = _create(name, num_classes=0).to(memory_format=torch.channels_last)
    parts = _cut(name, model)
    model.eval()
    images = torch.rand(2, 3, 64, 96).contiguous(memory_format=torch.channels_last)
    maps = parts.stem(images)
    for index, (stage, channels) in enumerate(zip(parts.stages, parts.channels, strict=True)):
        maps, expected = stage(maps), (2, channels, 16 >> index, 24 >> index)
        if maps.shape != expected:
            raise ValueError(f"its stage {index + 1} gives a map of the shape {tuple(maps.shape)}, not {expected}")
    parts.stages[-1](torch.rand(2, parts.channels[-2], *roi_size).contiguous(memory_format=torch.channels_last))
    if not _computes_as_the_model(parts, model, images):
        raise ValueError("its stages alone do not compute what the whole model does")


def _computes_as_the_model(parts: Parts, model: nn.Module, images: torch.Tensor) -> bool:
    """A model may do more between its layers than call them, so compare what its last stage puts out both ways."""
    outputs: list[torch.Tensor] = []
    model_layers = set(model.modules())
    last_layer = next(layer for layer in parts.stages[-1][-1].modules() if layer in model_layers)
    last_layer.register_forward_hook(lambda _layer, _inputs, output: outputs.append(output.clone()))
    model(images)
    nn.Sequential(parts.stem, *parts.stages)(images)
    whole, cut = outputs
    return bool((whole - cut).norm() <= 1e-3 * whole.norm())
