"""The contract that every method keeps."""

import json
import math
import os
import shutil
import signal
from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks.evaluate import evaluate_checkpoint, evaluate_predictions
from benchmarks.profiling import counting
from benchmarks.runs.execution import run_job
from benchmarks.runs.scoring import Scoring
from benchmarks.runs.setup import resolve
from common.data.batches import BACKGROUND, GroundTruth
from common.inference.passes import Inference
from common.inference.predictor import People
from common.runtime.streams import Streams
from common.training.recipes import Transfer
from common.training.trainer import Trainer
from methods import METHODS
from tests.helpers import ADAPTIVE, differing, ready_to_step, saved_state, snapshot, tiny_job


@pytest.fixture(scope="module")
def finished(pair, tmp_path_factory):
    """Each method's unbroken run, made on first use: its record and its folder."""
    runs = {}

    def run(method):
        if method not in runs:
            job, out = tiny_job(method, pair), tmp_path_factory.mktemp(method)
            runs[method] = run_job(job, out), job.folder(out)
        return runs[method]

    yield run
    for _, folder in runs.values():
        shutil.rmtree(folder)


@pytest.mark.parametrize("method", METHODS)
def test_a_run_leaves_files_that_give_its_scores_again(method, pair, finished):
    record, folder = finished(method)
    assert (record.steps, record.steps_skipped) == (6, 0)
    assert record.evaluation.bn_branch == ("target" if method in ADAPTIVE else "source")
    assert str(pair[0].parent) not in (folder / "record.json").read_text()
    log = [json.loads(line) for line in (folder / "log.jsonl").read_text().splitlines()]
    assert [line["epoch"] for line in log if line["kind"] == "labelling"] == ([1, 2] if method in ADAPTIVE else [])
    assert ["box recall" in epoch for epoch in record.diagnostics] == [False, *[method in ADAPTIVE] * 2]
    how = record.evaluation
    assert np.average(how.identity_ap, weights=how.identity_queries) == pytest.approx(record.metrics.mAP, abs=0.01)
    assert len((folder / "queries.csv").read_text().splitlines()) == 1 + record.evaluation.queries

    assert (
        record.metrics.model_dump().items()
        <= evaluate_predictions(pair[1], folder / "predictions.npz", Scoring()).items()
    )
    evaluate_checkpoint(pair[1], folder / "checkpoint.pt", Scoring(), folder / "again")
    first, second = np.load(folder / "predictions.npz"), np.load(folder / "again/predictions.npz")
    assert all(np.array_equal(first[key], second[key]) for key in first)


@pytest.mark.parametrize("method", METHODS)
def test_stopped_and_resumed_equals_unbroken(method, pair, finished, tmp_path, monkeypatch):
    """It is stopped within the warm-up, within the first epoch with pseudo-labels, and at that epoch's end."""
    step, steps = Trainer.step, []

    def signalled_step(trainer, source, target, streams, rate, stop):
        steps.append(streams)
        if len(steps) == 4:
            os.kill(os.getpid(), signal.SIGTERM)
        return step(trainer, source, target, streams, rate, len(steps) in (1, 3))

    monkeypatch.setattr(Trainer, "step", signalled_step)
    for _ in range(3):
        with pytest.raises(KeyboardInterrupt):
            run_job(tiny_job(method, pair), tmp_path)
    record = run_job(tiny_job(method, pair), tmp_path)
    assert len(steps) == 6
    assert record.metrics == finished(method)[0].metrics
    assert not differing(saved_state(tmp_path), saved_state(finished(method)[1]))
    assert run_job(tiny_job(method, pair), tmp_path) == record
    assert len(steps) == 6


@pytest.mark.parametrize("method", [*ADAPTIVE, "source-bn"])
@pytest.mark.parametrize("change", ["deleted", "shuffled"])
def test_the_targets_training_labels_change_no_weight(method, change, pair, finished, tmp_path):
    target = shutil.copytree(pair[1], tmp_path / "night")
    file = json.loads((target / "train.json").read_text())
    people = file.pop("annotations")
    if change == "shuffled":
        rng = np.random.default_rng(0)
        columns = {key: rng.permutation([person[key] for person in people]).tolist() for key in people[0]}
        file["annotations"] = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    (target / "train.json").write_text(json.dumps(file))
    record = run_job(tiny_job(method, (pair[0], target)), tmp_path / "runs")
    assert record.identity == finished(method)[0].identity
    assert not differing(saved_state(tmp_path / "runs"), saved_state(finished(method)[1]))


