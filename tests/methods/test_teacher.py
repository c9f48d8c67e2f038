import copy

import pytest
import torch
from torch.testing import assert_close

from benchmarks.runs.execution import run_job
from common.inference.passes import Inference
from common.runtime.streams import Streams
from common.training.teacher import Teacher
from common.training.trainer import Trainer
from methods.daps import DAPS
from tests.helpers import TINY_ADAPTIVE, differing, ready_to_step, saved_state, snapshot, tiny_job


class Taught(DAPS):
    def __init__(self, config, network, streams):
        super().__init__(config, network, streams)
        self.teacher = Teacher(self.detector, momentum=0.15)


class CopiedByHand(DAPS):
    def __init__(self, config, network, streams):
        super().__init__(config, network, streams)
        self.teacher = copy.deepcopy(self.detector).requires_grad_(False)

    def finish(self, epoch):
        self.detector.load_state_dict(self.teacher.state_dict())


def job_of(method, pair, **changes):
    return tiny_job(f"{__name__}:{method.__name__}", pair, **TINY_ADAPTIVE | changes)


def test_the_teacher_is_the_running_average_of_the_steps_that_were_applied(pair):
    trainer, source, target = ready_to_step(job_of(Taught, pair, start_epoch=0))
    method, average = trainer.method, None
    for step, momentum in enumerate([0, 0.1, 0.15]):
        assert trainer.step(source, target, Streams(step), 1e-3).applied
        student = {key: value for key, value in snapshot(method.detector).items() if value.is_floating_point()}
        average = {key: torch.lerp(value, (average or student)[key], momentum) for key, value in student.items()}
    taught = snapshot(method.teacher.detector)
    assert_close({key: taught[key] for key in average}, average)
    assert not any(module.training for module in method.train().teacher.modules())

    target.images.fill_(torch.nan)
    assert not trainer.step(source, target, Streams(9), 1e-3).applied
    assert not differing(taught, snapshot(method.teacher.detector))


def test_the_teacher_labels_is_scored_and_resumes(pair, tmp_path, monkeypatch):
    detect, labellers = Inference.detect, []

    def noting_the_labeller(inference, *arguments):
        labellers.append(any(parameter.requires_grad for parameter in inference.detector.parameters()))
        return detect(inference, *arguments)

    monkeypatch.setattr(Inference, "detect", noting_the_labeller)
    record = run_job(job_of(Taught, pair), tmp_path / "unbroken")
    state = saved_state(tmp_path / "unbroken")
    assert labellers == [False, False]
    assert record.evaluation.bn_branch == "target"
    assert all(torch.equal(state[key], state[f"teacher.{key}"]) for key in state if key.startswith("detector."))

    step = Trainer.step
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "step", lambda self, *given: step(self, *given[:4], self.method.teacher.steps == 2))
        run_job(job_of(Taught, pair), tmp_path / "resumed")
    run_job(job_of(Taught, pair), tmp_path / "resumed")
    assert not differing(state, saved_state(tmp_path / "resumed"))


def test_a_teacher_made_by_hand_is_scored_with_the_targets_branch(pair, tmp_path):
    assert run_job(job_of(CopiedByHand, pair, epochs=2, steps_per_epoch=1), tmp_path).evaluation.bn_branch == "target"
