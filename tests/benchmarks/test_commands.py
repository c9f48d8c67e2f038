"""The commands, as a user calls them."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from benchmarks.runs.execution import run_job
from common.evaluation.predictions import Predictions
from common.runtime.stopping import INTERRUPTED
from common.settings import as_flags
from tests.helpers import ROOT, TINY, call, command, differing, saved_state, tiny_flags, tiny_job


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run --method dasp", "unknown method 'dasp'. Choose from source-only, "),
        ("run --method json:JSONDecoder", "not a subclass"),
        ("run", "required: --method"),
        ("run --method daps --epoch 3", "unrecognized arguments: --epoch 3"),
        ("run --method daps --attention cbam", "unrecognized arguments: --attention"),
        ("run --method daps --epochs 0", "--epochs 0: Input should be greater than or equal to 1"),
        ("run --method daps --learning-rate fast", "--learning-rate fast: Input should be a valid number"),
        ("run --method daps --source {day}", "both --source and --target"),
        ("run --method daps --source {day} --target nowhere", "nowhere: no such folder"),
        ("run --method daps --source {day} --target {night} --recipe small --protocol gallery-50", "no protocol"),
        (
            "run --method daps --source {day} --target {night} --recipe small --weights gone.pth",
            "gone.pth: cannot read",
        ),
        ("evaluate --data {day} --predictions gone.npz", "gone.npz: cannot read"),
        ("evaluate --data {day} --predictions {day}/test.json", "test.json: not a valid predictions file"),
        ("evaluate --data {day} --checkpoint {day}/test.json", "test.json: the checkpoint is truncated"),
        ("sweep table9", "unknown experiment 'table9'"),
        ("sweep --method oracle --radius 0.4", "none of these methods has the setting --radius"),
        ("report --runs {day}", "no finished run"),
        ("cost --repeats 0", "at least 1"),
    ],
)
def test_a_mistake_gets_one_message(line, message, pair, monkeypatch, capsys):
    name, *arguments = (word.format(day=pair[0], night=pair[1]) for word in line.split())
    status, out, err = call(name, arguments, monkeypatch, capsys)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


def test_running_out_of_memory_gets_one_message(pair, monkeypatch, capsys):
    monkeypatch.setattr(Predictions, "load", lambda _: bytearray(2**60))
    status, _, error = call("evaluate", ["--data", pair[0], "--predictions", "large.npz"], monkeypatch, capsys)
    assert (status, error) == (2, "error: out of memory.\n")


def test_the_paper_recipe_is_the_default_for_own_data_and_must_be_named_on_a_cpu(pair, monkeypatch, capsys):
    arguments = ["--method", "daps", "--source", pair[0], "--target", pair[1], "--protocol", "none"]
    assert "ask for it by name: --recipe paper" in call("run", arguments, monkeypatch, capsys)[2]
    assert "has no protocol 'none'" in call("run", [*arguments, "--recipe", "paper"], monkeypatch, capsys)[2]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_signalled_run_resumes_to_the_same_weights(number, pair, tmp_path):
    changes = {"steps_per_epoch": 4, "workers": 1}
    flags = tiny_flags("fous", pair, tmp_path / "broken", **changes)
    words = [sys.executable, "-m", "benchmarks.run", *flags]
    with subprocess.Popen(words, cwd=ROOT, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        next(line for line in process.stderr if line.startswith("Labelled"))
        time.sleep(0.2)
        os.killpg(process.pid, number)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == (INTERRUPTED if number == signal.SIGINT else -number)
    done = command("run", *flags, "--json")
    assert "Resuming at step" in done.stderr
    unbroken = run_job(tiny_job("fous", pair, **changes), tmp_path / "unbroken")
    assert json.loads(done.stdout)["runs"][0]["metrics"] == unbroken.metrics.model_dump()
    assert not differing(saved_state(tmp_path / "broken"), saved_state(tmp_path / "unbroken"))


def test_a_sweep_outlives_a_failure_skips_what_is_done_and_feeds_the_report(pair, tmp_path, monkeypatch, capsys):
    out = tmp_path / "my runs; $HOME"
    flags = ["--method", "source-only", "--source", pair[0], "--target", pair[1], "--recipe", "small", "--out", out]
    flags += as_flags(TINY | {"epochs": 1})
    first, _ = json.loads(call("sweep", [*flags, "--dry-run", "--json"], monkeypatch, capsys)[1])["runs"]
    Path(first["folder"]).mkdir(parents=True)
    Path(first["folder"], "checkpoint.pt").write_text("damaged")

    status, summary, _ = call("sweep", flags, monkeypatch, capsys)
    assert (status, summary) == (1, f"1 of 2 runs finished\nfailed (exit status 2): {first['command']}\n")
    listed = call("sweep", [*flags, "--dry-run"], monkeypatch, capsys)[1]
    assert listed == first["command"] + "\n"
    assert str(out) in shlex.split(listed)

    assert "night to day (synthetic)" in call("report", ["--runs", out], monkeypatch, capsys)[1]
    assert "| Source only" in (out / "tables/comparison.md").read_text()


def test_cost_needs_no_dataset_and_prints_one_json_object(tmp_path):
    flags = as_flags(TINY | {"backbone": "resnet18", "long_side": 96, "start_epoch": 1})
    done = command("cost", "--method", "daps", "--repeats", "2", "--json", "--out", tmp_path, *flags)
    cost = json.loads(done.stdout)
    assert {"parameters", "step_gflop", "step_seconds", "inference_seconds", "peak_memory_gb"} <= cost.keys()
    assert {name: len(seconds) for name, seconds in cost["samples"].items()} == dict.fromkeys(
        ["early_step", "labelling", "step", "inference"], 2
    )
    discriminators = (256 + 1) * 512 + 513 + (512 + 256 + 2) * 1024 + 2 * (1025 * 1024 + 1025)
    target_branch = 5 * 2 * 512
    assert cost["parameters"] - cost["inference_parameters"] == discriminators + target_branch
    assert "DAPS" in command("report", "--runs", tmp_path).stdout
