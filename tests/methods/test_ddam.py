import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from common.runtime.distributed import running_statistics
from common.runtime.streams import Streams
from methods.ddam.mixer import Mixer, disparity, feature_bridge, memory_bridge, mix
from tests.helpers import differing, ready_to_step, snapshot, tiny_job
from tests.release_case import normal, unit

SHARES = torch.tensor([[0.2, 0.8], [0.6, 0.4], [0.7, 0.3]])
NO_MIXER = {"memory_bridge": False, "feature_bridge": False, "disparity": False}


def test_the_mixed_map_is_the_weighted_sum_and_the_weights_see_detached_maps():
    source, target = (normal(name, 3, 4, 2, 2).requires_grad_() for name in "st")
    assert_close(mix(source, target, SHARES), torch.einsum("nd,dnchw->nchw", SHARES, torch.stack([source, target])))
    disparity(Mixer(4)(source, target)).backward()
    assert source.grad is target.grad is None


def test_the_memory_bridge_is_a_smoothed_cross_entropy_over_labelled_pairs():
    mixed, means, shares = (unit("mixed", 3).requires_grad_(), unit("means", 5), SHARES.clone().requires_grad_())
    loss = memory_bridge(mixed, means, torch.tensor([[0, 3], [-1, 4], [1, 4]]), shares, 0.5)
    wanted = torch.tensor([[0.2, 0, 0, 0.8, 0], [0, 0.7, 0, 0, 0.3]])
    assert_close(loss, F.cross_entropy(mixed[[0, 2]] @ means.T / 0.5, wanted, label_smoothing=0.1))
    loss.backward()
    assert shares.grad is None


def test_feature_bridge_and_disparity_on_a_worked_case():
    source, target, mixed = torch.tensor([[[3.0, 4]] * 2, [[0, 1]] * 2, [[0, 0]] * 2])
    assert feature_bridge(source, target, mixed, SHARES[:2]) == pytest.approx((1.8 + 3.4) / 2)
    assert disparity(SHARES[:2]) == pytest.approx(-0.4)


def after_a_step(method, pair, **changes):
    trainer, source, target = ready_to_step(tiny_job(method, pair, start_epoch=0, **changes))
    return trainer.step(source, target, Streams(0), 1e-3).losses, trainer.method


def test_with_every_switch_off_it_is_daps(pair):
    _, ddam = after_a_step("ddam", pair, decoupled_nae=False, **NO_MIXER)
    assert not differing(snapshot(ddam), snapshot(after_a_step("daps", pair)[1]))


def test_the_mixer_adds_three_losses_and_moves_no_statistic_or_memory(pair):
    (losses, mixing), (plain_losses, plain) = (after_a_step("ddam", pair), after_a_step("ddam", pair, **NO_MIXER))
    assert losses.keys() - plain_losses.keys() == {f"mixer/{name}" for name in NO_MIXER}
    assert plain_losses.items() <= losses.items()
    for state in (running_statistics, lambda method: [method.source_memory.rows, method.target_memory.rows]):
        assert_close(state(mixing), state(plain), atol=0, rtol=0)
