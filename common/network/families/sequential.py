"""Any other timm model whose layers simply run one after another."""

import itertools
from collections.abc import Iterator
from typing import Any

from torch import nn

from common.network.families.family import ChannelsLast, Family, Parts, ToChannelsFirst

STRIDES = (4, 8, 16, 32)


class AnySequential(Family):
    """Cuts a model behind the layers that its `feature_info` names.

    It does not know where a stage's blocks lie, so a module inserted into a stage goes to the stage's end.
    """

    def cut(self, model: Any) -> Parts:
        levels = {level["reduction"]: level for level in getattr(model, "feature_info", [])}
        if not levels.keys() >= set(STRIDES):
            raise ValueError(f"the strides of its feature maps are {sorted(levels) or 'not declared'}")
        layers = dict(_layers(model, "", [level["module"] for level in levels.values()]))
        if any(levels[stride]["module"] not in layers for stride in STRIDES):
            raise ValueError("its feature maps are not the outputs of single layers")
        ends = {
            stride: list(layers).index(level["module"]) + 1
            for stride, level in levels.items()
            if level["module"] in layers
        }
        cuts = [0, ends.get(2, ends[4] - 1), *(ends[stride] for stride in STRIDES)]
        in_order = list(layers.values())
        stem, *stages = (nn.Sequential(*in_order[start:end]) for start, end in itertools.pairwise(cuts))
        if getattr(model, "output_fmt", None) == "NHWC":
            stem.append(ToChannelsFirst())
            stages = [nn.Sequential(ChannelsLast(stage)) for stage in stages]
        return Parts(stem, stages, [levels[stride]["num_chs"] for stride in STRIDES], max(map(len, stages)))


def _layers(module: nn.Module, prefix: str, wanted: list[str]) -> Iterator[tuple[str, nn.Module]]:
    """The module's children in order, with those opened that contain a layer named in `wanted`."""
    for name, child in module.named_children():
        if any(layer.startswith(f"{prefix}{name}.") for layer in wanted):
            yield from _layers(child, f"{prefix}{name}.", wanted)
        else:
            yield prefix + name, child
