"""What a sweep settles and estimates before its first run."""

import json

import pytest
import timm

from benchmarks.runs.execution import run_job
from benchmarks.sweeps import running
from benchmarks.sweeps.estimate import ModelSize, Pace, estimate_disk_bytes
from benchmarks.sweeps.planning import PlannedRun
from tests.helpers import call, tiny_job


def test_the_time_is_that_of_every_step_and_every_pass_over_images(pair):
    """There are 6 training and 4 test images, and 3 epochs of 2 steps on 2 images, of which the first is early."""
    pace, job = Pace(early_step=1, late_step=100, inference=10_000), tiny_job("daps", pair)
    assert pace.seconds(job) == 2 * 2 + 100 * 4 * 2 + 10_000 * (6 + 2 * 6 + 4)
    assert pace.seconds(job, steps_done=2) == 100 * 4 * 2 + 10_000 * (2 * 6 + 4)
    assert pace.seconds(tiny_job("source-only", pair)) == 6 * 2 + 10_000 * (6 + 4)


def test_the_disk_space_is_that_of_real_files(pair, tmp_path):
    job = tiny_job("daps", pair, epochs=2, steps_per_epoch=1)
    run_job(job, tmp_path / "runs", warm_ups=tmp_path / "shared")
    finished, shared = (
        sum(path.stat().st_size for path in (tmp_path / name).rglob("*")) for name in ("runs", "shared")
    )
    assert ModelSize.measure(job).finished_run_bytes(job) == pytest.approx(finished, rel=0.02)
    runs = [PlannedRun(job, [], tmp_path, pretraining="the same")] * 3
    assert estimate_disk_bytes(runs) == pytest.approx(3 * finished + 2 * shared, rel=0.05)


def test_a_dry_run_for_slurm_needs_no_gpu_and_gives_the_disk_space(pair, tmp_path, monkeypatch, capsys):
    flags = ["--method", "source-only", "--source", pair[0], "--target", pair[1], "--out", tmp_path, "--json"]
    status, output, _ = call("sweep", [*flags, "--dry-run", "--slurm"], monkeypatch, capsys)
    estimate = json.loads(output)
    assert status == 0 and estimate["estimated_seconds"] is None
    assert 0.6e9 < estimate["estimated_disk_bytes"] < 1e9  # two runs of 0.2 GB, and one checkpoint of twice that


def test_a_login_node_fetches_the_weights_before_it_submits(pair, tmp_path, monkeypatch, capsys):
    events, create_model = [], timm.create_model

    def create_offline(name, pretrained=False, **options):
        if pretrained:
            events.append(f"fetched {name}")
        return create_model(name, **options)

    def submit(commands, *_):
        events.append(f"submitted {len(commands)}")
        return ["not run"] * len(commands)

    monkeypatch.setattr(timm, "create_model", create_offline)
    monkeypatch.setattr(running, "run_on_slurm", submit)
    flags = ["--method", "daps", "--source", pair[0], "--target", pair[1], "--out", tmp_path, "--slurm"]
    call("sweep", flags, monkeypatch, capsys)
    assert events == ["fetched resnet50.tv_in1k", "submitted 2"]
