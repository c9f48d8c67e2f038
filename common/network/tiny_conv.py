"""Convolutions for maps of a few cells."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.nn.functional as F
from torch import Tensor, nn

FEW_CELLS = 16


class TinyMapConv(nn.Conv2d):
    """In bfloat16, oneDNN's convolution takes 2.5 times as long on such maps as one product with their patches."""

    matrices: dict[bool, Tensor] | None = None  # see `matrices_kept`

    def forward(self, x: Tensor) -> Tensor:
        _, _, height, width = x.shape
        step = self.stride[0]
        if x.is_cpu and x.dtype == torch.bfloat16 and height * width <= FEW_CELLS * step**2:
            return self.as_product(x)
        return super().forward(x)

    def as_product(self, x: Tensor) -> Tensor:
        count, channels, height, width = x.shape
        cells = F.pad(x.permute(0, 2, 3, 1).flatten(1, 2), (0, 0, 0, 1))  # the last is the zero padding
        grid = F.pad(torch.arange(height * width).view(height, width), (1, 1, 1, 1), value=height * width)
        taps = grid.unfold(0, 3, self.stride[0]).unfold(1, 3, self.stride[1])
        patches = cells.index_select(1, taps.flatten()).view(count, *taps.shape[:2], 9 * channels)
        kept = {} if self.matrices is None else self.matrices
        if (with_gradient := torch.is_grad_enabled()) not in kept:
            kept[with_gradient] = self.weight.permute(0, 2, 3, 1).flatten(1).to(x.dtype)
        return F.linear(patches, kept[with_gradient], self.bias).permute(0, 3, 1, 2)


class TinyDepthwiseConv(nn.Conv2d):
    """oneDNN has no fast backward pass for a depthwise kernel that is wider than its map."""

    def forward(self, x: Tensor) -> Tensor:
        _, _, height, width = x.shape
        if x.is_cpu and self.training and max(height, width) < self.kernel_size[0]:
            return self.as_sum(x)
        return super().forward(x)

    def as_sum(self, x: Tensor) -> Tensor:
        """Weigh each input cell for each output cell. The weights are the kernel's responses to single cells."""
        _, channels, height, width = x.shape
        single_cells = torch.eye(height * width).view(-1, 1, height, width)
        weights = F.conv2d(single_cells, self.weight, None, self.stride, self.padding, self.dilation)
        cells = x.permute(2, 3, 0, 1).reshape(height * width, -1, 1, 1, channels)
        return (cells * weights.permute(0, 2, 3, 1)[:, None]).sum(0).permute(0, 3, 1, 2)


@contextmanager
def matrices_kept(module: nn.Module) -> Iterator[None]:
    """Around one step's passes, which then share one cast of each weight. Autocast shares none of a view."""
    layers = [layer for layer in module.modules() if isinstance(layer, TinyMapConv)]
    for layer in layers:
        layer.matrices = {}
    try:
        yield
    finally:
        for layer in layers:
            layer.matrices = None


def suit_tiny_maps(module: nn.Module) -> None:
    for layer in module.modules():
        if type(layer) is not nn.Conv2d:
            continue
        if (layer.kernel_size, layer.padding, layer.dilation, layer.groups) == ((3, 3), (1, 1), (1, 1), 1):
            layer.__class__ = TinyMapConv
        elif layer.groups == layer.in_channels == layer.out_channels and layer.bias is None:
            layer.__class__ = TinyDepthwiseConv
