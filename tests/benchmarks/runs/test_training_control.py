"""--init, --eval-every, a teacher, several sources, a video as the target, and methods that take no source."""

import json
import shutil

import numpy as np
import pytest
import torch

from benchmarks import api
from benchmarks.runs.records import Record
from common.data.builtin import PAIR
from common.data.builtin.render import render_dataset
from common.data.images import read_image
from common.inference.passes import Inference
from common.runtime.errors import UserError
from common.training.checkpoint import Checkpoint
from common.training.method import Method
from common.training.teacher import Teacher
from methods.baselines import SourceOnly
from methods.daps import DAPS
from tests.helpers import QUICK, TINY, TINY_ADAPTIVE, differing, stopped_at_first_checkpoint, tiny_flags, tiny_job
from tests.public_detector import save_tiny_detector
from tests.videos import write_video


class WithTeacher(DAPS):
    def __init__(self, config, network, streams):
        super().__init__(config, network, streams)
        self.teacher = Teacher(self.detector, momentum=0.5)


class TargetAlone(Method):
    """It draws from torch's global stream, as a careless method would."""

    Config = SourceOnly.Config
    needs = "target images alone"

    def __init__(self, config, network, streams):
        super().__init__(config, network, streams)
        self.offset = torch.nn.Parameter(torch.randn(1))

    def prepare_epoch(self, epoch):
        assert not epoch.source
        self.offset.data += torch.randn(1)

    def forward(self, source, target, streams):
        assert source is None
        return {"size": (self.detector.features(target).values + self.offset).square().mean()}


def train(method, source, target, out, **changes):
    return api.train(method, source, target, recipe="small", out=out, **TINY | QUICK | changes)


def state_of(run, prefix=""):
    state = Checkpoint.load(run.checkpoint).state
    return {key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)}


@pytest.fixture(scope="module")
def dusk(tmp_path_factory):
    """A third dataset, with enough training images to hold some out."""
    root = tmp_path_factory.mktemp("third") / "dusk"
    render_dataset(PAIR[1], root, seed=1, splits={"train": (20, 2), "test": (5, 2)})
    return root


@pytest.fixture(scope="module")
def base(pair, dusk, tmp_path_factory):
    return train("source-only", pair[0], dusk, tmp_path_factory.mktemp("base"), true_boxes=True)


def test_validating_a_teacher_changes_no_weight_and_survives_a_stop(pair, dusk, tmp_path, monkeypatch):
    plain = train(WithTeacher, pair[0], dusk, tmp_path / "plain", **TINY_ADAPTIVE)
    with stopped_at_first_checkpoint():
        train(WithTeacher, pair[0], dusk, tmp_path / "watched", eval_every=1, **TINY_ADAPTIVE)

    passes, each = [], Inference._each

    def note_pass(inference, frames, work, label):
        is_teacher = not any(parameter.requires_grad for parameter in inference.detector.parameters())
        passes.append((label, {frame.path.parent.name for frame in frames}, is_teacher))
        return each(inference, frames, work, label)

    monkeypatch.setattr(Inference, "_each", note_pass)
    watched = train(WithTeacher, pair[0], dusk, tmp_path / "watched", eval_every=1, **TINY_ADAPTIVE)
    assert not differing(state_of(watched), state_of(plain))
    assert list(watched.curve.index) == [1, 2]
    assert [(split, is_teacher) for label, split, is_teacher in passes] == [
        ({"train"}, True),  # validating
        ({"train"}, True),  # labelling
        ({"train"}, False),  # validating the finished detector
        ({"test"}, False),
    ]
    assert not differing(state_of(watched, "detector."), state_of(watched, "teacher.detector."))
    assert watched.record.evaluation.bn_branch == "target"


def test_a_finished_run_without_a_curve_is_trained_again_for_one(base, pair, dusk, tmp_path):
    out = shutil.copytree(base.folder.parents[1], tmp_path / "runs")
    watched = train("source-only", pair[0], dusk, out, true_boxes=True, eval_every=1)
    scores = api.evaluate(dusk, watched.checkpoint, protocol="validation", true_boxes=True, precision="fp32")
    assert 0 < scores["mAP"] != watched.metrics["mAP"]
    assert dict(watched.curve.loc[2].drop("step")) == {name: scores[name] for name in watched.metrics}
    assert Record.load(out / "day-to-dusk" / base.folder.name / "record.json") == base.record
    assert train("source-only", pair[0], dusk, out, true_boxes=True, eval_every=1) == watched


def test_the_oracle_gets_no_curve_from_images_that_it_learns_from(pair, dusk, caplog):
    assert tiny_job("oracle", (pair[0], dusk), eval_every=1).validation is None
    assert "gets no validation curve" in caplog.text


