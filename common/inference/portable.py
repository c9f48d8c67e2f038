"""Inference on one image, in operations that ONNX has."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.ops import nms, roi_align

from common.data.batches import DEVIATION, MEAN, PAD_TO
from common.inference.predictor import MAX_DETECTIONS, MIN_SCORE, MIN_SIDE, STAGE1_NMS, STAGE2_NMS, Predictor
from common.network.backbone import STRIDE
from common.network.boxes import at_least, clip, decode
from common.network.detector import CODING, Detector
from common.network.pooling import SAMPLES, FeatureMap, global_max
from common.network.rpn import NMS_IOU


class PortableDetector(nn.Module):
    """An (H, W, 3) uint8 image, already resized, and (Q, 4) query boxes, to the people's boxes, scores and
    unit embeddings, and the queries' embeddings."""

    def __init__(self, detector: Detector) -> None:
        super().__init__()
        predictor = Predictor(detector, torch.float32)
        self.detector, self.domain = predictor.detector, predictor.domain

    def forward(self, image: Tensor, query_boxes: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        detector, config = self.detector, self.detector.config
        height, width, _ = image.shape
        pixels = ((image / 255 - torch.tensor(MEAN)) / torch.tensor(DEVIATION)).permute(2, 0, 1)[None]
        rows, columns = ((side + PAD_TO - 1) // PAD_TO * PAD_TO for side in (height, width))
        limits = torch.stack([torch.full((), side, dtype=torch.float32) for side in (width, height) * 2])
        features = detector.feature_map(F.pad(pixels, (0, columns - width, 0, rows - height)), limits[None])

        boxes, logits = (part[0] for part in detector.rpn.score_anchors(features, config.test_candidates))
        boxes = boxes[_sift(boxes, logits, at_least(boxes, 1e-3), NMS_IOU, config.test_proposals)]
        logits, deltas = detector.scorer(detector.stage1(self._pool(features, boxes)))
        boxes, scores = clip(decode(deltas, boxes, CODING), limits), logits.softmax(1)[:, 1]
        kept = _sift(boxes, scores, at_least(boxes, MIN_SIDE) & (scores > MIN_SCORE), STAGE1_NMS, MAX_DETECTIONS)

        # The whole image goes along as one more box, so that stage 2 never gets an empty batch.
        boxes = torch.cat([query_boxes, F.pad(limits[2:], (2, 0))[None], boxes[kept]])
        scores = torch.cat([torch.zeros(query_boxes.shape[0] + 1), scores[kept]])
        pooled = self._pool(features, boxes)
        vectors = detector.stage2(pooled, self.domain)
        embeddings = detector.embedding(global_max(pooled), vectors)[0]
        boxes = clip(decode(detector.refiner(vectors)[:, 4:], boxes, CODING), limits)
        kept = _sift(boxes, scores, at_least(boxes, MIN_SIDE) & (scores > 0), STAGE2_NMS, MAX_DETECTIONS)
        return boxes[kept], scores[kept], embeddings[kept], embeddings[: query_boxes.shape[0]]

    def _pool(self, features: FeatureMap, boxes: Tensor) -> Tensor:
        return roi_align(features.values, F.pad(boxes, (1, 0)), self.detector.config.roi_size, 1 / STRIDE, SAMPLES)


def _sift(boxes: Tensor, scores: Tensor, usable: Tensor, iou: float, count: int) -> Tensor:
    rows = usable.nonzero()[:, 0]
    # ONNX's NMS drops scores under 0.
    return rows[nms(boxes[rows], scores[rows] - scores.min() + 1, iou)[:count]]
