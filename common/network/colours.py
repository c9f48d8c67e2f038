"""A histogram of a person's colours, which `--colour-share` joins to the learnt embedding for searching."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.ops import roi_align

from common.data.batches import DEVIATION, MEAN
from common.network.boxes import RoIs
from common.network.numerics import float32

ROWS, COLUMNS = 48, 16  # Each box is sampled on this grid.
STRIPES = 6
BRIGHTNESS_BINS, CHROMA_BINS = 4, 5
BRIGHTNESS_RANGE, CHROMA_RANGE = (0.1, 0.9), (-0.2, 0.2)  # the centres of the first and the last bin
DARK = 0.15  # It is added to the brightness that chroma is divided by, since a dark pixel's hue is noise.
CENTRE_WIDTH = 0.2  # Pixels count by a Gaussian of this share of the box's width, since its sides are background.
MOMENTUM = 0.02


class ColourHistogram(nn.Module):
    """For each horizontal stripe of a box, a joint histogram of brightness, red against green, and yellow against blue.

    It has no weights and enters no loss. Training only keeps its mean, which is what all people share.
    A pixel is shared between the nearest bins, so that a small change of colour is a small change of the histogram.
    """

    size = STRIPES * BRIGHTNESS_BINS * CHROMA_BINS**2
    rgb_mean: Tensor
    rgb_deviation: Tensor
    running_mean: Tensor  # The name makes training treat it as it treats BN's statistics.

    def __init__(self, share: float) -> None:
        super().__init__()
        self.share = share
        self.register_buffer("rgb_mean", torch.tensor(MEAN)[:, None, None], persistent=False)
        self.register_buffer("rgb_deviation", torch.tensor(DEVIATION)[:, None, None], persistent=False)
        self.register_buffer("running_mean", torch.zeros(self.size))

    @float32
    def forward(self, images: Tensor, rois: RoIs) -> Tensor:
        """From (B, 3, H, W) normalised images, return the (R, `size`) square roots of the bins' shares."""
        boxes = torch.cat([rois.images[:, None].float(), rois.boxes], 1)
        samples = roi_align(images, boxes, (ROWS, COLUMNS), sampling_ratio=1)
        colours = (samples * self.rgb_deviation + self.rgb_mean).reshape(-1, 3, STRIPES, ROWS // STRIPES * COLUMNS)
        red, green, blue = colours.unbind(1)
        brightness = (red + green + blue) / 3
        red_green, yellow_blue = (
            _soft_bins(difference / (brightness + DARK), CHROMA_RANGE, CHROMA_BINS)
            for difference in (red - green, (red + green) / 2 - blue)
        )
        chroma_bins = (red_green[..., :, None] * yellow_blue[..., None, :]).flatten(-2)

        from_centre = (torch.arange(COLUMNS, device=images.device) + 0.5) / COLUMNS - 0.5
        pixel_weights = (-0.5 * (from_centre / CENTRE_WIDTH) ** 2).exp().repeat(ROWS // STRIPES)
        brightness_bins = _soft_bins(brightness, BRIGHTNESS_RANGE, BRIGHTNESS_BINS) * pixel_weights[:, None]
        return F.normalize((brightness_bins.transpose(2, 3) @ chroma_bins).flatten(1).sqrt())

    @torch.no_grad()
    def track_mean(self, images: Tensor, rois: RoIs, foreground: Tensor) -> None:
        """Move the running mean towards the histograms of the RoIs that the (R,) mask marks as people."""
        offsets = (self(images, rois) - self.running_mean) * foreground[:, None]
        self.running_mean += MOMENTUM * offsets.sum(0) / foreground.sum().clamp(min=1)

    def join(self, embeddings: Tensor, images: Tensor, rois: RoIs) -> Tensor:
        """Lengthen (R, E) unit embeddings to (R, E + `size`), so that colours make up `share` of a dot product."""
        histograms = F.normalize(self(images, rois) - self.running_mean)
        return torch.cat([math.sqrt(1 - self.share) * embeddings, math.sqrt(self.share) * histograms], 1)


def _soft_bins(values: Tensor, centres: tuple[float, float], count: int) -> Tensor:
    """Add a last dimension with each value's shares in `count` evenly spaced bins. They sum to 1."""
    position = ((values - centres[0]) / (centres[1] - centres[0])).clamp(0, 1) * (count - 1)
    return (1 - (position[..., None] - torch.arange(count, device=values.device)).abs()).clamp(min=0)
