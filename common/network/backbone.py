"""A pretrained classifier, cut into a stride-16 backbone and the last stage, which the RoI heads use."""

from typing import cast

from torch import Tensor, nn

from common.network.classifiers import check_backbone, load_parts
from common.network.config import NetworkConfig
from common.network.families import Parts
from common.network.recompute import recomputed

STRIDE = 16


class Backbone(nn.Module):
    """The stem and the first three stages: (B, 3, H, W) images to a (B, `channels[-1]`, H / 16, W / 16) map."""

    def __init__(self, parts: Parts) -> None:
        super().__init__()
        self.stem = parts.stem
        self.stages = nn.ModuleList(parts.stages[:3])
        self.channels = parts.channels[:3]
        self.recomputed_stages = 0
        self._first_block = parts.first_block
        self._inserted: list[nn.Module] = []

    def insert(self, stage: int, after: int, module: nn.Module) -> None:
        """Put a module into a stage.

        Args:
            stage: 0, 1 or 2.
            after: how many of the stage's blocks run before the module, at least 1. If the stage has fewer,
                the module goes to its end.
            module: takes and returns a (B, `channels[stage]`, H, W) map.
        """
        layers = cast(nn.Sequential, self.stages[stage])
        layers.insert(min(self._first_block + after, len(layers)), module)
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
    """Return the backbone, the classifier's last stage, and that stage's output channels."""
    check_backbone(config.backbone, config.weights, config.roi_size)
    parts = load_parts(config.backbone, config.weights)
    for part in (parts.stem, *parts.stages[: config.frozen_stages]):
        part.requires_grad_(False)
    return Backbone(parts), parts.stages[3], parts.channels[3]
