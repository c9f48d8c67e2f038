"""A detector frozen for inference: from a batch of images to the people in them."""

import copy
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torchvision.ops import nms

from common.data.batches import Batch, to_device
from common.network.boxes import RoIs, at_least
from common.network.detector import Detector
from common.network.folding import fold_norms
from common.network.norm import Domain, select_domain
from common.network.pooling import FeatureMap

MIN_SCORE = 0.5
STAGE1_NMS, STAGE2_NMS = 0.4, 0.5
MAX_DETECTIONS = 300
MIN_SIDE = 0.01


@dataclass(frozen=True)
class People:
    """The people of one image, with boxes in its original pixels."""

    boxes: np.ndarray  # (N, 4)
    scores: np.ndarray  # (N,)
    embeddings: np.ndarray  # (N, E) unit vectors

    def __getitem__(self, index: np.ndarray | slice) -> "People":
        return People(self.boxes[index], self.scores[index], self.embeddings[index])

    def suppressed(self, query_box: np.ndarray | None = None) -> "People":
        """Return what the last NMS leaves, best first.

        A `query_box` enters the NMS ahead of all detections and is not returned, which leaves the query's bystanders.
        """
        given = np.zeros((0, 4), np.float32) if query_box is None else np.array([query_box], np.float32)
        boxes = torch.from_numpy(np.concatenate([given, self.boxes]))
        scores = torch.from_numpy(np.concatenate([np.full(len(given), 2, np.float32), self.scores]))
        return self[nms(boxes, scores, STAGE2_NMS).numpy()[len(given) :] - len(given)]


class Predictor:
    """Runs its own copy of a detector's weights, with BN folded into the convolutions.

    With `for_training`, it gives the scores and embeddings that training sees: without the score bias, the colour
    histogram and the whitening that a search adds.
    """

    def __init__(
        self, detector: Detector, dtype: torch.dtype, domain: Domain | None = None, for_training: bool = False
    ) -> None:
        self.domain = domain or detector.tested_with
        self.dtype = dtype
        self.detector = detector = copy.deepcopy(detector).eval().requires_grad_(False)
        if for_training:
            detector.colours = detector.whitening = None
        else:
            detector.scorer.classes.bias[1] += detector.config.score_bias
        self.device = detector.rpn.shapes.device
        select_domain(detector, self.domain)
        for part in (detector.backbone, detector.stage1, detector.stage2):
            fold_norms(part)
            for layer in part.modules():
                if isinstance(layer, nn.Conv2d):
                    layer.to(dtype)
        detector.rpn.conv.to(dtype)

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32)

    @torch.no_grad()
    def features(self, batch: Batch) -> FeatureMap:
        with self._autocast():
            return self.detector.features(batch)

    @torch.no_grad()
    def candidates(
        self,
        batch: Batch,
        features: FeatureMap,
        min_score: float = MIN_SCORE,
        keep_best: bool = False,
        limit: int = MAX_DETECTIONS,
    ) -> list[People]:
        """Return each image's detections before the last NMS. The options are those of `run_heads`."""
        with self._autocast():
            proposals = self.detector.rpn.propose(features)
            images, index = proposals.valid.nonzero().unbind(1)
            rois = RoIs(proposals.boxes[images, index], images)
            detections = self.run_heads(features, rois, min_score, keep_best, limit)
        owners, boxes, scores, embeddings = (part.numpy() for part in detections)
        people = People(boxes / batch.scales[owners], scores, embeddings)
        return [people[owners == image] for image in range(len(batch.sizes))]

    @torch.no_grad()
    def embed(self, batch: Batch, features: FeatureMap, boxes: list[np.ndarray]) -> list[np.ndarray]:
        """Return unit vectors for given boxes, which are one (N, 4) array for each image, in its original pixels."""
        with self._autocast():
            _, embeddings = self.second_stage(features, as_rois(batch, boxes))
        return by_image(embeddings, boxes)

    def run_heads(
        self,
        features: FeatureMap,
        proposals: RoIs,
        min_score: float = MIN_SCORE,
        keep_best: bool = False,
        limit: int = MAX_DETECTIONS,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Score the proposals in stage 1, then refine and embed the confident ones in stage 2.

        The ONNX export traces this method too, so it must use nothing but tensor operations.

        Args:
            features: The batch's feature map.
            proposals: The RPN's boxes, in the resized images' pixels.
            min_score: A detection is kept if it scores more than this.
            keep_best: Whether each image's best detection is kept at any score.
            limit: The most detections that an image may have.

        Returns:
            Each detection's image (D,), box (D, 4), score (D,) and unit embedding (D, E), on the CPU.
        """
        detector = self.detector
        logits, deltas = self.first_stage(features, proposals)
        boxes, scores = detector.refine(features, proposals, deltas), logits.softmax(1)[:, 1]

        # A few hundred boxes are sifted faster on the host than with a wait for the device in each image.
        boxes, scores, images = boxes.cpu(), scores.cpu(), proposals.images.cpu()
        usable = at_least(boxes, MIN_SIDE)
        kept_by_image = []
        for image in range(len(features.limits)):
            rows = suppress(boxes, scores, usable & (images == image), STAGE1_NMS, limit)
            confident = scores[rows] > min_score
            if keep_best:
                confident[:1] = True
            kept_by_image.append(rows[confident])
        kept = torch.cat(kept_by_image)

        rois = RoIs(boxes[kept].to(self.device), images[kept].to(self.device))
        deltas, embeddings = self.second_stage(features, rois)
        boxes = detector.refine(features, rois, deltas).cpu()
        rows = at_least(boxes, MIN_SIDE).nonzero()[:, 0]
        return images[kept][rows], boxes[rows], scores[kept][rows], embeddings.cpu()[rows]

    def first_stage(self, features: FeatureMap, rois: RoIs) -> tuple[Tensor, Tensor]:
        """Return stage 1's (R, 2) class logits and (R, 4) box deltas."""
        return self.detector.scorer(self.detector.stage1.from_map(features, rois))

    def second_stage(self, features: FeatureMap, rois: RoIs) -> tuple[Tensor, Tensor]:
        """Return stage 2's (R, 4) box deltas and (R, E) unit embeddings."""
        _, vectors, embeddings, _ = self.detector.second_stage(features, rois, self.domain)
        return self.detector.refiner(vectors)[:, 4:], self.detector.search_vectors(embeddings, features, rois)


def as_rois(batch: Batch, boxes: list[np.ndarray]) -> RoIs:
    """Turn one (N, 4) array for each image, in its original pixels, into RoIs of the batch."""
    owners = np.repeat(np.arange(len(boxes)), list(map(len, boxes)))
    device = batch.images.device
    return RoIs(to_device(np.concatenate(boxes) * batch.scales[owners], device), to_device(owners, device, torch.int64))


def by_image(rows: Tensor, boxes: list[np.ndarray]) -> list[np.ndarray]:
    """Split a tensor with a row for each of the images' boxes into one array for each image."""
    return np.split(rows.cpu().numpy(), np.cumsum(list(map(len, boxes)))[:-1])


def suppress(boxes: Tensor, scores: Tensor, usable: Tensor, iou: float, limit: int) -> Tensor:
    """Return the rows of at most `limit` usable boxes that survive NMS, best first. No score may be negative."""
    rows = usable.nonzero()[:, 0]
    return rows[nms(boxes[rows], scores[rows], iou)[:limit]]
