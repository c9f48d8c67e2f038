from pathlib import Path

import numpy as np
import pytest
from torch.utils.flop_counter import FlopCounterMode

from common.data.scenes import Frame
from common.inference.predictor import People
from common.runtime.streams import Streams
from methods.tact.fixtures import without_fixtures
from tests.helpers import ready_to_step, tiny_job


def street(length):
    """A post that is detected in three frames of four, someone who waits for a quarter of the time, and a walker."""
    detections = []
    for time in range(length):
        lefts = [1000 + 30 * time] + [time % 2] * (time % 4 > 0) + [500] * (time < length / 4)
        boxes = np.array([[left, 0, left + 40, 100] for left in lefts], np.float32)
        detections.append(People(boxes, np.ones(len(boxes)), boxes))
    return detections


@pytest.mark.parametrize(
    ("length", "ordered", "post_is_kept"), [(90, True, False), (90, False, True), (20, True, True)]
)
def test_only_what_stands_still_in_a_long_recording_is_a_fixture(length, ordered, post_is_kept):
    frames = [Frame(str(time), Path(), sequence="a", number=time if ordered else None) for time in range(length)]
    before = np.concatenate([people.boxes[:, 0] for people in street(length)])
    after = np.concatenate([people.boxes[:, 0] for people in without_fixtures(street(length), frames)])
    assert after.tolist() == (before if post_is_kept else before[before > 1]).tolist()


def test_its_step_has_fewer_flops_than_dapss(pair):
    flops = {}
    for method in ("tact", "daps"):
        trainer, source, target = ready_to_step(tiny_job(method, pair, start_epoch=0))
        with FlopCounterMode(display=False) as counter:
            trainer.step(source, target, Streams(0), 0)
        flops[method] = counter.get_total_flops()
    assert flops["tact"] < flops["daps"]
