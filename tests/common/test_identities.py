"""Tracks, clustering under the rule that people in one image differ, and doubtful boxes."""

import itertools
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from common.adaptation.identities import IdentityConfig, appearance_vectors, find_identities
from common.adaptation.pseudo_boxes import PseudoBoxes
from common.clustering.constrained import merge_groups, stranger_cosine
from common.clustering.tracks import link_tracks, timelines
from common.data.scenes import Frame
from common.inference.predictor import People

CPU = torch.device("cpu")


def unit(vectors):
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


def partition(labels):
    return {frozenset(np.flatnonzero(labels == label).tolist()) for label in labels}


def box_at(left):
    return [left, 0, left + 40, 100]


@given(st.integers(0, 10**6))
def test_merging_is_average_linkage_that_passes_over_clusters_sharing_an_image(seed):
    rng = np.random.default_rng(seed)
    vectors, images = unit(rng.standard_normal((11, 3))), np.sort(rng.integers(7, size=11))
    clusters = [[point] for point in range(11)]
    while joinable := [
        (cosine, first, second)
        for first, second in itertools.combinations(clusters, 2)
        if (cosine := (vectors[first] @ vectors[second].T).mean()) >= 0.3
        and not set(images[first]) & set(images[second])
    ]:
        _, first, second = max(joinable)
        clusters = [cluster for cluster in clusters if cluster not in (first, second)] + [first + second]
    assert partition(merge_groups(vectors, images, np.arange(11), 0.3, CPU)) == set(map(frozenset, clusters))


def test_the_strangers_cosine_comes_from_people_who_share_an_image():
    angles = np.linspace(0.1, 1.5, 21)
    pairs = [[[1, 0], [np.cos(angle), np.sin(angle)]] for angle in angles]
    vectors, images = np.concatenate(pairs), np.repeat(np.arange(21), 2)
    assert stranger_cosine(vectors, images, 0.1) == pytest.approx(np.cos(angles[2]))
    assert stranger_cosine(vectors, np.arange(42), 0.1) == 0.7


def test_a_track_bridges_two_missed_frames_but_no_cut_jump_or_other_look():
    numbers = [("a", 0), ("a", 25), ("a", 50), ("a", 75), ("a", 100), ("a", 125), ("b", 150), ("a", 500)]
    frames = [Frame(str(at), Path(), sequence=name, number=number) for at, (name, number) in enumerate(numbers)]
    red, blue = [1, 0], [0, 1]
    seen = [(0, 0, red), (1, 30, red), (4, 120, red), (5, 130, blue), (5, 900, red), (6, 130, red), (7, 130, red)]
    images, lefts, looks = zip(*seen, strict=True)
    people = People(np.array([box_at(left) for left in lefts], float), np.ones(7), np.array(looks, float))
    tracks = link_tracks(people, np.searchsorted(images, np.arange(9)), timelines(frames), 0.5)
    assert tracks.tolist() == [0, 0, 0, 3, 4, 5, 6]


def test_only_the_order_of_frames_tells_twins_apart():
    """Two pairs of twins walk side by side through twelve frames."""
    rng = np.random.default_rng(0)
    looks = np.tile(np.repeat(rng.standard_normal((2, 32)), 2, 0), (12, 1)) + 0.01 * rng.standard_normal((48, 32))
    boxes = PseudoBoxes()
    boxes.store([np.array([box_at(300 * person + 10 * step) for person in range(4)]) for step in range(12)])
    frames = [Frame(str(step), Path(), sequence="walk", number=step) for step in range(12)]
    vectors, truth = torch.from_numpy(unit(looks)), partition(np.tile(np.arange(4), 12))

    def clusters(frame_order):
        return find_identities(boxes, vectors, frames, IdentityConfig(frame_order, stranger_share=0.4))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("common.adaptation.identities.STRANGERS_IN_TRACKS", 0.4)
        assert partition(clusters(True)) == truth
    assert partition(clusters(False)) != truth
    for row in clusters(False).reshape(12, 4):
        assert len(set(row[row >= 0])) == (row >= 0).sum()


def test_the_colour_vote_is_its_share_of_the_cosine():
    embeddings, histograms = torch.tensor([[3.0, 1], [3, 1], [-3, 1]]), torch.tensor([[1.0], [0], [0.5 + 1e-3]])
    vectors = appearance_vectors(embeddings, histograms, colour_vote=0.2)
    assert float(vectors[0] @ vectors[1]) == pytest.approx(0.8 - 0.2)
