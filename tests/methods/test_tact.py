import itertools

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from torch.utils.flop_counter import FlopCounterMode

from common.data.batches import BACKGROUND, Batch, GroundTruth
from common.runtime.streams import Streams
from methods.tact.inversion import inverted
from methods.tact.linking import CannotLinkClusterer
from tests.helpers import ready_to_step, tiny_job


@given(st.integers(0, 10**6))
def test_linking_is_single_linkage_that_passes_over_clusters_sharing_an_image(seed):
    rng = np.random.default_rng(seed)
    images, distances = rng.integers(6, size=12), np.triu(rng.uniform(0.01, 2, (12, 12)), 1)
    distances += distances.T
    clusters = [{point} for point in range(12)]
    while joinable := [
        (gap, a, b)
        for a, b in itertools.combinations(clusters, 2)
        if (gap := distances[np.ix_(list(a), list(b))].min()) <= 0.5 and not set(images[list(a)]) & set(images[list(b)])
    ]:
        _, a, b = min(joinable)
        clusters = [own for own in clusters if own not in (a, b)] + [a | b]
    labels = CannotLinkClusterer(images=images).label(sparse.csr_array(distances * (distances <= 0.5)))
    assert {frozenset(np.flatnonzero(labels == label)) for label in labels} == set(map(frozenset, clusters))


def test_twins_who_walk_together_stay_apart():
    rng = np.random.default_rng(0)
    features = np.repeat(rng.standard_normal((4, 32)), 6, 0) + 0.01 * rng.standard_normal((24, 32))
    images = np.r_[np.repeat(np.arange(3), 2), 3 + np.arange(18)]
    labels = CannotLinkClusterer(6, 2, images=images)(features)
    assert len(set(labels[:6])) == 2 and (labels[:6:2] != labels[1:6:2]).all()
    assert [len(set(labels[start : start + 6])) for start in (6, 12, 18)] == [1, 1, 1]


def test_a_quarter_of_the_images_are_inverted_and_lose_their_identities():
    truth = GroundTruth(torch.zeros(2, 2, 4), torch.tensor([[3, BACKGROUND], [4, 5]]))
    batch = Batch(torch.ones(2, 3, 2, 2), [(2, 2)] * 2, np.ones((2, 4)), truth)
    drawn = [inverted(batch, Streams(seed)) for seed in range(400)]
    assert 0.2 < np.mean([own.images.numpy() < 0 for own in drawn]) < 0.3
    for own in drawn:
        assert own.truth.labels.tolist() == [[-1 if own.images.min() < 0 else 3, BACKGROUND], [4, 5]]
    assert batch.images.min() == 1


def test_its_step_has_fewer_flops_than_dapss(pair):
    flops = {}
    for method in ("tact", "daps"):
        trainer, source, target = ready_to_step(tiny_job(method, pair, start_epoch=0))
        with FlopCounterMode(display=False) as counter:
            trainer.step(source, target, Streams(0), 0)
        flops[method] = counter.get_total_flops()
    assert flops["tact"] < flops["daps"]
