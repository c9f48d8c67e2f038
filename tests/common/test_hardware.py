"""Machines with and without a usable GPU, as torch and a stand-in for nvidia-smi describe them."""

import os
import subprocess
import sys
from dataclasses import replace

import pytest
import torch

from benchmarks.profiling.rehearsal import Rehearsal
from common.inference.complexity import saved_activations
from common.runtime import cuda
from common.runtime.errors import UserError
from common.runtime.streams import Streams
from common.training import hardware
from tests.helpers import ROOT, call, differing, ready_to_step, snapshot, tiny_job


@pytest.fixture
def machine_with(tmp_path, monkeypatch):
    """A machine with this card, and a build of torch for CUDA 13, whose oldest kernels are Turing's."""

    def install(card, driver, capability, available=False, build="13.0"):
        program = tmp_path / "nvidia-smi"
        program.write_text(f"#!/bin/sh\necho '{card}, {driver}, {capability}'\n")
        program.chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
        monkeypatch.setattr(torch.version, "cuda", build)
        monkeypatch.setattr(torch._C, "_cuda_getArchFlags", lambda: "sm_75 sm_80 sm_120 compute_120", raising=False)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: available)
        monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: capability >= 8)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: divmod(round(10 * capability), 10))

    return install


@pytest.mark.parametrize(
    ("machine", "cause"),
    [
        (("NVIDIA A100", "535.104.05", 8.0), "needs driver 580 or newer, and this one is 535.104.05"),
        (("Tesla V100", "580.65.06", 7.0, True), "compute capability 7.0 is too old"),
        (("NVIDIA A100", "580.65.06", 8.0, False, None), "built without CUDA"),
    ],
)
def test_a_gpu_that_torch_cannot_use_is_refused_with_its_cure(machine_with, machine, cause):
    machine_with(*machine)
    with pytest.raises(UserError, match=f"{cause}.*pip install .*cu126"):
        hardware.require_hardware("paper", named=True)
    hardware.require_hardware("small", named=True)


def test_a_usable_gpu_and_one_that_is_hidden_on_purpose_are_no_fault(machine_with, monkeypatch):
    machine_with("Tesla T4", "580.65.06", 7.5, available=True)
    assert cuda.is_usable() and cuda.fault() is None
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert "Tesla T4" in cuda.fault()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert cuda.fault() is None
    hardware.require_hardware("paper", named=True)


@pytest.mark.parametrize("command", ["run", "sweep"])
def test_a_cpu_does_not_train_the_paper_recipe_unasked(command, pair, tmp_path, monkeypatch, capsys):
    flags = ["--method", "daps", "--source", pair[0], "--target", pair[1], "--out", tmp_path / "runs"]
    status, _, error = call(command, flags, monkeypatch, capsys)
    assert status == 2 and "--recipe medium" in error and "--recipe paper" in error
    assert not (tmp_path / "runs").exists()


def test_a_gpu_recomputes_as_little_as_its_memory_allows(pair, monkeypatch):
    """The answer is checked against what a whole step saves, on square images as the worst batch has them."""
    sizes = {"backbone": "resnet18", "short_side": 256, "long_side": 256, "batch_size": 1}
    setup = tiny_job("daps", pair, precision="fp32", **sizes).setup
    rehearsal = Rehearsal(setup)
    rehearsal.skip_to_pseudo_labels()
    detector = rehearsal.method.detector
    with saved_activations(rehearsal.method) as saved:
        rehearsal.step()
    whole_step, before = sum(saved.values()), snapshot(detector)

    monkeypatch.setattr(hardware, "RESERVE_BYTES", 0)
    choices = [
        hardware.stages_to_recompute(detector, setup.training, setup.runtime, share * whole_step)
        for share in (2, 1, 0.1)
    ]
    assert choices[0] == 0 and choices[1] > 0 and choices[2] == 3
    assert not differing(before, snapshot(detector))

    monkeypatch.setattr(cuda, "free_memory", lambda _: 80e9)
    monkeypatch.setattr(hardware, "stages_to_recompute", lambda *arguments: 1 if arguments[-1] == 80e9 else None)
    gpu, unset = replace(setup.runtime, device=torch.device("cuda")), replace(setup.execution, recomputed_stages=None)
    for runtime, execution, stages in [(gpu, unset, 1), (setup.runtime, unset, 3), (gpu, setup.execution, 0)]:
        hardware.plan_recomputation(detector, setup.training, execution, runtime)
        assert detector.backbone.recomputed_stages == stages


def test_recomputing_changes_neither_a_runs_identity_nor_its_weights(pair):
    jobs = [tiny_job("daps", pair, recomputed_stages=stages, start_epoch=0) for stages in (0, 3)]
    assert jobs[0].identity == jobs[1].identity
    states = []
    for job in jobs:
        trainer, source, target = ready_to_step(job)
        assert trainer.step(source, target, Streams(0), rate=0.01).applied
        states.append(snapshot(trainer.method))
    assert not differing(*states)


@pytest.mark.parametrize(("chosen", "expected"), [({}, "PASSIVE 3000"), ({"OMP_WAIT_POLICY": "ACTIVE"}, "ACTIVE None")])
def test_idle_threads_sleep_unless_the_user_chose_otherwise(chosen, expected):
    environment = {name: value for name, value in os.environ.items() if "OMP_" not in name} | chosen
    code = "import os, benchmarks.run; print(os.getenv('OMP_WAIT_POLICY'), os.getenv('GOMP_SPINCOUNT'))"
    assert (
        subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, env=environment, text=True).strip() == expected
    )
