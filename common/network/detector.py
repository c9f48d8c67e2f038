"""SeqNet (Li and Miao, AAAI 2021): Faster R-CNN, then a second head that refines and embeds each person."""

import copy
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from common.data.batches import Batch, GroundTruth, to_device
from common.network.backbone import STRIDE, build_backbone
from common.network.boxes import BoxSet, RoIs, clip, decode, draw, encode
from common.network.colours import ColourHistogram
from common.network.config import NetworkConfig
from common.network.heads import EMBEDDING_SIZE, NormAwareEmbedding, Projection, ProposalScorer, RoIBlocks, RoILayers
from common.network.norm import Domain, DomainNorm, split_by_domain
from common.network.pooling import FeatureMap, global_max, roi_align, stripe_means
from common.network.rpn import RPN, box_loss
from common.network.sampling import sample_rois
from common.network.whitening import Whitening
from common.runtime.streams import Streams

CODING = (10.0, 5.0)  # Faster R-CNN's weights for a box's shift and for its log size


@dataclass(frozen=True)
class HeadOutputs:
    """The result of a training pass: the detection losses, and what stage 2 made of its R RoIs."""

    losses: dict[str, Tensor]
    pooled: Tensor  # (R, C, height, width)
    embeddings: Tensor  # (R, 256) unit vectors
    labels: Tensor  # (R,) the matched box's label, or BACKGROUND


@dataclass(frozen=True)
class Instances:
    """The result of a pass without labels over R proposals."""

    images: Tensor  # (R,) each proposal's image in the batch
    vectors: Tensor  # (R, C) stage 1's output
    embeddings: Tensor  # (R, 256) stage 2's unit vectors


