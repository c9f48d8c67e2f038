"""Inference on one image, in operations that ONNX has."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.ops import nms, roi_align

from common.data.batches import DEVIATION, MEAN, PAD_TO
from common.inference.predictor import STAGE2_NMS, Predictor, suppress
from common.network.backbone import STRIDE
from common.network.boxes import RoIs, at_least
from common.network.detector import Detector
from common.network.pooling import SAMPLES, FeatureMap
from common.network.rpn import NMS_IOU


class PortableDetector(nn.Module):
    """The whole of inference as one module, for export."""

    def __init__(self, detector: Detector) -> None:
        super().__init__()
        self.predictor = _PortablePredictor(detector, torch.float32)
        self.detector = self.predictor.detector

    def forward(self, image: Tensor, query_boxes: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Find and embed the people in an (H, W, 3) uint8 image that is already resized, and embed (Q, 4) boxes.

        Returns:
            The people's boxes (N, 4), scores (N,) and unit embeddings (N, E), and the queries' embeddings (Q, E).
        """
        features = self._features(image)
        _, boxes, scores, embeddings = self.predictor.run_heads(features, self._proposals(features))
        _, query_embeddings = self.predictor.second_stage(features, _in_one_image(query_boxes))
        kept = nms(boxes, scores, STAGE2_NMS)
        return boxes[kept], scores[kept], embeddings[kept], query_embeddings

    def _features(self, image: Tensor) -> FeatureMap:
        height, width, _ = image.shape
        pixels = ((image / 255 - torch.tensor(MEAN)) / torch.tensor(DEVIATION)).permute(2, 0, 1)[None]
        rows, columns = ((side + PAD_TO - 1) // PAD_TO * PAD_TO for side in (height, width))
        limits = torch.stack([torch.full((), side, dtype=torch.float32) for side in (width, height) * 2])
        return self.detector.feature_map(F.pad(pixels, (0, columns - width, 0, rows - height)), limits[None])

    def _proposals(self, features: FeatureMap) -> RoIs:
        config = self.detector.config
        boxes, logits = (part[0] for part in self.detector.rpn.score_anchors(features, config.test_candidates))
        scores = logits - logits.min() + 1  # ONNX's NMS drops scores under 0
        return _in_one_image(boxes[suppress(boxes, scores, at_least(boxes, 1e-3), NMS_IOU, config.test_proposals)])


class _PortablePredictor(Predictor):
    """Pools with torchvision's RoIAlign, which ONNX has as one operation."""

    def first_stage(self, features: FeatureMap, rois: RoIs) -> tuple[Tensor, Tensor]:
        return self.detector.scorer(self.detector.stage1(self._pool(features, rois.boxes)))

    def second_stage(self, features: FeatureMap, rois: RoIs) -> tuple[Tensor, Tensor]:
        # A spare box goes first, because not every layer can be exported for a batch that may be empty.
        rois = _in_one_image(F.pad(rois.boxes, (0, 0, 1, 0)))
        pooled = self._pool(features, rois.boxes)
        vectors = self.detector.stage2(pooled, self.domain)
        embeddings, _ = self.detector.embed(pooled, vectors)
        return self.detector.refiner(vectors)[1:, 4:], self.detector.search_vectors(embeddings, features, rois)[1:]

    def _pool(self, features: FeatureMap, boxes: Tensor) -> Tensor:
        return roi_align(features.values, F.pad(boxes, (1, 0)), self.detector.config.roi_size, 1 / STRIDE, SAMPLES)


def _in_one_image(boxes: Tensor) -> RoIs:
    return RoIs(boxes, torch.zeros_like(boxes[:, 0], dtype=torch.int64))
