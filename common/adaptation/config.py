"""The settings of the shared parts, and the values that each recipe gives them."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from common.clustering.neighbours import Backend
from common.settings import setting
from common.training.recipes import Recipe, Transfer

# The recipes for the full datasets, which take the papers' values. The others are short enough for a CPU.
FULL_SIZE = ("paper", "equal")


@dataclass(frozen=True)
class SourceTrainingConfig:
    temperature: float = setting(0.05, "the temperature of the softmax in the re-ID loss", gt=0)


@dataclass(frozen=True)
class SelfTrainingConfig(SourceTrainingConfig):
    image_alignment: bool = setting(True, "train the backbone's map to fool a domain discriminator")
    instance_alignment: bool = setting(True, "train the RoIs' vectors and embeddings to fool domain discriminators")
    consistency: bool = setting(True, "if both alignments are on, tie each RoI's domain probability to its image's")
    alignment_rois: int = setting(32, "RoIs drawn from each image for alignment; the released code draws 128", ge=1)
    detection_share: float = setting(
        0.5, "the share of instance alignment that goes to detection and not to re-ID: the papers' lambda", ge=0, le=1
    )
    start_epoch: int = setting(8, "the first epoch that trains on pseudo-labels, counting from 0", ge=0)
    confidence: float = setting(0.98, "the score from which a detection becomes a pseudo-box", late=True, gt=0, le=1)
    box_memory: bool = setting(True, "blend each pseudo-box with the one found there an epoch before", late=True)
    target_detection_weight: float = setting(0.1, "the weight of the detection losses on pseudo-boxes", late=True, ge=0)
    target_reid_weight: float = setting(0.1, "the weight of the re-ID loss on pseudo-boxes", late=True, ge=0)
    # No published method changes these, but any method may.
    target_box_losses: bool = setting(True, "train box regression on pseudo-boxes too, and not only scores", late=True)
    mean_teacher: bool = setting(False, "label with a running average of the weights, and score that average")
    target_statistics: bool = setting(False, "let only the target's batches move BN's running statistics")
    doubtful_score: float = setting(
        1.0, "detections between this score and --confidence are not taught as background", late=True, gt=0, le=1
    )

    @property
    def aligns(self) -> bool:
        return self.image_alignment or self.instance_alignment

    @property
    def lowest_score(self) -> float:
        """Labelling looks at no detection below this score, apart from each image's best."""
        return self.confidence


@dataclass(frozen=True)
class ClusteringConfig(SelfTrainingConfig):
    """The settings of a method that clusters its pseudo-boxes into a hybrid memory."""

    hard_negatives: bool = setting(True, "keep doubtful detections in the memory, as negatives", late=True)
    negative_score: float = setting(0.8, "the lowest score of a hard negative", late=True, gt=0, le=1)
    negative_overlap: float = setting(0.5, "a hard negative's largest IoU with a pseudo-box", late=True, ge=0, le=1)
    clusterer: Literal["dbscan", "hdbscan"] = setting(
        "dbscan", "the algorithm that clusters pseudo-boxes; no paper uses hdbscan", late=True
    )
    neighbour_search: Backend = setting(
        "torch", "the library that finds nearest neighbours for clustering; both give the exact ones", late=True
    )
    neighbours: int = setting(30, "nearest neighbours that the Jaccard distance compares (k1)", late=True, ge=2, le=100)
    expansion: int = setting(
        6, "nearest neighbours over which the Jaccard distance is smoothed (k2)", late=True, ge=1, le=100
    )
    radius: float = setting(0.5, "the largest Jaccard distance that links two boxes", late=True, gt=0.02, lt=0.98)
    reliable_only: bool = setting(
        True, "dissolve the clusters that a tighter or a looser radius does not bear out", late=True
    )

    @property
    def lowest_score(self) -> float:
        return min(self.confidence, self.negative_score) if self.hard_negatives else self.confidence


@dataclass(frozen=True)
class ProxyConfig(ClusteringConfig):
    """The settings of a method whose hybrid memory has cluster proxies."""

    cluster_proxies: bool = setting(True, "train one memory row for each cluster, and not for each box", late=True)
    reliable_only: bool = setting(
        False, "dissolve the clusters that a tighter or a looser radius does not bear out", late=True
    )


def detection_share(transfer: Transfer) -> float:
    """Return `sigmoid(4 sign(Nt - Ns) (max / min - 1))`: a larger target leans on detection, a smaller on re-ID."""
    sizes = (transfer.source_images, transfer.target_images)
    lean = math.copysign(4 * (max(sizes) / min(sizes) - 1), sizes[1] - sizes[0])
    return (1 + math.tanh(lean / 2)) / 2


def self_training_settings(recipe: Recipe, transfer: Transfer) -> dict[str, Any]:
    """Return a recipe's values for SelfTrainingConfig. At full size they are DAPS's."""
    settings: dict[str, Any] = {"detection_share": round(detection_share(transfer), 4)}
    if recipe in FULL_SIZE:
        return settings | {
            "start_epoch": transfer.choose(8, 1),
            "confidence": transfer.choose(0.98, 0.95),
            "target_reid_weight": transfer.choose(0.1, 0.5),
        }
    confidence = 0.8 if recipe == "medium" else 0.7
    return settings | {"alignment_rois": 4, "start_epoch": 2, "confidence": confidence, "target_reid_weight": 0.5}


def clustering_settings(recipe: Recipe, transfer: Transfer) -> dict[str, Any]:
    """Return a recipe's values for what ClusteringConfig adds. At full size they are DAPS's."""
    if recipe in FULL_SIZE:
        return {"negative_overlap": transfer.choose(0.5, 0.3)}
    if recipe == "medium":
        return {"negative_score": 0.6, "neighbours": 15, "expansion": 4}
    return {"negative_score": 0.6, "neighbours": 6, "expansion": 2}
