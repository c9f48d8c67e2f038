"""A run's identity, its folder, and the ways in which it can fail."""

import copy
import json
import math
import shutil
from dataclasses import replace

import pytest
import torch
from filelock import FileLock
from PIL import Image

from benchmarks.runs.execution import run_job
from benchmarks.runs.saved_models import load_detector
from common.network.weights import load_state
from common.runtime.errors import UserError
from common.runtime.streams import Streams
from common.training.batch_plan import plan_epoch
from common.training.checkpoint import Checkpoint
from common.training.config import TrainingConfig
from common.training.trainer import Trainer, learning_rate
from methods.baselines import SourceOnly
from tests.helpers import ready_to_step, tiny_job


def test_the_paper_schedule_warms_up_over_an_epoch_and_drops_at_the_sixteenth():
    rates = [learning_rate(TrainingConfig(), step, 101) / 0.0024 for step in (0, 50, 100, 16 * 101 - 1, 16 * 101)]
    assert rates == pytest.approx([0.001, 0.5005, 1, 1, 0.1])


def test_two_steps_equal_plain_sgd_with_clipping_and_decay(pair):
    job = tiny_job("daps", pair, start_epoch=0, optimizer="sgd", precision="fp32", clip_norm=0.5, weight_decay=0.1)
    trainer, source, target = ready_to_step(job)
    velocities = {}
    for step in range(2):
        plain = copy.deepcopy(trainer.method)
        sum(plain(source, target, Streams(step)).values()).backward()
        trained = {name: parameter for name, parameter in plain.named_parameters() if parameter.grad is not None}
        norm = sum(parameter.grad.double().square().sum() for parameter in trained.values()).sqrt().item()
        trainer.step(source, target, Streams(step), 0.5)
        for name, parameter in trained.items():
            velocities[name] = 0.9 * velocities.get(name, 0) + parameter.grad * 0.5 / norm + 0.1 * parameter.detach()
            torch.testing.assert_close(trainer.method.get_parameter(name), parameter - 0.5 * velocities[name])


def test_an_epoch_shows_every_image_before_any_again():
    shown = [view.item for views in plan_epoch(range(10), 4, TrainingConfig(), Streams(0)) for view in views]
    assert sorted(shown[:10]) == list(range(10)) != shown[:10]
    assert len(set(shown[10:])) == 6


def test_identity_follows_the_settings_and_the_data_but_not_their_place(pair, tmp_path):
    copies = [shutil.copytree(folder, tmp_path / folder.name) for folder in pair]
    base = tiny_job("daps", pair).identity
    assert tiny_job("daps", copies, workers=2, activation_checkpointing=True).identity == base
    others = [tiny_job("daps", pair, seed=1), tiny_job("daps", pair, radius=0.4), tiny_job("daps", pair[::-1])]
    Image.new("RGB", (288, 160)).save(copies[1] / "train/0000.jpg")
    others.append(tiny_job("daps", copies))
    for path in (copies[0] / "train.json", copies[1] / "test.json"):
        file = json.loads(path.read_text())
        file["annotations"][0]["bbox"][0] += 1
        path.write_text(json.dumps(file))
        others.append(tiny_job("daps", copies))
    assert len({base, *(job.identity for job in others)}) == 7


def test_a_fraction_of_the_target_keeps_the_full_pairs_balance(pair):
    job = tiny_job("daps", pair, target_fraction=0.5)
    assert (len(job.unlabelled), job.settings["detection_share"]) == (3, 0.5)


def test_data_faults_are_found_in_planning(pair, tmp_path):
    target = shutil.copytree(pair[1], tmp_path / "night")
    (target / "test/0003.jpg").unlink()
    with pytest.raises(UserError, match=r"missing: .*test/0003\.jpg"):
        tiny_job("daps", (pair[0], target))
    (target / "train.json").write_text('{"images": []}')
    with pytest.raises(UserError, match="night: its training split has no images"):
        tiny_job("daps", (pair[0], target))


def test_two_processes_cannot_write_one_run(pair, tmp_path):
    job = tiny_job("source-only", pair)
    job.folder(tmp_path).mkdir(parents=True)
    with FileLock(job.folder(tmp_path) / ".lock"), pytest.raises(UserError, match="another process"):
        run_job(job, tmp_path)


