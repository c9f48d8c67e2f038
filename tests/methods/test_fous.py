import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from common.adaptation.memory import look_up
from common.runtime.streams import Streams
from methods.fous.attention import BRANCHES, GRID, InteractiveAttention
from methods.fous.labelling import Prototypes, neighbour_loss
from methods.fous.rivals import RIVALS, WholeMap
from tests.helpers import differing, ready_to_step, snapshot, tiny_job
from tests.release_case import normal, unit


def trained_attention():
    attention = InteractiveAttention(32)
    for name, parameter in attention.named_parameters():
        parameter.data = normal(name, *parameter.shape)
    return attention


def test_the_gate_equals_the_formula_with_covariance_matrices():
    attention, grid = trained_attention(), normal("grid", 2, 32, GRID, GRID).relu()

    def standardised(values):
        return (values - values.mean()) / (values.var(correction=0) + 1e-5).sqrt()

    xc, xs = torch.empty(2, 2, BRANCHES, 4, GRID**2)
    for image in range(2):
        for branch, x in enumerate(grid[image].flatten(1).split(4)):
            xc[image, branch] = standardised(torch.cov(x, correction=0) @ x.mean(1))[:, None]
            xs[image, branch] = standardised(torch.cov(x.T, correction=0) @ x.mean(0))
    interleaved = torch.stack([xc, xs], 3).view(2, 64, GRID, GRID)
    u = F.conv2d(interleaved, attention.channel_weights.reshape(2, 32).T[..., None, None], groups=32)
    u = F.batch_norm(u, None, None, attention.norm.weight, attention.norm.bias, training=True).relu()
    v = (attention.spatial_weights[0] * xc + attention.spatial_weights[1] * xs).view(grid.shape)
    assert_close(attention.gate(grid), 2 * torch.sigmoid(attention.alpha * u + attention.beta * v), atol=1e-4, rtol=0)


def test_attention_starts_as_the_identity_and_resamples_each_image_without_its_padding():
    maps, sizes = normal("maps", 2, 32, 21, 40), [(7, 37), (21, 18)]
    assert_close(InteractiveAttention(32)(maps, torch.tensor(sizes).float()), maps)
    attention, expected = trained_attention(), maps.clone()
    valid = [expected[index, None, :, :rows, :columns] for index, (rows, columns) in enumerate(sizes)]
    gates = attention.gate(torch.cat([F.adaptive_avg_pool2d(own, GRID) for own in valid]))
    for own, gate in zip(valid, gates.detach(), strict=True):
        own *= F.interpolate(gate[None], own.shape[2:], mode="bilinear")
    assert_close(attention(maps, torch.tensor(sizes).float()), expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("name", RIVALS)
def test_each_rival_attention_gates_the_map_and_learns(name):
    attention, maps = WholeMap(RIVALS[name](128)), normal("maps", 2, 128, 5, 6)
    for key, parameter in attention.named_parameters():
        parameter.data = 0.3 * normal(key, *parameter.shape)
    gates = attention(maps, torch.tensor([[5.0, 6]] * 2)) / maps
    assert 0 <= gates.min() < gates.max() <= 2
    assert all(gradient.any() for gradient in torch.autograd.grad(gates.sum(), list(attention.parameters())))


def test_prototypes_label_by_euclidean_distance_and_move_to_their_members():
    prototypes = Prototypes()
    prototypes.vectors = F.pad(
        torch.tensor([[0.5, 0], [3, 0], [0, -1]]), (0, 254)
    )  # the second has the largest product
    prototypes.assign(F.pad(torch.tensor([[1.0, 0], [0, -1], [0, 1]]), (0, 254)))
    assert look_up(prototypes.labels, torch.tensor([0, -2, 1, 2])).tolist() == [0, -2, 2, 0]
    assert_close(prototypes.vectors[:, :2], torch.tensor([[0.5, 1 / 3], [3, 0], [0, -1]]))
    assert_close(prototypes.memory.rows, F.normalize(prototypes.vectors))


def test_the_neighbour_loss_equals_its_sum():
    rows = unit("rows", 9)
    embeddings, own = torch.cat([unit("embeddings", 3), -rows[:1]]), [4, -2, 0, 1]
    terms, counts = [], []
    for embedding, index in zip(embeddings, own, strict=True):
        near = [j for j in range(9) if embedding @ rows[j] > 0.55]
        weights = {j: 3.4 / len(near) for j in near if len(near) > 1} | {index: 1}
        counts.append(len(near))
        if index >= 0:
            terms.append(-sum(weight * (rows @ embedding / 0.05).log_softmax(0)[j] for j, weight in weights.items()))
    assert min(counts) == 0 and max(counts) > 1
    assert_close(neighbour_loss(embeddings, rows, torch.tensor(own), 0.05, 0.55, 3.4), torch.stack(terms).mean())


@pytest.mark.parametrize("flexible", [True, False])
def test_label_flexible_training_adds_the_neighbour_loss_and_the_updates(pair, flexible):
    trainer, source, target = ready_to_step(tiny_job("fous", pair, start_epoch=0, label_flexible=flexible))
    before = snapshot(trainer.method)
    assert ("target/neighbours" in trainer.step(source, target, Streams(0), 0.0).losses) == flexible
    moved = {key for key in differing(before, snapshot(trainer.method)) if key.endswith("rows")} - {
        "source_memory.rows"
    }
    assert len(moved) == 3 * flexible


def test_without_the_source_only_the_targets_own_losses_remain(pair):
    trainer, _, target = ready_to_step(tiny_job("fous", pair, start_epoch=0, keep_source=False))
    assert not trainer.method.wants_source
    losses = trainer.step(None, target, Streams(0), 0.0).losses
    assert "target/source_guided" in losses
    assert not [name for name in losses if name.startswith("source/") or "alignment" in name]
