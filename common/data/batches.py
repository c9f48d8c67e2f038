"""From frames to tensors: workers decode, the pixels travel as uint8, and the device resizes."""

import math
import signal
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from common.data.images import read_image
from common.data.scenes import Frame, Scene
from common.runtime.errors import UserError

MEAN = (0.485, 0.456, 0.406)
DEVIATION = (0.229, 0.224, 0.225)
PAD_TO = 32
BACKGROUND = -2  # beside UNLABELLED, the label of what is no person at all


class ImageSizing(Protocol):
    """The network's settings that decide the size of its input."""

    @property
    def short_side(self) -> int: ...

    @property
    def long_side(self) -> int: ...

    @property
    def enlarge(self) -> bool: ...


@dataclass(frozen=True)
class GroundTruth:
    """A batch's people, padded with BACKGROUND to one count per image."""

    boxes: Tensor  # (B, G, 4) in the resized images' pixels
    labels: Tensor  # (B, G)


@dataclass(frozen=True)
class Batch:
    images: Tensor  # (B, 3, H, W) normalised, zero-padded, channels-last
    sizes: list[tuple[int, int]]  # height and width of each image without its padding
    scales: np.ndarray  # (B, 4) what an original box is multiplied by
    truth: GroundTruth | None = None


@dataclass(frozen=True)
class View:
    """One image as a batch will show it."""

    item: Frame | Scene
    flip: bool = False
    zoom: float = 1.0


def resized(height: int, width: int, config: ImageSizing, zoom: float = 1.0) -> tuple[int, int]:
    scale = min(config.short_side / min(height, width), config.long_side / max(height, width))
    scale = zoom * (scale if config.enlarge else min(scale, 1.0))
    return max(math.floor(height * scale), 1), max(math.floor(width * scale), 1)


def padded(*sizes: tuple[int, int]) -> tuple[int, int]:
    height, width = (math.ceil(max(sides) / PAD_TO) * PAD_TO for sides in zip(*sizes, strict=True))
    return height, width


def to_device(values: np.ndarray | Sequence, device: torch.device, dtype: torch.dtype = torch.float32) -> Tensor:
    """A copy to the device that does not wait for its queued work."""
    tensor = torch.as_tensor(values, dtype=dtype)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def make_batch(pixels: list[Tensor], views: list[View], config: ImageSizing, device: torch.device) -> Batch:
    """`pixels` are (H, W, 3) uint8. The batch has a truth if the views show scenes."""
    sizes = [resized(p.shape[0], p.shape[1], config, view.zoom) for p, view in zip(pixels, views, strict=True)]
    mean, deviation = to_device([MEAN, DEVIATION], device)[:, :, None, None] * 255
    images = torch.zeros(len(pixels), *padded(*sizes), 3, device=device).permute(0, 3, 1, 2)
    for slot, image, view, size in zip(images, pixels, views, sizes, strict=True):
        image = image.to(device, non_blocking=True)
        image = (image.flip(1) if view.flip else image)[None].permute(0, 3, 1, 2).float()
        if image.shape[2:] != size:
            image = F.interpolate(image, size, mode="bilinear")
        slot[:, : size[0], : size[1]] = (image[0] - mean) / deviation
    ratios = [(w / p.shape[1], h / p.shape[0]) * 2 for p, (h, w) in zip(pixels, sizes, strict=True)]
    scales = np.array(ratios, np.float32)
    scenes = [view.item for view in views if isinstance(view.item, Scene)]
    if not scenes:
        return Batch(images, sizes, scales)

    most = max(1, *(len(scene.boxes) for scene in scenes))
    boxes = np.zeros((len(scenes), most, 4), np.float32)
    labels = np.full((len(scenes), most), BACKGROUND)
    for index, (scene, view) in enumerate(zip(scenes, views, strict=True)):
        own = scene.boxes.copy()
        if view.flip:
            own[:, [0, 2]] = pixels[index].shape[1] - own[:, [2, 0]]
        boxes[index, : len(own)] = own * scales[index]
        labels[index, : len(own)] = scene.identities
    return Batch(images, sizes, scales, GroundTruth(to_device(boxes, device), to_device(labels, device, torch.int64)))


class _Decoder(Dataset):
    def __init__(self, plan: list[list[View]]) -> None:
        self.paths = [
            [(view.item.frame if isinstance(view.item, Scene) else view.item).path for view in views] for views in plan
        ]

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> list[Tensor] | UserError:
        try:
            return [torch.from_numpy(read_image(path)) for path in self.paths[index]]
        except UserError as error:
            return error  # raised in a worker, it would come back wrapped in a traceback


def _outlive_stop_request(_worker: int) -> None:
    """Ctrl-C and schedulers signal workers too, and a dead worker would break the step being finished."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if hasattr(signal, "alarm"):
        signal.signal(signal.SIGTERM, lambda *_: signal.alarm(30))


def load_batches(plan: list[list[View]], config: ImageSizing, device: torch.device, workers: int) -> Generator[Batch]:
    """One batch for each entry of `plan`, in order."""
    loader = DataLoader(
        _Decoder(plan),
        batch_size=None,
        num_workers=min(workers, len(plan)),
        pin_memory=device.type == "cuda",
        worker_init_fn=_outlive_stop_request,
        generator=torch.Generator(),  # or it would draw from the global stream
    )
    for pixels, views in zip(loader, plan, strict=True):
        if isinstance(pixels, UserError):
            raise pixels
        yield make_batch(pixels, views, config, device)
