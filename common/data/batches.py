"""From frames to tensors: workers decode, the pixels travel as uint8, and the device resizes."""

import math
import sys
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from common.data.cropping import Picture, flip_boxes
from common.data.scenes import DOUBTFUL, Scene
from common.data.views import ImageSizing, PictureStore, View, augment, read_picture, resized
from common.runtime.errors import UserError
from common.runtime.stopping import held_stop_signals, outlive_stop_signals

MEAN = (0.485, 0.456, 0.406)
DEVIATION = (0.229, 0.224, 0.225)
PAD_TO = 32
BYTES_FOR_MOSAICS = 2**29  # of decoded images that one domain's workers keep between them
# A forked worker starts at once. Any other imports torch again, which takes seconds in each epoch and each pass.
START_METHOD = "fork" if sys.platform == "linux" else "spawn"
BACKGROUND = -2  # beside UNLABELLED, the label of what is no person at all


@dataclass(frozen=True)
class GroundTruth:
    """A batch's people, padded with BACKGROUND to one count per image."""

    boxes: Tensor  # (B, G, 4) in the resized images' pixels
    labels: Tensor  # (B, G)
    doubtful: Tensor | None = None  # (B, D, 4) what may or may not be people, padded with empty boxes


@dataclass(frozen=True)
class Batch:
    """Images as the network takes them, on its device."""

    images: Tensor  # (B, 3, H, W) normalised, zero-padded, channels-last
    sizes: list[tuple[int, int]]  # height and width of each image without its padding
    scales: np.ndarray  # (B, 4) what an original box is multiplied by; ones in an augmented batch
    truth: GroundTruth | None = None
    plain: "Batch | None" = None  # the same geometry and truth without colour changes or erasing, if asked for


def padded(*sizes: tuple[int, int]) -> tuple[int, int]:
    """Return the height and width of a batch that holds images of these heights and widths."""
    height, width = (math.ceil(max(sides) / PAD_TO) * PAD_TO for sides in zip(*sizes, strict=True))
    return height, width


def to_device(values: np.ndarray | Sequence, device: torch.device, dtype: torch.dtype = torch.float32) -> Tensor:
    """Copy values to the device without waiting for its queued work."""
    tensor = torch.as_tensor(values, dtype=dtype)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def make_batch(pixels: list[Tensor], views: list[View], config: ImageSizing, device: torch.device) -> Batch:
    """Flip, resize and normalise (H, W, 3) uint8 images. The batch has a truth if the views show scenes."""
    sizes = [resized(p.shape[0], p.shape[1], config, view.zoom) for p, view in zip(pixels, views, strict=True)]
    images = _stack_images(pixels, [view.flip for view in views], sizes, device)
    ratios = [(w / p.shape[1], h / p.shape[0]) * 2 for p, (h, w) in zip(pixels, sizes, strict=True)]
    scales = np.array(ratios, np.float32)
    scenes = [view.item for view in views if isinstance(view.item, Scene)]
    if not scenes:
        return Batch(images, sizes, scales)
    boxes = [
        (flip_boxes(scene.boxes, image.shape[1]) if view.flip else scene.boxes) * scale
        for scene, view, image, scale in zip(scenes, views, pixels, scales, strict=True)
    ]
    return Batch(images, sizes, scales, _stack_truth(boxes, [scene.identities for scene in scenes], device))


def _augmented_batch(pictures: Sequence[Picture], labelled: bool, device: torch.device) -> Batch:
    """These pictures already have their final size, and no one scale leads back to an original image."""
    pixels = [picture.pixels.permute(1, 2, 0) for picture in pictures]
    sizes = [(image.shape[0], image.shape[1]) for image in pixels]
    boxes, labels = [picture.boxes for picture in pictures], [picture.labels for picture in pictures]
    return Batch(
        _stack_images(pixels, [False] * len(pixels), sizes, device),
        sizes,
        np.ones((len(pixels), 4), np.float32),
        _stack_truth(boxes, labels, device) if labelled else None,
    )


