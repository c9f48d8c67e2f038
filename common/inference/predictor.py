"""A detector frozen for inference."""

import copy
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from torchvision.ops import nms

from common.data.batches import Batch, to_device
from common.network.boxes import RoIs, at_least
from common.network.detector import Detector
from common.network.norm import Domain, fold_norms, select_domain
from common.network.pooling import FeatureMap

MIN_SCORE = 0.5
STAGE1_NMS, STAGE2_NMS = 0.4, 0.5
MAX_DETECTIONS = 300
MIN_SIDE = 0.01


@dataclass(frozen=True)
class People:
    """People of one image, in its original pixels."""

    boxes: np.ndarray  # (N, 4)
    scores: np.ndarray  # (N,)
    embeddings: np.ndarray  # (N, 256) unit vectors

    def __getitem__(self, index: np.ndarray | slice) -> "People":
        return People(self.boxes[index], self.scores[index], self.embeddings[index])

    def suppressed(self, certain: np.ndarray | None = None) -> "People":
        """What the last NMS leaves, best first. A `certain` box enters it ahead of all, but is not returned."""
        known = np.zeros((0, 4), np.float32) if certain is None else np.array([certain], np.float32)
        boxes = torch.from_numpy(np.concatenate([known, self.boxes]))
        scores = torch.from_numpy(np.concatenate([np.full(len(known), 2, np.float32), self.scores]))
        return self[nms(boxes, scores, STAGE2_NMS).numpy()[len(known) :] - len(known)]


class Predictor:
    """Works on its own copy of the weights, with BN folded into the convolutions."""

    def __init__(self, detector: Detector, dtype: torch.dtype, domain: Domain | None = None) -> None:
        self.domain = domain or detector.tested_with
        self.dtype = dtype
        self.detector = detector = copy.deepcopy(detector).eval().requires_grad_(False)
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
        """Each image's detections before the last NMS. With `keep_best`, its best counts at any score."""
        detector = self.detector
        with self._autocast():
            proposals = detector.rpn.propose(features)
            images, index = proposals.valid.nonzero().unbind(1)
            rois = RoIs(proposals.boxes[images, index], images)
            logits, deltas = detector.scorer(detector.stage1.from_map(features, rois))
            boxes, scores = detector.refine(features, rois, deltas), logits.softmax(1)[:, 1]

            # A few hundred boxes are sifted faster on the host than with a wait per image.
            boxes, scores, images = boxes.cpu(), scores.cpu(), images.cpu()
            usable = at_least(boxes, MIN_SIDE)
            chosen = []
            for image in range(len(batch.sizes)):
                own = (usable & (images == image)).nonzero()[:, 0]
                own = own[nms(boxes[own], scores[own], STAGE1_NMS)[:limit]]
                chosen.append(own[: max(int((scores[own] > min_score).sum()), keep_best)])
            kept = torch.cat(chosen)

            rois = RoIs(boxes[kept].to(self.device), images[kept].to(self.device))
            _, vectors, embeddings, _ = detector.second_stage(features, rois, self.domain)
            boxes = detector.refine(features, rois, detector.refiner(vectors)[:, 4:]).cpu()
        owners, sound = images[kept].numpy(), at_least(boxes, MIN_SIDE).numpy()
        found = People(boxes.numpy() / batch.scales[owners], scores[kept].numpy(), embeddings.cpu().numpy())
        return [found[sound & (owners == image)] for image in range(len(batch.sizes))]

    @torch.no_grad()
    def embed(self, batch: Batch, features: FeatureMap, boxes: list[np.ndarray]) -> list[np.ndarray]:
        """Unit vectors for given boxes: one (N, 4) array an image, in its original pixels."""
        counts = [len(own) for own in boxes]
        owners = np.repeat(np.arange(len(boxes)), counts)
        rois = RoIs(
            to_device(np.concatenate(boxes) * batch.scales[owners], self.device),
            to_device(owners, self.device, torch.int64),
        )
        with self._autocast():
            embeddings = self.detector.second_stage(features, rois, self.domain)[2]
        return np.split(embeddings.cpu().numpy(), np.cumsum(counts)[:-1])