@pytest.mark.parametrize("method", ADAPTIVE)
def test_hard_batches_give_finite_steps(method, pair):
    """One image and one alignment RoI; then only unlabelled people; then nobody at all."""
    trainer, source, target = ready_to_step(
        tiny_job(method, pair, start_epoch=0, batch_size=1, rois=2, alignment_rois=1)
    )
    assert trainer.step(source, target, Streams(0), 1e-4).applied
    for label in (-1, BACKGROUND):
        truth = GroundTruth(source.truth.boxes, source.truth.labels.clamp(max=label))
        outcome = trainer.step(replace(source, truth=truth), target, Streams(0), 1e-4)
        assert outcome.applied
        assert outcome.losses["source/reid"] == 0


@pytest.mark.parametrize("method", ADAPTIVE)
def test_training_goes_on_when_the_target_has_no_detection(method, pair, monkeypatch):
    nobody = People(np.zeros((0, 4), np.float32), np.zeros(0, np.float32), np.zeros((0, 256), np.float32))
    monkeypatch.setattr(Inference, "detect", lambda _, frames, *rest: [nobody] * len(frames))
    trainer, source, target = ready_to_step(tiny_job(method, pair, start_epoch=0))
    assert trainer.step(source, target, Streams(0), 1e-4).applied


@pytest.mark.parametrize("method", ADAPTIVE)
@pytest.mark.parametrize("fault", ["input", "gradient"])
def test_a_step_that_is_not_finite_leaves_no_trace(method, fault, pair):
    trainer, source, target = ready_to_step(tiny_job(method, pair, start_epoch=0))
    before = snapshot(trainer.method)
    hook = trainer.method.detector.rpn.conv.bias.register_hook(lambda gradient: gradient + math.inf)
    if fault == "input":
        hook.remove()
    broken = replace(target, images=target.images * math.nan) if fault == "input" else target
    assert not trainer.step(source, broken, Streams(0), 1e-3).applied
    assert not differing(before, snapshot(trainer.method))
    hook.remove()
    assert trainer.step(source, target, Streams(1), 1e-3).applied
    assert all(value.isfinite().all() for key, value in trainer.method.named_buffers() if "threshold" not in key)


@pytest.mark.parametrize("method", ADAPTIVE)
def test_a_step_waits_for_the_device_once_an_image_and_a_few_times_more(method, pair):
    trainer, source, target = ready_to_step(tiny_job(method, pair, start_epoch=0))
    with counting.HostWaits() as waits:
        trainer.step(source, target, Streams(0), 1e-3)
    images = len(source.images) + len(target.images)
    assert 0 < sum(waits.calls.values()) <= images + 9


@pytest.mark.parametrize(
    ("method", "to_prw", "to_cuhk"),
    [
        ("daps", (20, 8, 4, 0.0024), (20, 1, 4, 0.0024)),
        ("ddam", (20, 12, 6, 0.0024), (10, 1, 4, 0.0024)),
        ("dsca", (24, 8, 4, 0.0024), (14, 3, 4, 0.0024)),
        ("fous", (18, 8, 4, 0.003), (16, 2, 4, 0.003)),
    ],
)
def test_paper_recipes_follow_the_papers_and_equal_ones_follow_daps(method, to_prw, to_cuhk):
    def schedule(recipe, *sizes):
        settings = resolve(method, recipe, Transfer(*sizes), {}).recorded_settings()
        return tuple(settings[name] for name in ("epochs", "start_epoch", "batch_size", "learning_rate"))

    assert (schedule("paper", 11206, 5704), schedule("paper", 5704, 11206)) == (to_prw, to_cuhk)
    assert schedule("equal", 11206, 5704) == (20, 8, 4, 0.0024)


def test_true_boxes_detect_everyone(pair, finished):
    results = evaluate_checkpoint(pair[1], finished("daps")[1] / "checkpoint.pt", Scoring(true_boxes=True, cbgm=True))
    assert (results["AP"], results["recall"], results["true_boxes"], results["cbgm"]) == (100, 100, True, True)


def test_the_target_branch_starts_as_a_copy_of_the_sources(pair):
    trainer, source, target = ready_to_step(tiny_job("daps", pair))
    trainer.step(source, target, Streams(0), 1e-3)
    norm = trainer.method.detector.stage2.blocks[0].bn1
    assert not torch.equal(norm.source.running_mean, norm.target.running_mean)
    trainer.method.detector.start_target_branch()
    assert not differing(norm.source.state_dict(), norm.target.state_dict())
