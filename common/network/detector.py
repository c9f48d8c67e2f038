"""SeqNet (Li and Miao, AAAI 2021): Faster R-CNN, then a second head that refines and embeds each person."""

import copy
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from common.data.batches import Batch, GroundTruth, to_device
from common.network.backbone import STRIDE, build_backbone
from common.network.boxes import BoxSet, RoIs, clip, decode, draw, encode
from common.network.config import NetworkConfig
from common.network.heads import EMBEDDING_SIZE, NormAwareEmbedding, Projection, ProposalScorer, RoIBlocks
from common.network.norm import Domain, DomainNorm, split_by_domain
from common.network.pooling import FeatureMap, global_max, roi_align
from common.network.rpn import RPN, box_loss
from common.network.sampling import sample_rois
from common.runtime.streams import Streams

CODING = (10.0, 5.0)


@dataclass(frozen=True)
class HeadOutputs:
    """A training pass: the detection losses, and stage 2's RoIs."""

    losses: dict[str, Tensor]
    pooled: Tensor  # (R, C, height, width)
    embeddings: Tensor  # (R, 256) unit vectors
    labels: Tensor  # (R,) the matched box's label, or BACKGROUND


@dataclass(frozen=True)
class Instances:
    """A pass without labels."""

    images: Tensor  # (R,)
    vectors: Tensor  # (R, C) stage 1's
    embeddings: Tensor  # (R, 256)


class Detector(nn.Module):
    """The network without any method. A method may change three things as it builds it:

    - add blocks with `backbone.insert`;
    - set `transform`, called with the map and the (B, 2) valid rows and columns of each image, to return a map;
    - replace `embedding` by a module with NormAwareEmbedding's contract.
    """

    def __init__(self, config: NetworkConfig, streams: Streams) -> None:
        super().__init__()
        self.config = config
        with streams.child("backbone").initialising():
            self.backbone, last_stage, deep = build_backbone(config)
        self.channels = (self.backbone.channels[-1], deep)  # of the map, and of a head's output
        self.embedding_size = EMBEDDING_SIZE
        self.transform: nn.Module | None = None
        with streams.child("heads").initialising():
            self.rpn = RPN(self.channels[0], config)
            self.stage1 = RoIBlocks(last_stage, config.roi_size, deep)
            self.scorer = ProposalScorer(deep, config.quick_start)
            self.stage2 = copy.deepcopy(self.stage1)
            self.refiner = Projection(deep, 8)
            self.embedding: nn.Module = NormAwareEmbedding(self.channels, config.quick_start)
        split_by_domain(self.stage2)
        self.tested_with: Domain = "source"  # the BN branch for target images

    def get_extra_state(self) -> Tensor:
        return torch.tensor(self.tested_with == "target")

    def set_extra_state(self, state: Tensor) -> None:
        self.tested_with = "target" if state else "source"

    def start_target_branch(self) -> None:
        """Make the target's BN a copy of the source's, and use it for target images from now on."""
        for norm in self.modules():
            if isinstance(norm, DomainNorm):
                norm.target.load_state_dict(norm.source.state_dict())
        self.tested_with = "target"

    def pretrained_parameters(self) -> list[nn.Parameter]:
        """The parameters that come from the classifier, which `--pretrained-rate` slows down."""
        return [*self.backbone.pretrained_parameters(), *self.stage1.parameters(), *self.stage2.parameters()]

    def checkpoint_activations(self, stages: int, heads: bool) -> None:
        """Trade time for memory in the backbone's first `stages`, and in the RoI heads."""
        self.backbone.recomputed_stages = stages
        self.stage1.recompute = self.stage2.recompute = heads

    def features(self, batch: Batch) -> FeatureMap:
        return self.feature_map(batch.images, to_device([(w, h, w, h) for h, w in batch.sizes], batch.images.device))

    def feature_map(self, images: Tensor, limits: Tensor) -> FeatureMap:
        values = self.backbone(images)
        if self.transform is not None:
            values = self.transform(values, (limits[:, :2].flip(1) / STRIDE).ceil())
        return FeatureMap(values, limits)

    def refine(self, features: FeatureMap, rois: RoIs, deltas: Tensor) -> Tensor:
        return clip(decode(deltas.detach(), rois.boxes, CODING), features.limits[rois.images])

    def second_stage(self, features: FeatureMap, rois: RoIs, domain: Domain) -> tuple[Tensor, ...]:
        """Each RoI's pooled map, output vector, embedding and person logit."""
        pooled = roi_align(features, rois, self.config.roi_size)
        vectors = self.stage2.from_map(features, rois, domain, pooled)
        return pooled, vectors, *self.embedding(global_max(pooled), vectors)

    def embed_pooled(self, pooled: Tensor, domain: Domain) -> Tensor:
        return self.embedding(global_max(pooled), self.stage2(pooled, domain))[0]

    def supervise(
        self, features: FeatureMap, proposals: BoxSet, truth: GroundTruth, domain: Domain, streams: Streams
    ) -> HeadOutputs:
        losses = self.rpn.losses(features, truth, streams.child("anchors"))

        first = sample_rois(proposals, truth, self.config.rois, streams.child("stage1"))
        logits, deltas = self.scorer(self.stage1.from_map(features, first.rois))
        wanted = encode(first.matched, first.rois.boxes, CODING)
        losses["stage1_score"] = F.cross_entropy(logits, first.foreground.long())
        losses["stage1_box"] = self.config.stage1_box_weight * box_loss(deltas, wanted, first.foreground)

        refined = first.regroup(self.refine(features, first.rois, deltas))
        second = sample_rois(refined, truth, self.config.rois, streams.child("stage2"))
        pooled, vectors, embeddings, logits = self.second_stage(features, second.rois, domain)
        wanted = encode(second.matched, second.rois.boxes, CODING)
        losses["stage2_score"] = F.binary_cross_entropy_with_logits(logits, second.foreground.float())
        losses["stage2_box"] = box_loss(self.refiner(vectors)[:, 4:], wanted, second.foreground)
        return HeadOutputs(losses, pooled, embeddings, second.labels)

    def instances(self, features: FeatureMap, proposals: BoxSet, count: int, streams: Streams) -> Instances:
        """`count` proposals an image, drawn uniformly, through both stages and the source BN branch."""
        keys = streams.uniform(proposals.valid.shape, proposals.valid.device)
        images, index = draw(proposals.valid, keys, count).nonzero().unbind(1)
        rois = RoIs(proposals.boxes[images, index], images)
        vectors = self.stage1.from_map(features, rois)
        refined = RoIs(self.refine(features, rois, self.scorer(vectors)[1]), images)
        return Instances(images, vectors, self.second_stage(features, refined, "source")[2])
