import json
import shutil

import numpy as np
import pytest

from benchmarks import api
from benchmarks.person_search import PersonSearch
from common.training.checkpoint import Checkpoint
from tests.helpers import TINY, differing, saved_state, stopped_at_first_checkpoint
from tests.public_detector import save_tiny_detector
from tests.videos import write_video


@pytest.fixture(scope="module")
def train(tmp_path_factory):
    detector = save_tiny_detector(tmp_path_factory.mktemp("teacher"))
    settings = TINY | {"crop_size": (96, 96), "detector": detector, "detector_short_side": 64, "verbose": False}
    return lambda target, out, **changes: api.train("label-free", target=target, out=out, **settings | changes)


@pytest.fixture(scope="module")
def unbroken(train, pair, tmp_path_factory):
    return train(pair[1], tmp_path_factory.mktemp("label-free"))


def test_it_takes_no_source_and_stands_apart_and_its_checkpoint_scores_and_searches(unbroken, pair):
    record = unbroken.record
    assert (record.source, record.recipe, record.steps_skipped) == (None, "medium", 0)
    assert "COCO" in record.reference
    assert "/" not in record.config["detector"]
    assert Checkpoint.load(unbroken.checkpoint).labelled_images == []
    assert unbroken.metrics.items() <= api.evaluate(pair[1], unbroken.checkpoint).items()
    image = next(pair[1].rglob("*.jpg"))
    assert PersonSearch(unbroken.checkpoint, image.parent).find(image, box=(10, 10, 40, 90)).coverage.complete


def test_annotations_change_no_weight(train, unbroken, pair, tmp_path):
    target = shutil.copytree(pair[1], tmp_path / "night")
    file = json.loads((target / "train.json").read_text())
    del file["annotations"]
    (target / "train.json").write_text(json.dumps(file))
    assert not differing(saved_state(train(target, tmp_path / "runs").folder), saved_state(unbroken.folder))


def test_stopped_and_resumed_equals_unbroken(train, unbroken, pair, tmp_path):
    with stopped_at_first_checkpoint():
        train(pair[1], tmp_path)
    assert not list(tmp_path.rglob("record.json"))
    assert not differing(saved_state(train(pair[1], tmp_path).folder), saved_state(unbroken.folder))


def test_footage_in_which_the_teacher_is_sure_of_nobody_is_refused(train, pair, tmp_path):
    with pytest.raises(api.UserError, match="is sure of no person in the target's 6 frames"):
        train(pair[1], tmp_path, confidence=1.0)


def test_it_trains_on_a_video(train, tmp_path):
    frames = np.random.default_rng(0).integers(256, size=(30, 96, 128, 3), dtype=np.uint8)
    run = train(write_video(tmp_path / "clip.mp4", frames), tmp_path / "runs", epochs=1)
    assert run.metrics is None
    assert run.record.diagnostics[0]["boxes"] > 0
    assert run.record.extra_input == "uses the frames' cameras and order"
    assert train(tmp_path / "clip.mp4", tmp_path / "runs", epochs=1, frame_order=False).record.extra_input is None
