"""The parts that no published method has, and that any self-training method can be given."""

from pathlib import Path

import numpy as np
import pytest
import torch

from common.data.batches import BACKGROUND, load_batches
from common.data.scenes import Frame
from common.data.views import View
from common.network.boxes import BoxSet
from common.network.sampling import sample_rois
from common.runtime.streams import Streams
from common.training.loop import annotate
from common.training.method import PseudoAnnotations
from tests.helpers import differing, ready_to_step, snapshot, tiny_job


def test_doubtful_boxes_join_their_images_after_the_pseudo_boxes():
    frames = [Frame(name, Path()) for name in "abc"]
    boxes, doubtful = torch.ones(2, 4), (torch.tensor([0, 1]), torch.zeros(2, 4))
    scenes = annotate(frames, PseudoAnnotations(torch.tensor([0, 2]), boxes, torch.arange(2), {}, doubtful=doubtful))
    assert [scene.identities.tolist() for scene in scenes] == [[0, -3], [-3], [1]]
    assert [scene.boxes[:, 0].tolist() for scene in scenes] == [[1, 0], [0], [1]]


def test_a_doubtful_box_is_taught_neither_as_a_person_nor_as_background(pair):
    job = tiny_job("daps", pair)
    person, doubtful, empty = torch.tensor([[0.0, 0, 20, 50], [100, 0, 120, 50], [200, 0, 220, 50]])
    first = torch.tensor([0])
    annotations = PseudoAnnotations(first, person[None], first, {}, doubtful=(first, doubtful[None]))
    plan = [[View(annotate(job.unlabelled, annotations)[0])]]
    batch = next(load_batches(plan, job.setup.network, torch.device("cpu"), 0))
    candidates = torch.stack([doubtful + 1, empty])[None] * torch.from_numpy(batch.scales)
    sample = sample_rois(BoxSet(candidates, torch.ones(1, 2, dtype=torch.bool)), batch.truth, 8, Streams(0))
    assert sample.labels.tolist() == [BACKGROUND, 0]
    np.testing.assert_allclose(sample.rois.boxes.numpy() / batch.scales, torch.stack([empty, person]), atol=1e-3)


@pytest.mark.parametrize("switch", [True, False])
def test_with_target_statistics_the_source_moves_no_running_statistic(switch, pair):
    def statistics_after_a_step(brightness):
        trainer, source, target = ready_to_step(tiny_job("daps", pair, start_epoch=0, target_statistics=switch))
        source.images.add_(brightness)
        trainer.step(source, target, Streams(0), 0)
        return snapshot(trainer.method.detector)

    assert bool(differing(statistics_after_a_step(0), statistics_after_a_step(1))) != switch


def test_without_target_box_losses_only_the_source_trains_regression(pair):
    trainer, source, target = ready_to_step(tiny_job("daps", pair, start_epoch=0, target_box_losses=False))
    losses = trainer.step(source, target, Streams(0), 0).losses
    assert {name.partition("/")[0] for name in losses if name.endswith("_box")} == {"source"}
    assert "target/stage1_score" in losses
