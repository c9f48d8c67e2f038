import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.runs.planner import plan_job
from benchmarks.runs.scoring import Scoring
from common.adaptation.diagnostics import Diagnostics, pairwise_scores
from common.data.builtin.render import render_dataset
from common.data.formats.recognition import open_dataset
from common.data.scenes import Frame, Scene
from common.evaluation.gallery_sizes import drawn_galleries
from common.runtime.errors import UserError
from common.runtime.streams import Streams
from common.training.method import PseudoAnnotations
from tests.helpers import ready_to_step, tiny_job


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 3)), max_size=25))
def test_pairwise_scores_count_every_pair(boxes):
    pairs = [(a[0] == b[0], a[1] == b[1]) for a, b in itertools.combinations(boxes, 2)]
    right, joined, wanted = pairs.count((True, True)), sum(p[0] for p in pairs), sum(p[1] for p in pairs)
    found = pairwise_scores(*np.array(boxes, int).reshape(-1, 2).T)
    assert found.get("pair precision") == (pytest.approx(100 * right / joined, abs=0.01) if joined else None)
    assert found.get("pair recall") == (pytest.approx(100 * right / wanted, abs=0.01) if wanted else None)
    if right:
        assert found["pair F"] == pytest.approx(200 / (joined / right + wanted / right), abs=0.01)


def test_pseudo_labels_on_a_worked_case():
    """Of six boxes, one repeats a person and one shows nobody. One person of five is missed, and one is a bystander."""
    left, right, far = [0, 0, 10, 30], [20, 0, 30, 30], [50, 0, 60, 30]
    people = [([left, right], [7, 8]), ([], []), ([left, right, far], [7, -1, 8])]
    truth = [Scene(Frame("", Path()), np.array(b, float).reshape(-1, 4), np.array(i, int)) for b, i in people]
    boxes = torch.tensor([left, [1, 0, 11, 30], right, left, left, right]).float()
    found = PseudoAnnotations(torch.tensor([0, 0, 0, 1, 2, 2]), boxes, None, {}, torch.tensor([0, 1, 0, 2, 0, 0]))
    counts = {"boxes": 6, "clusters": 1, "singletons": 2}
    assert Diagnostics(torch.nn.Module(), None).labelled(found) == counts
    scores = {"box precision": 66.67, "box recall": 80, "pair precision": 33.33, "pair recall": 100, "pair F": 50}
    assert Diagnostics(torch.nn.Module(), truth).labelled(found) == counts | scores


def test_a_discriminator_is_scored_on_the_domains_that_it_sees(pair):
    trainer, source, target = ready_to_step(tiny_job("daps", pair))
    trainer.method.alignment.image.last.bias.data.fill_(50)  # it always says "source"
    diagnostics = Diagnostics(trainer.method, None)
    trainer.step(source, None, Streams(0), 0)
    assert diagnostics.trained()["image discriminator"] == 100
    trainer.step(source, target, Streams(0), 0)
    assert diagnostics.trained()["image discriminator"] == 50


@pytest.fixture(scope="module")
def crowd(tmp_path_factory):
    root = tmp_path_factory.mktemp("crowd")
    render_dataset("synthetic-night", root, seed=0, splits={"train": (60, 3), "test": (30, 3)})
    return open_dataset(root)


@pytest.mark.parametrize("method", ["daps", "oracle"])
def test_validation_identities_are_in_no_image_that_trains(method, pair, crowd):
    job = plan_job(method, open_dataset(pair[0]), crowd, "small", scoring=Scoring("validation"))
    trained = set(job.unlabelled or [scene.frame for scene in job.labelled])
    held_out = {query.identity for query in job.protocol.queries}
    assert len(held_out) > 2
    assert trained | set(job.protocol.frames) == set(crowd.train_frames())
    assert not trained & set(job.protocol.frames)
    assert not held_out & {i for s in crowd.train_scenes() if s.frame in trained for i in s.identities.tolist()}


def test_too_few_images_for_validation_are_refused(pair):
    with pytest.raises(UserError, match="night: no identity can be held out"):
        open_dataset(pair[1]).protocol("validation")


def drawn_gallery(protocol, size, query):
    return drawn_galleries(protocol, [size], query) == 0


def test_drawn_galleries_keep_the_matches_and_grow(crowd):
    protocol = crowd.protocol()
    for query in range(0, len(protocol.queries), 7):
        least, small, large, whole = (drawn_gallery(protocol, size, query) for size in (0, 5, 12, 1000))
        assert np.flatnonzero(least).tolist() == protocol.match_image[protocol.match_query == query].tolist()
        assert (small.sum(), large.sum()) == (5, 12)
        assert (least <= small).all() and (small <= large).all() and (large <= whole).all()
        assert np.array_equal(whole, protocol.gallery(query))


def test_a_drawn_gallery_leaves_a_listed_one_only_when_it_must(crowd):
    """An image that the list leaves out may show the person, who would count as a wrong match."""
    whole = crowd.protocol()
    listed = drawn_gallery(whole, 0, 0) | (whole.gallery(0) & (np.arange(len(whole.scenes)) % 2 == 0))
    protocol, size = replace(whole, gallery=lambda _: listed, sampled=True), listed.sum()
    smaller, same, larger, largest = (drawn_gallery(protocol, n, 0) for n in (size - 2, size, size + 2, 1000))
    assert (smaller.sum(), larger.sum()) == (size - 2, size + 2)
    assert (smaller <= listed).all() and np.array_equal(same, listed) and (listed <= larger).all()
    assert np.array_equal(largest, whole.gallery(0))
