from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from common.adaptation.alignment import Alignment, Discriminator
from common.adaptation.config import SelfTrainingConfig, detection_share
from common.adaptation.hybrid_memory import HybridMemory
from common.adaptation.memory import Memory, memory_loss
from common.adaptation.pseudo_boxes import PseudoBoxes
from common.inference.predictor import People
from common.runtime.streams import Streams
from common.training.recipes import Transfer
from tests.helpers import ready_to_step, tiny_job
from tests.release_case import unit


@given(st.lists(st.integers(-2, 3), max_size=120))
def test_the_memory_update_equals_a_loop_over_rois(rows):
    memory, embeddings = (Memory(), F.normalize(unit("embeddings", len(rows)) - unit("embeddings", 200).mean(0)))
    memory.reset(unit("rows", 5))
    expected = memory.rows.clone()
    for embedding, row in zip(embeddings, rows, strict=True):
        if row >= 0:
            expected[row] = F.normalize(0.2 * expected[row] + 0.8 * embedding, dim=0)
    memory.update(embeddings, torch.tensor(rows, dtype=torch.int64))
    assert_close(memory.rows, expected, atol=1e-6, rtol=0)


@pytest.mark.parametrize("floor", [0, 1e-6])
def test_a_class_logit_is_the_mean_similarity_to_its_rows(floor):
    memory, classes = Memory(), torch.tensor([0, 1, 0, 2, 0])
    memory.reset(unit("rows", 5), classes)
    embeddings, rows = memory.rows[[3, 1, 0, 4]] * 3, torch.tensor([1, -2, 2, -1])  # the first is badly wrong
    logits = torch.stack([(embeddings @ memory.rows[classes == k].T).mean(1) for k in range(3)], 1).double() / 0.05
    expected = -(logits.softmax(1)[[0, 2], [1, 0]] + floor).log().mean()
    assert_close(memory_loss(embeddings, memory.means(), memory.classes_of(rows), 0.05, floor), expected.float())


def test_only_unlabelled_people_give_no_loss_and_finite_gradients():
    embeddings = unit("embeddings", 3).requires_grad_()
    loss = memory_loss(embeddings, unit("rows", 4), torch.tensor([-1, -2, -1]), 0.05, 1e-6)
    loss.backward()
    assert loss == 0
    assert not embeddings.grad.any()


def test_the_balance_follows_the_datasets_sizes():
    shares = [detection_share(Transfer(*sizes)) for sizes in ((11206, 5704), (5704, 11206), (9, 9), (10**6, 1))]
    assert shares == pytest.approx([0.021, 0.979, 0.5, 0], abs=5e-4)


def test_the_gradient_is_scaled_for_the_features_and_not_for_the_discriminator():
    discriminator, gradients = Discriminator([4, 8], (0.5, 0.5), dropout=0.5), []
    for scale in (1, -0.1):
        x = torch.ones(6, 4, requires_grad=True)
        gradients.append(
            torch.autograd.grad(discriminator(x, scale, Streams(0)).sum(), [x, discriminator.hidden[0].weight])
        )
    assert gradients[0][0].any()
    assert_close(gradients[1], (-0.1 * gradients[0][0], gradients[0][1]))


def test_identical_domains_leave_the_discriminators_at_chance(pair):
    """Chance is a loss of log 2 for each domain. With pseudo-labels on, the training passes differ by BN branch."""
    trainer, batch, _ = ready_to_step(tiny_job("daps", (pair[0], pair[0]), start_epoch=0, alignment_rois=16))
    for step in range(25):
        losses = trainer.step(batch, batch, Streams(step), 2e-4).losses
    assert losses["source/instance_alignment"] + losses["target/instance_alignment"] > 2 * np.log(2) - 0.1


def test_the_image_discriminator_learns_unlike_domains_and_their_gradient_draws_them_together():
    config = SelfTrainingConfig(instance_alignment=False)
    alignment = Alignment(SimpleNamespace(channels=(4, 8)), config, Streams(0))
    maps = {"source": torch.ones(1, 4, 2, 2).requires_grad_(), "target": (-torch.ones(1, 4, 2, 2)).requires_grad_()}
    optimizer = torch.optim.Adam(alignment.parameters(), 1e-3)
    for _ in range(30):
        loss = sum(
            alignment(None, SimpleNamespace(values=values), None, domain, Streams(0))["image_alignment"]
            for domain, values in maps.items()
        )
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    assert loss < np.log(2)  # half of chance
    assert (maps["source"].grad > 0).all() and (maps["target"].grad < 0).all()


@pytest.mark.parametrize("with_proxies", [False, True])
def test_the_hybrid_memory_on_a_worked_case(with_proxies):
    """Two source identities, then a cluster of boxes 0 and 2, the singleton box 1, and one hard negative."""
    axes = torch.eye(6)
    memory = HybridMemory(Memory(), Memory(), temperature=1, floor=0, proxies=Memory() if with_proxies else None)
    memory.source.reset(axes[:2])
    assert_close(memory.class_vectors(), axes[:2])
    counts = memory.rebuild(axes[2:5], np.array([0, -1, 0]), negatives=axes[5:])
    assert counts == {"clusters": 1, "singletons": 1, "hard negatives": 1}
    assert_close(memory.class_vectors()[2:], torch.stack([(axes[2] + axes[4]) / 2, axes[3], axes[5]]))
    assert memory.classes_of(torch.tensor([2, -2, 1])).tolist() == [2, -2, 3]
    assert memory.target_loss(axes[3:4], torch.tensor([1])).item() == pytest.approx(np.log(np.e + 4) - 1)
    memory.update_target(axes[:1], torch.tensor([1]))
    assert_close(memory.class_vectors()[3], F.normalize(0.2 * axes[3] + 0.8 * axes[0], dim=0))
    assert torch.equal(memory.target.rows[1], axes[3]) == with_proxies


def people(*rows):
    """Boxes 10 wide and high, as (left edge, score). The n-th has the n-th axis for its embedding."""
    boxes = np.array([[left, 0, left + 10, 10] for left, _ in rows], np.float32).reshape(-1, 4)
    return People(boxes, np.array([score for _, score in rows], np.float32), np.eye(4, dtype=np.float32)[: len(rows)])


def test_pseudo_boxes_over_two_epochs():
    stored = PseudoBoxes()
    first = [people((0, 1.0), (50, 0.99), (52, 0.9), (80, 0.85)), people(), people((5, 0.3), (40, 0.2))]
    stored.update(first, 0.98, torch.zeros(0, 4))
    assert (stored.images.tolist(), stored.boxes[:, 0].tolist()) == ([0, 0, 2], [0, 50, 5])
    assert stored.hard_negatives(first, (0.8, 0.98), 0.5).tolist() == [[0, 0, 0, 1]]

    second = [people((100, 1.0), (51, 1.0), (3, 1.0)), people(), people((6, 0.5))]
    features = stored.update(second, 0.98, torch.tensor([[9.0] * 4, [0, 0, 0, 1], [9] * 4]))
    assert stored.boxes[:, 0].tolist() == pytest.approx([50.8, 100, 3, 6])
    assert_close(features, torch.tensor([[0, 0.8, 0, 0.2], [1, 0, 0, 0], [0, 0, 1, 0], [0.5, 0, 0, 0]]))

    stored.update([people((50, 1.0)), people(), people()], 0.98, None)
    assert stored.boxes[:, 0].tolist() == [50]
