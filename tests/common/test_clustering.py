import tracemalloc

import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

from common.clustering import HDBSCANClusterer, SelfPacedClusterer, jaccard
from common.clustering.clusterers import dbscan
from common.clustering.jaccard import jaccard_graph
from common.clustering.neighbours import nearest
from tests import plain


def blobs(count, identities, noise, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.integers(identities, size=count)
    points = rng.normal(size=(identities, 16))[labels] + noise * rng.normal(size=(count, 16))
    return (points / np.linalg.norm(points, axis=1, keepdims=True)).astype(np.float32), labels


def graph(features, k1, k2, radius):
    points = torch.from_numpy(features)
    return jaccard_graph(points, nearest(points, k1), k2, radius)


@pytest.mark.parametrize("backend", ["torch", "faiss"])
@pytest.mark.parametrize("count", [7, 1500])
def test_neighbours_are_exact(backend, count):
    if backend == "faiss":
        pytest.importorskip("faiss")
    features, _ = blobs(count, 30, 1.0)
    similarity = features @ features.T
    found = nearest(torch.from_numpy(features), 30, backend)
    assert (found[:, 0] == np.arange(count)).all()
    np.testing.assert_allclose(np.take_along_axis(similarity, found, 1), -np.sort(-similarity)[:, :30], atol=1e-6)


@given(st.integers(0, 10**6), st.integers(5, 120), st.integers(4, 30), st.integers(1, 6), st.floats(0.3, 1.2))
def test_distances_and_clusters_equal_the_dense_definition(seed, count, k1, k2, noise):
    features, _ = blobs(count, 10, noise, seed)
    expected = plain.jaccard(features, k1, k2)
    assume(min(abs(expected - radius).min() for radius in (0.48, 0.5, 0.52, 0.6)) > 1e-5)
    found = graph(features, k1, k2, 0.6).tocoo()
    assert found.nnz == (expected <= 0.6).sum()
    np.testing.assert_allclose(found.data, expected[found.coords], atol=1e-5)
    assert plain.partition(SelfPacedClusterer(k1, k2)(features)) == plain.self_paced(expected)


def test_working_in_blocks_changes_nothing(monkeypatch):
    features, _ = blobs(400, 30, 0.8)
    whole = graph(features, 30, 6, 0.6)
    monkeypatch.setattr(jaccard, "PRODUCTS_AT_ONCE", 5000)
    monkeypatch.setattr(jaccard, "PAIRS_AT_ONCE", 7)
    assert (graph(features, 30, 6, 0.6) != whole).nnz == 0


def test_the_first_clustering_with_a_cluster_fixes_the_threshold():
    clusterer = SelfPacedClusterer(8, 2)
    assert (clusterer(np.eye(4, dtype=np.float32)) == -1).all()
    assert clusterer.independence_threshold is None
    clusterer(np.repeat(blobs(10, 10, 1.0)[0], 8, 0))
    first = clusterer.independence_threshold
    hard, fresh = blobs(600, 60, 0.7)[0], SelfPacedClusterer(8, 2)
    assert (clusterer(hard) >= 0).sum() < (fresh(hard) >= 0).sum()
    assert clusterer.independence_threshold == first < fresh.independence_threshold


@pytest.mark.parametrize("kind", [SelfPacedClusterer, HDBSCANClusterer])
def test_clusterers_find_separate_groups_and_bear_tiny_inputs(kind):
    features, labels = blobs(400, 12, 0.2)
    assert adjusted_rand_score(labels, kind()(features)) > 0.9
    for count in (0, 1, 4, 5, 12):
        assert len(kind()(features[:count])) == count
    assert len(kind()(np.ones((50, 16), np.float32))) == 50


def test_identical_features_form_one_cluster_in_linear_memory():
    SelfPacedClusterer()(np.ones((50, 16), np.float32))  # imports
    tracemalloc.start()
    labels = SelfPacedClusterer()(np.ones((20_000, 16), np.float32))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (labels == 0).mean() > 0.99
    assert peak < 20_000**2  # a byte for each pair


def test_clustering_equals_the_released_daps(real_data):
    expected = np.load(real_data / "scoring/clustering.npz")
    found = graph(expected["features"], 30, 6, 0.6)
    pairs = {(min(pair), max(pair)) for pair in zip(*found.tocoo().coords, strict=True) if pair[0] != pair[1]}
    assert pairs == {
        (min(pair), max(pair))
        for pair in zip(expected["pair_i"], expected["pair_j"], strict=True)
        if pair[0] != pair[1]
    }
    np.testing.assert_allclose(found[expected["pair_i"], expected["pair_j"]], expected["pair_distance"], atol=1e-5)
    for radius in (48, 50, 52):
        # One pair lies at exactly 0.5, which the release's rounding puts just outside.
        lost = (expected["pair_distance"] > radius / 100) & (expected["pair_distance"] < radius / 100 + 1e-6)
        differing = np.flatnonzero(dbscan(found, radius / 100, 4) != expected[f"dbscan_0{radius}"])
        assert set(differing) <= {*expected["pair_i"][lost], *expected["pair_j"][lost]}
    clusterer = SelfPacedClusterer()
    assert plain.partition(clusterer(expected["features"])) == plain.partition(expected["reliable_labels"])
    assert clusterer.independence_threshold == pytest.approx(expected["independence_threshold"], abs=1e-6)
