"""A pretrained classifier, cut into a stride-16 backbone and the last stage, which the RoI heads use."""

from functools import partial
from pathlib import Path
from typing import Any, cast

import timm
from torch import Tensor, nn

from common.network.config import NetworkConfig
from common.network.norm import BatchNorm
from common.network.recompute import recomputed
from common.network.weights import load_state
from common.runtime.errors import UserError, reading

STRIDE = 16
# The ResNets' are torchvision's original ImageNet weights, which the papers used.
PRETRAINED = {
    "resnet18": "resnet18.tv_in1k",
    "resnet34": "resnet34.tv_in1k",
    "resnet50": "resnet50.tv_in1k",
    "convnext": "convnext_tiny.fb_in1k",
}


class Backbone(nn.Module):
    def __init__(self, stem: nn.Module, stages: list[nn.Sequential], channels: list[int], lead_in: int) -> None:
        super().__init__()
        self.stem = stem
        self.stages = nn.ModuleList(stages)
        self.channels = channels
        self.lead_in = lead_in  # the layers of a stage before its first block
        self.recomputed_stages = 0
        self._inserted: list[nn.Module] = []

    def insert(self, stage: int, after: int, module: nn.Module) -> None:
        """Put `module` into a stage, behind its first `after` blocks."""
        cast(nn.Sequential, self.stages[stage]).insert(self.lead_in + after, module)
        self._inserted.append(module)

    def pretrained_parameters(self) -> list[nn.Parameter]:
        """The classifier's parameters, without those of inserted modules."""
        inserted = {parameter for module in self._inserted for parameter in module.parameters()}
        return [parameter for parameter in self.parameters() if parameter not in inserted]

    def forward(self, images: Tensor) -> Tensor:
        x = self.stem(images)
        for index, stage in enumerate(self.stages):
            x = recomputed(stage, stage, x) if index < self.recomputed_stages else stage(x)
        return x


def build_backbone(config: NetworkConfig) -> tuple[Backbone, nn.Sequential, int]:
    """The backbone, the last stage, and that stage's channels."""
    model = _classifier(config)
    if config.backbone == "convnext":
        stem = model.stem
        *stages, last = (nn.Sequential(stage.downsample, *stage.blocks) for stage in model.stages)
    else:
        stem = nn.Sequential(model.conv1, model.bn1, model.act1, model.maxpool)
        *stages, last = (model.layer1, model.layer2, model.layer3, model.layer4)
    *channels, last_channels = (level["num_chs"] for level in model.feature_info[-4:])
    for part in (stem, *stages[: config.frozen_stages]):
        part.requires_grad_(False)
    return Backbone(stem, stages, channels, int(config.backbone == "convnext")), last, last_channels


def _classifier(config: NetworkConfig) -> Any:
    name = PRETRAINED[config.backbone]
    options: dict[str, Any] = (
        {} if config.backbone == "convnext" else {"norm_layer": BatchNorm, "zero_init_last": False}
    )
    create = partial(timm.create_model, name, **options)
    if config.weights == "imagenet":
        try:
            return create(pretrained=True)
        except Exception as error:  # the hub's client has no common class for its failures
            raise UserError(
                f"cannot download timm/{name} from huggingface.co ({type(error).__name__}: {error}). "
                "Give a local copy with --weights FILE."
            ) from error
    model = create(num_classes=0)
    if config.weights != "none":
        path = Path(config.weights)
        with reading(path, f"file of {config.backbone} weights"):
            state = timm.models.load_state_dict(str(path), weights_only=True)
        load_state(model, {key: value for key, value in state.items() if not key.startswith(("fc.", "head.fc."))}, path)
    return model