class Detector(nn.Module):
    """The network that all methods share. A method may change four things as it builds it.

    - It may add blocks to the backbone with `backbone.insert`.
    - It may set `transform` to a module that takes the (B, C, H, W) map and the (B, 2) rows and columns that each
      image covers, and returns a map of the same shape.
    - It may replace `embedding` by a module that is called as `NormAwareEmbedding` is. `embedding_inputs` has the
      lengths of its two input vectors.
    - It may set `whitening`, through which the vectors of a search then pass.
    """

    def __init__(self, config: NetworkConfig, streams: Streams) -> None:
        super().__init__()
        self.config = config
        with streams.child("backbone").initialising():
            self.backbone, last_stage, head_channels = build_backbone(config)
        map_channels = self.backbone.channels[-1]
        self.channels = (map_channels, head_channels)
        self.embedding_inputs = (map_channels * max(config.stripes, 1), head_channels)
        self.embedding_size = EMBEDDING_SIZE
        self.transform: nn.Module | None = None
        with streams.child("heads").initialising():
            self.rpn = RPN(map_channels, config)
            self.stage1: RoIBlocks | RoILayers = (
                RoILayers(map_channels, config.roi_size, head_channels)
                if config.light_stage1
                else RoIBlocks(copy.deepcopy(last_stage), config.roi_size, head_channels)
            )
            self.scorer = ProposalScorer(head_channels, config.quick_start)
            self.stage2 = RoIBlocks(last_stage, config.roi_size, head_channels)
            self.refiner = Projection(head_channels, 8)
            self.embedding: nn.Module = NormAwareEmbedding(self.embedding_inputs, config.quick_start)
        split_by_domain(self.stage2)
        self.colours = ColourHistogram(config.colour_share) if config.colour_share else None
        self.whitening: Whitening | None = None
        self.tested_with: Domain = "source"  # the BN branch for target images

    @property
    def search_size(self) -> int:
        """The length of the vectors that a search compares. Training sees only the learnt embedding."""
        return self.embedding_size + (self.colours.size if self.colours else 0)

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
        """Return the parameters that come from the classifier, which `--pretrained-rate` slows down."""
        heads = [parameter for head in self._pretrained_heads() for parameter in head.parameters()]
        return [*self.backbone.pretrained_parameters(), *heads]

    def _pretrained_heads(self) -> list[RoIBlocks]:
        return [head for head in (self.stage1, self.stage2) if isinstance(head, RoIBlocks)]

    def checkpoint_activations(self, stages: int, heads: bool) -> None:
        """Trade time for memory in the backbone's first `stages`, and in the RoI heads."""
        self.backbone.recomputed_stages = stages
        for head in self._pretrained_heads():
            head.recompute = heads

    def features(self, batch: Batch) -> FeatureMap:
        """Run the backbone, and `transform` if there is one."""
        return self.feature_map(batch.images, to_device([(w, h, w, h) for h, w in batch.sizes], batch.images.device))

    def feature_map(self, images: Tensor, limits: Tensor) -> FeatureMap:
        """Do what `features` does on tensors alone, as an export must."""
        values = self.backbone(images)
        if self.transform is not None:
            values = self.transform(values, (limits[:, :2].flip(1) / STRIDE).ceil())
        return FeatureMap(values, limits, images if self.colours else None)

    def refine(self, features: FeatureMap, rois: RoIs, deltas: Tensor) -> Tensor:
        """Return the RoIs' boxes moved by a head's (R, 4) deltas and clipped to their images, without a gradient."""
        return clip(decode(deltas.detach(), rois.boxes, CODING), features.limits[rois.images])

    def second_stage(self, features: FeatureMap, rois: RoIs, domain: Domain) -> tuple[Tensor, ...]:
        """Return each RoI's pooled map, output vector, embedding and person logit."""
        pooled = roi_align(features, rois, self.config.roi_size)
        vectors = self.stage2.from_map(features, rois, domain, pooled)
        return pooled, vectors, *self.embed(pooled, vectors)

    def embed_pooled(self, pooled: Tensor, domain: Domain) -> Tensor:
        """Return the (R, 256) unit embeddings of (R, C, height, width) pooled maps."""
        return self.embedding(self._summary(pooled), self.stage2(pooled, domain))[0]

    def embed(self, pooled: Tensor, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """From stage 2's input maps and output vectors, return (R, 256) unit embeddings and (R,) person logits."""
        return self.embedding(self._summary(pooled), vectors)

    def _summary(self, pooled: Tensor) -> Tensor:
        return stripe_means(pooled, self.config.stripes) if self.config.stripes else global_max(pooled)

    def search_vectors(self, embeddings: Tensor, features: FeatureMap, rois: RoIs) -> Tensor:
        """Turn the RoIs' learnt embeddings into the (R, `search_size`) unit vectors that a search compares."""
        if self.colours is not None and features.images is not None:
            embeddings = self.colours.join(embeddings, features.images, rois)
        return embeddings if self.whitening is None else self.whitening(embeddings)

    def supervise(
        self, features: FeatureMap, proposals: BoxSet, truth: GroundTruth, domain: Domain, streams: Streams
    ) -> HeadOutputs:
        """Run both heads on RoIs drawn from the proposals, and compute the six detection losses.

        Args:
            features: The batch's map, from `features`.
            proposals: Its proposals, from `rpn.propose`.
            truth: Its true boxes or pseudo-boxes, with their labels.
            domain: The BN branch that stage 2 uses.
            streams: The random numbers that draw the anchors and the RoIs.
        """
        config = self.config
        losses = self.rpn.losses(features, truth, streams.child("anchors"))

        first = sample_rois(proposals, truth, config.rois, streams.child("stage1"))
        logits, deltas = self.scorer(self.stage1.from_map(features, first.rois))
        target_deltas = encode(first.gt_boxes, first.rois.boxes, CODING)
        losses["stage1_score"] = F.cross_entropy(logits, first.foreground.long())
        losses["stage1_box"] = config.stage1_box_weight * box_loss(deltas, target_deltas, first.foreground)

        refined = first.regroup(self.refine(features, first.rois, deltas))
        count = config.stage2_rois or config.rois
        second = sample_rois(refined, truth, count, streams.child("stage2"), config.stage2_foreground)
        pooled, vectors, embeddings, logits = self.second_stage(features, second.rois, domain)
        target_deltas = encode(second.gt_boxes, second.rois.boxes, CODING)
        score_loss = F.binary_cross_entropy_with_logits(logits, second.foreground.float())
        losses["stage2_score"] = config.stage2_score_weight * score_loss
        regression_loss = box_loss(self.refiner(vectors)[:, 4:], target_deltas, second.foreground)
        losses["stage2_box"] = config.stage2_box_weight * regression_loss

        if self.training and self.colours is not None and features.images is not None:
            self.colours.track_mean(features.images, second.rois, second.foreground)
        return HeadOutputs(losses, pooled, embeddings, second.labels)

    def instances(self, features: FeatureMap, proposals: BoxSet, count: int, streams: Streams) -> Instances:
        """Draw `count` proposals of each image uniformly, and run both stages on them with the source's BN branch."""
        keys = streams.uniform(proposals.valid.shape, proposals.valid.device)
        images, index = draw(proposals.valid, keys, count).nonzero().unbind(1)
        rois = RoIs(proposals.boxes[images, index], images)
        vectors = self.stage1.from_map(features, rois)
        refined = RoIs(self.refine(features, rois, self.scorer(vectors)[1]), images)
        return Instances(images, vectors, self.second_stage(features, refined, "source")[2])
