"""An embedding that needs no training: the colours of a person, stripe by stripe from head to foot."""

import numpy as np
from PIL import Image

CROP_HEIGHT, CROP_WIDTH = 128, 64
MARGIN = round(CROP_WIDTH / 5)  # the outer fifths of a box are mostly background
STRIPES = 8
BINS = (8, 4, 4)  # of hue, saturation and value
SIZE = STRIPES * int(np.prod(BINS))


def colour_histograms(pixels: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Describe each of the (N, 4) boxes in an (H, W, 3) uint8 RGB image by a unit vector, giving (N, SIZE).

    A vector holds the square roots of the share of the crop that falls into each stripe and HSV bin, so the dot
    product of two vectors is their Bhattacharyya coefficient.
    """
    image = Image.fromarray(pixels)
    stripe = np.arange(CROP_HEIGHT)[:, None] * STRIPES // CROP_HEIGHT
    histograms = np.zeros((len(boxes), SIZE), np.float32)
    for histogram, box in zip(histograms, boxes.clip(0, [image.width, image.height] * 2).tolist(), strict=True):
        crop = image.resize((CROP_WIDTH, CROP_HEIGHT), Image.Resampling.BILINEAR, box).convert("HSV")
        hue, saturation, value = np.moveaxis(np.asarray(crop)[:, MARGIN:-MARGIN] * np.array(BINS) // 256, 2, 0)
        bins = np.ravel_multi_index((stripe, hue, saturation, value), (STRIPES, *BINS))
        histogram[:] = np.sqrt(np.bincount(bins.ravel(), minlength=SIZE) / bins.size)
    return histograms


def centred(histograms: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Subtract the gallery's mean, which is what all its people share, and return unit vectors again."""
    differences = histograms - mean
    return differences / np.maximum(np.linalg.norm(differences, axis=-1, keepdims=True), 1e-12)
