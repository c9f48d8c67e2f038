"""Identities for pseudo-boxes, from tracks and from what people who share an image say about strangers."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from common.adaptation.pseudo_boxes import PseudoBoxes
from common.clustering.clusterers import renumbered
from common.clustering.constrained import merge_groups, stranger_cosine
from common.clustering.neighbours import Backend
from common.clustering.tracks import link_tracks, timelines
from common.data.scenes import Frame
from common.inference.predictor import People
from common.runtime.distributed import on_first_rank
from common.settings import setting

# A link in a track also needs nearness, so its boxes need look only more alike than all but this share of strangers.
STRANGERS_IN_TRACKS = 0.1


@dataclass(frozen=True)
class IdentityConfig:
    frame_order: bool = setting(
        True, "link boxes in neighbouring frames into tracks, where the frames have an order", late=True
    )
    colour_vote: float = setting(
        0.5, "the share that a colour histogram has in judging which boxes show one person", late=True, ge=0, le=1
    )
    stranger_share: float = setting(
        0.03, "clusters merge if they look more alike than all but this share of strangers", late=True, gt=0, lt=1
    )


def centred(vectors: Tensor) -> Tensor:
    """Subtract what all the (N, D) vectors share, and return unit vectors."""
    return F.normalize(vectors - vectors.mean(0))


def appearance_vectors(embeddings: Tensor, histograms: Tensor, colour_vote: float) -> Tensor:
    """Join (N, D) embeddings and (N, H) histograms into unit vectors, each less what all the boxes share."""
    embeddings, histograms = centred(embeddings), centred(histograms.to(embeddings))
    return torch.cat([(1 - colour_vote) ** 0.5 * embeddings, colour_vote**0.5 * histograms], 1)


def find_identities(
    boxes: PseudoBoxes, appearances: Tensor, frames: list[Frame], config: IdentityConfig, backend: Backend = "torch"
) -> np.ndarray:
    """Return the (N,) cluster of each pseudo-box, or -1 for a singleton, alike in every process.

    `appearances` (N, D) has a unit vector for each of the boxes, which lie in `frames`.
    """
    vectors, images = appearances.cpu().numpy(), boxes.images.cpu().numpy()

    def cluster() -> np.ndarray:
        people = People(boxes.boxes.cpu().numpy(), np.ones(len(vectors), np.float32), vectors)
        starts = images.searchsorted(np.arange(len(frames) + 1))
        recordings = timelines(frames) if config.frame_order else []
        tracks = link_tracks(people, starts, recordings, stranger_cosine(vectors, images, STRANGERS_IN_TRACKS))
        least_cosine = stranger_cosine(vectors, images, config.stranger_share)
        return renumbered(merge_groups(vectors, images, tracks, least_cosine, appearances.device, backend))

    return on_first_rank(cluster)
