"""Two corrections to a trained model, which are computed from its own detections and need no gradient."""

import numpy as np
import torch
from scipy.special import logit

from common.adaptation.identities import IdentityConfig, appearance_vectors, find_identities
from common.adaptation.memory import class_means
from common.adaptation.pseudo_boxes import PseudoBoxes
from common.clustering.clusterers import singletons_apart
from common.inference.config import LOWEST_SCORE
from common.inference.predictor import MIN_SCORE, People
from common.network.detector import Detector
from common.training.method import Epoch


def lowest_score_among_best(detections: list[People], count: int) -> float:
    """Return the score that `count` of all the images' detections reach, or the lowest if there are fewer."""
    return float(np.sort(np.concatenate([people.scores for people in detections]))[-count:][0])


def best_scoring(detections: list[People], count: int) -> list[People]:
    """Keep the `count` best of all the images' detections."""
    least = lowest_score_among_best(detections, count)
    return [people[people.scores >= least] for people in detections]


@torch.no_grad()
def match_count(detector: Detector, detections: list[People], count: int) -> None:
    """Raise the detector's scores until `count` of these detections of its own would be reported.

    A short training leaves it unsure of small and hidden people. A search loses more by a missed person than by a
    false box, which looks like nobody, so the scores are never lowered.
    """
    least = lowest_score_among_best(detections, count)
    detector.scorer.classes.bias[1] += logit(MIN_SCORE) - logit(np.clip(least, LOWEST_SCORE, MIN_SCORE))


def fit_whitening(detector: Detector, detections: list[People], epoch: Epoch, config: IdentityConfig) -> None:
    """Group the detections into identities, and whiten what differs within each."""
    assert detector.whitening is not None
    boxes = PseudoBoxes()
    boxes.store([people.boxes for people in detections])
    embeddings = torch.from_numpy(np.concatenate([people.embeddings for people in detections]))
    embeddings = embeddings.to(epoch.inference.runtime.device)
    histograms = epoch.inference.colour_histograms(boxes.scenes(epoch.target))
    appearances = appearance_vectors(embeddings, histograms, config.colour_vote)
    clusters = find_identities(boxes, appearances, epoch.target, config)
    classes = torch.from_numpy(singletons_apart(clusters)).to(embeddings.device)

    # These are the vectors that a search compares. Without a colour share, it compares the embeddings alone.
    vectors = appearance_vectors(embeddings, histograms, detector.config.colour_share)[:, : detector.search_size]
    # A box weighs less the more often its person was seen, so that no one who lingers decides the result.
    weights = classes.bincount()[classes, None] ** -0.25
    detector.whitening.fit(weights * (vectors - class_means(vectors, classes)[classes]))
