import json
import shutil

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.linalg import fractional_matrix_power
from torch.testing import assert_close

from benchmarks import api
from benchmarks.person_search import PersonSearch
from benchmarks.runs.saved_models import load_detector
from common.inference.predictor import People
from common.network.config import NetworkConfig
from common.network.detector import Detector
from common.network.whitening import RIDGE, Whitening
from common.runtime.streams import Streams
from common.training.checkpoint import Checkpoint
from methods.label_free.finishing import match_count
from tests.helpers import TINY, call, differing, saved_state, stopped_at_first_checkpoint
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


def test_the_whitening_is_the_plain_formula_and_is_saved(unbroken):
    torch.manual_seed(0)
    residuals, vectors = torch.randn(50, 8) * torch.arange(8), F.normalize(torch.randn(5, 8))
    whitening = Whitening(8)
    assert_close(whitening(vectors), vectors)
    whitening.fit(residuals)
    scatter = (residuals.T @ residuals).numpy()
    transform = fractional_matrix_power(scatter / scatter.diagonal().mean() + RIDGE * np.eye(8), -0.5)
    assert_close(whitening(vectors), F.normalize(vectors @ torch.from_numpy(transform).float()))
    assert load_detector(unbroken.checkpoint, torch.device("cpu")).whitening.shrinkage.max() > 0.1


@pytest.mark.parametrize(("count", "new_score"), [(3, 0.5), (1, 0.2), (9, 0.69231)])
def test_scores_rise_until_the_teachers_count_is_reported_and_never_fall(count, new_score):
    """The case follows the detection that scores 0.2. With a count of 9, the odds are multiplied by 9, as 0.1 needs."""
    detections = [People(np.zeros((2, 4)), np.array(scores), np.zeros((2, 1))) for scores in ([0.9, 0.2], [0.6, 0.1])]
    detector = Detector(NetworkConfig("resnet18", "none", quick_start=True), Streams(0))
    match_count(detector, detections, count)
    logits = torch.tensor([0.8, 0.2]).log() + detector.scorer.classes.bias
    assert logits.softmax(0)[1].item() == pytest.approx(new_score, abs=1e-4)


def test_a_sweep_of_it_has_its_own_recipe(pair, tmp_path, monkeypatch, capsys):
    flags = ["--method", "label-free", "--target", pair[1], "--out", tmp_path, "--dry-run"]
    detector = save_tiny_detector(tmp_path / "detector")
    assert "--recipe medium" in call("sweep", [*flags, "--detector", detector], monkeypatch, capsys)[1]
