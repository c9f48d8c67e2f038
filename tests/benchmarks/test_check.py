"""`benchmarks.check` passes on a sound machine, and each of its checks can fail."""

import importlib
import json
import sys
from types import SimpleNamespace

import numpy as np
import torch

from benchmarks.check import check_machine
from benchmarks.checking import agreement, machine
from benchmarks.checking.findings import CheckRecord, Finding
from benchmarks.checking.resuming import check_resuming
from benchmarks.profiling import meters
from common.inference.predictor import People
from common.runtime.device import choose_runtime
from common.training.trainer import Trainer
from tests.helpers import ROOT, TINY, call


def test_a_sound_machine_passes_and_no_files_are_left(tmp_path, monkeypatch):
    monkeypatch.setattr(agreement, "DRAWS", 1)
    monkeypatch.setattr(machine, "MAX_TIMED_STEPS", 1)
    record = check_machine(["source-only"], "small", TINY, tmp_path)
    assert record.ok, record.checks
    assert [finding.name for finding in record.checks] == ["device", "source-only", "stop and resume", "small step"]
    assert torch.__version__.startswith(record.versions["torch"]) and record.checks[-1].figures["peak_memory_gb"] > 0.1
    assert not list(tmp_path.iterdir())


def test_a_check_that_raises_fails_the_command_and_stops_no_other(tmp_path, monkeypatch, capsys):
    def broken(_name):
        raise RuntimeError("no kernel image is available")

    monkeypatch.setattr(agreement, "check_method", broken)
    for passing in ("resuming.check_resuming", "machine.check_speed"):
        monkeypatch.setattr(f"benchmarks.checking.{passing}", lambda *_, **__: Finding(ok=True, summary="Fine"))
    status, output, _ = call("check", ["--method", "daps", "--out", tmp_path], monkeypatch, capsys)
    assert status == 1 and "FAILED  daps" in output and "no kernel image" in output
    status, output, _ = call("check", ["--method", "daps", "--out", tmp_path, "--json"], monkeypatch, capsys)
    record = CheckRecord.load(tmp_path / "check.json")
    assert status == 1 and [finding.ok for finding in record.checks] == [True, False, True, True]
    assert record.model_dump(mode="json") == json.loads(output) and str(ROOT) not in output


def test_a_device_whose_gradients_are_wrong_is_found_out(monkeypatch):
    rehearsals = []

    class FaultyOnDevice(agreement.Rehearsal):
        def __init__(self, setup):
            super().__init__(setup)
            if not rehearsals:
                self.method.detector.rpn.conv.weight.register_hook(lambda gradient: 100 * gradient)
            rehearsals.append(self)

    monkeypatch.setattr(agreement, "Rehearsal", FaultyOnDevice)
    monkeypatch.setattr(agreement, "DRAWS", 1)
    finding = agreement.check_method("source-only")
    assert not finding.ok and finding.figures["loss_error"] < 1e-3 and finding.figures["gradient_error"] > 0.05


def test_dsca_is_not_taken_for_a_fault_of_the_device():
    """Its filters normalise one vector for each image, which magnifies rounding if the images are few or alike."""
    assert agreement.check_method("dsca").figures["gradient_error"] < 0.01


def test_detections_match_only_in_box_score_and_embedding():
    boxes = np.arange(16, dtype=np.float32).reshape(4, 4) * 10
    expected = People(boxes, np.full(4, 0.5, np.float32), np.eye(4, dtype=np.float32))
    people = People(boxes + 0.1, expected.scores.copy(), expected.embeddings.copy())
    assert agreement.matching_share(people, expected) == 1
    people.boxes[0, 0] += 1
    people.scores[1] = 0.6
    people.embeddings[2] *= -1
    assert agreement.matching_share(people, expected) == 0.25


def test_a_resumption_that_loses_the_optimisers_state_is_found_out(tmp_path, monkeypatch):
    monkeypatch.setattr(Trainer, "load_state_dict", lambda *_: None)
    finding = check_resuming(tmp_path)
    assert not finding.ok and "other weights" in finding.summary


def test_peak_memory_is_read_on_windows_without_the_resource_module(monkeypatch):
    runtime = choose_runtime()
    process = SimpleNamespace(memory_info=lambda: SimpleNamespace(peak_wset=2.5e9))
    monkeypatch.setitem(sys.modules, "resource", None)
    monkeypatch.setitem(sys.modules, "psutil", SimpleNamespace(Process=lambda: process))
    importlib.reload(meters)
    monkeypatch.setattr(meters, "sys", SimpleNamespace(platform="win32"))
    assert meters.peak_memory_gb(runtime) == 2.5