def test_init_reaches_the_student_and_the_teacher(base, pair, dusk, tmp_path, monkeypatch):
    def compare_and_stop(method, epoch):
        assert len(method.all_detectors()) == 2
        for detector in method.all_detectors():
            assert not differing(detector.state_dict(), state_of(base, "detector."))
        raise KeyboardInterrupt

    monkeypatch.setattr(DAPS, "prepare_epoch", compare_and_stop)
    with pytest.raises(KeyboardInterrupt):
        train(WithTeacher, pair[0], dusk, tmp_path, init=base.folder)


@pytest.mark.parametrize("method", ["ddam", "fous", "dsca"])
def test_init_keeps_every_weight_under_a_method_that_adds_layers(method, base, pair, dusk):
    job = tiny_job(method, (pair[0], dusk), seed=1, init=base.checkpoint, **QUICK)
    state, saved = job.init.detector_state(job.setup, job.seed), state_of(base, "detector.")
    assert len(state) > len(saved)
    assert {value.numpy().tobytes() for value in saved.values()} <= {
        value.numpy().tobytes() for value in state.values()
    }
    assert job.identity != tiny_job(method, (pair[0], dusk), seed=1, **QUICK).identity


def test_init_refuses_weights_that_do_not_fit_or_have_seen_the_targets_labels(base, pair, dusk):
    with pytest.raises(UserError, match=r"checkpoint\.pt: its weights do not fit"):
        tiny_job("daps", (pair[0], dusk), init=base.folder, backbone="resnet18")
    with pytest.raises(UserError, match="trained on the labels of 6 of the target's unlabelled training images"):
        tiny_job("daps", (dusk, pair[0]), init=base.folder, **QUICK)


def test_two_sources_keep_their_identities_apart(pair, dusk, tmp_path, run_command):
    flags = tiny_flags("source-only", pair, tmp_path, source=[pair[0], dusk], **QUICK)
    (run,) = json.loads(run_command(*flags, "--json")[1])["runs"]
    assert (run["source"], run["sources"], run["data"]["source_image_count"]) == ("day+dusk", ["day", "dusk"], 6 + 8)
    state = Checkpoint.load(next(tmp_path.rglob("checkpoint.pt"))).state
    assert len(state["source_memory.rows"]) == 10 + 20 + 1  # The last row is for people without an identity.


def test_a_video_is_a_target(pair, tmp_path, run_command):
    pictures = [read_image(path) for path in sorted(pair[1].glob("train/*.jpg"))[:3]]
    video = write_video(tmp_path / "lobby.mp4", list(np.repeat(pictures, 5, axis=0)))
    flags = tiny_flags("daps", (pair[0], video), tmp_path, **QUICK | {"epochs": 1, "start_epoch": 0})
    status, output, _ = run_command(*flags)
    assert status == 0
    assert "Nothing to score: lobby" in output
    assert Record.load(next(tmp_path.rglob("record.json"))).data.target_image_count == 3
    for refused in (["--both"], ["--eval-every", 1]):
        assert run_command(*flags, *refused)[0] == 2


def test_a_method_that_takes_no_source_trains_on_bare_images_and_resumes_exactly(pair, tmp_path):
    frames = shutil.copytree(pair[1] / "train", tmp_path / "frames")
    whole = train(TargetAlone, None, frames, tmp_path / "whole")
    with stopped_at_first_checkpoint():
        train(TargetAlone, pair[0], frames, tmp_path / "stopped")
    torch.manual_seed(1)
    resumed = train(TargetAlone, None, frames, tmp_path / "stopped")
    assert (whole.record.source, whole.metrics) == (None, None)
    assert not differing(state_of(resumed), state_of(whole))
    assert len(list(tmp_path.glob("stopped/*/*"))) == 1


def test_off_the_shelf_needs_no_source_and_leaves_a_record_like_any_other(pair, tmp_path, run_command):
    detector = save_tiny_detector(tmp_path / "yolos")
    flags = ["--method", "off-the-shelf", "--target", pair[1], "--detector", detector, "--out", tmp_path / "runs"]
    (run,) = json.loads(run_command(*flags, "--json")[1])["runs"]
    assert (run["source"], run["steps"], run["reference"]) == (None, 0, "uses COCO's labels")
    assert run["cost"]["parameters"] > 0
    predictions = tmp_path / run["folder"] / "predictions.npz"
    assert run["metrics"].items() <= api.evaluate(pair[1], predictions=predictions).items()

    _, output, log = run_command(*flags, "--source", pair[0], "--seed", 3)
    assert "Already finished" in log
    assert "Off the shelf" in output
    assert f"Predictions: {predictions}" in output