def _stack_images(
    pixels: list[Tensor], flips: list[bool], sizes: list[tuple[int, int]], device: torch.device
) -> Tensor:
    mean, deviation = to_device([MEAN, DEVIATION], device)[:, :, None, None] * 255
    images = torch.zeros(len(pixels), *padded(*sizes), 3, device=device).permute(0, 3, 1, 2)
    for slot, image, flip, size in zip(images, pixels, flips, sizes, strict=True):
        image = image.to(device, non_blocking=True)
        image = (image.flip(1) if flip else image)[None].permute(0, 3, 1, 2).float()
        if image.shape[2:] != size:
            image = F.interpolate(image, size, mode="bilinear")
        slot[:, : size[0], : size[1]] = (image[0] - mean) / deviation
    return images


def _stack_truth(boxes: list[np.ndarray], labels: list[np.ndarray], device: torch.device) -> GroundTruth:
    in_doubt = [image_labels == DOUBTFUL for image_labels in labels]
    certain = [~mask for mask in in_doubt]
    return GroundTruth(
        to_device(_stack_rows(boxes, certain, 0), device),
        to_device(_stack_rows(labels, certain, BACKGROUND), device, torch.int64),
        to_device(_stack_rows(boxes, in_doubt, 0), device) if any(mask.any() for mask in in_doubt) else None,
    )


def _stack_rows(arrays: list[np.ndarray], masks: list[np.ndarray], padding: int) -> np.ndarray:
    """Stack the rows that each image's mask selects, padded to one count, which is at least 1."""
    counts = [int(mask.sum()) for mask in masks]
    stacked = np.full((len(arrays), max(1, *counts), *arrays[0].shape[1:]), padding, np.float64)
    for slot, array, mask, count in zip(stacked, arrays, masks, counts, strict=True):
        slot[:count] = array[mask]
    return stacked


class _Decoder(Dataset):
    """The workers' part of each batch: its decoded images, or its augmented and plain pictures."""

    def __init__(self, plan: list[list[View]], config: ImageSizing, workers: int) -> None:
        self.plan = plan
        self.config = config
        self.store = PictureStore(BYTES_FOR_MOSAICS // max(workers, 1))

    def __len__(self) -> int:
        return len(self.plan)

    def __getitem__(self, index: int) -> list[Tensor] | list[tuple[Picture, Picture]] | UserError:
        views = self.plan[index]
        try:
            if augmentation := views[0].augmentation:
                read = self.store.read if augmentation.config.mosaic else read_picture
                return [augment(view, self.config, read) for view in views]
            return [read_picture(view.item).pixels.permute(1, 2, 0) for view in views]
        except UserError as error:
            return error  # If it were raised in a worker, it would come back wrapped in a traceback.


def load_batches(
    plan: list[list[View]], config: ImageSizing, device: torch.device, workers: int, plain_views: bool = False
) -> Generator[Batch]:
    """Yield one batch for each entry of `plan`, in order. With `plain_views`, each batch has its `plain`."""
    workers = min(workers, len(plan))
    loader = DataLoader(
        _Decoder(plan, config, workers),
        batch_size=None,
        num_workers=workers,
        multiprocessing_context=START_METHOD if workers else None,
        pin_memory=device.type == "cuda",
        worker_init_fn=outlive_stop_signals,
        generator=torch.Generator(),  # Without one, it would draw from the global stream.
    )
    with held_stop_signals():
        decoded_batches = iter(loader)  # This starts the workers.
    for decoded, views in zip(decoded_batches, plan, strict=True):
        if isinstance(decoded, UserError):
            raise decoded
        if views[0].augmentation:
            augmented_pictures, plain_pictures = zip(*decoded, strict=True)
            labelled = isinstance(views[0].item, Scene)
            batch = _augmented_batch(augmented_pictures, labelled, device)
            yield replace(batch, plain=_augmented_batch(plain_pictures, labelled, device)) if plain_views else batch
        else:
            batch = make_batch(decoded, views, config, device)
            yield replace(batch, plain=batch) if plain_views else batch