def test_a_diverging_run_stops_and_names_the_loss(pair, tmp_path, monkeypatch):
    forward = SourceOnly.forward
    monkeypatch.setattr(SourceOnly, "forward", lambda *args: forward(*args) | {"culprit": torch.tensor(math.inf)})
    with pytest.raises(UserError, match=r"diverged\. 25 steps in a row.*Not finite: culprit\."):
        run_job(tiny_job("source-only", pair, steps_per_epoch=30), tmp_path)


def test_running_out_of_memory_says_what_helps(pair, tmp_path, monkeypatch):
    monkeypatch.setattr(Trainer, "step", lambda *_: torch.empty(2**50))
    with pytest.raises(UserError, match=r"out of memory.*--activation-checkpointing"):
        run_job(tiny_job("source-only", pair), tmp_path)


def test_a_failed_save_leaves_the_last_checkpoint_to_resume_from(pair, tmp_path, monkeypatch):
    resource = pytest.importorskip("resource")
    job, save = tiny_job("source-only", pair), Checkpoint.save
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def save_then_run_out_of_room(checkpoint, path):
        save(checkpoint, path)
        resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size // 2, limits[1]))

    with monkeypatch.context() as patch, pytest.raises(UserError, match=r"checkpoint\.pt: cannot write"):
        patch.setattr(Checkpoint, "save", save_then_run_out_of_room)
        try:
            run_job(job, tmp_path)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert Checkpoint.load(job.folder(tmp_path) / "checkpoint.pt").progress["step"] == 2
    assert not list(tmp_path.rglob("*.partial"))
    assert run_job(job, tmp_path).steps == 6


def test_sgd_in_float16_recovers_from_overflow_and_takes_parameters_that_start_late(pair):
    job = tiny_job("daps", pair, start_epoch=0, optimizer="sgd", precision="fp16", batch_size=1, rois=2)
    trainer, source, target = ready_to_step(job)
    trainer.scaler = torch.amp.GradScaler("cpu", init_scale=2.0**22)  # so large that the first step overflows
    for batch in (replace(target, truth=None), target):  # only the second reaches the target's BN branch
        assert any(trainer.step(source, batch, Streams(0), 1e-3).applied for _ in range(16))
    assert trainer.scaler.get_scale() < 2**22
    assert trainer.optimizer.state[trainer.method.detector.stage2.blocks[0].bn1.target.bias]["momentum_buffer"].any()


@pytest.mark.parametrize("damage", [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: b[:9000] + b"x" + b[9001:]])
def test_a_damaged_checkpoint_is_named(tmp_path, damage):
    path = tmp_path / "model.pt"
    Checkpoint("daps", {}, {"weight": torch.zeros(5000)}).save(path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(UserError, match=r"model\.pt: the checkpoint is truncated or damaged"):
        Checkpoint.load(path)


def test_a_checkpoint_never_runs_code_or_imports_a_module(tmp_path):
    class Touches:
        def __reduce__(self):
            return (tmp_path / "touched").touch, ()

    torch.save({"format_version": 1, "state": Touches()}, tmp_path / "code.pt")
    with pytest.raises(UserError, match=r"code\.pt: it holds more than tensors"):
        Checkpoint.load(tmp_path / "code.pt")
    assert not (tmp_path / "touched").exists()
    Checkpoint("elsewhere:Method", {}, {}).save(tmp_path / "other.pt")
    with pytest.raises(UserError, match="name it with --method"):
        load_detector(tmp_path / "other.pt", torch.device("cpu"))


def test_weights_that_do_not_fit_are_listed(tmp_path):
    layer = torch.nn.Linear(2, 3)
    with pytest.raises(UserError, match=r"lacks bias; it has the unknown keys offset"):
        load_state(layer, {"weight": torch.zeros(3, 2), "offset": torch.zeros(3)}, tmp_path)
    with pytest.raises(UserError, match="size mismatch for weight"):
        load_state(layer, {"weight": torch.zeros(3, 3), "bias": torch.zeros(3)}, tmp_path)
