import dataclasses
import json
import shutil

import pytest
import torch

from benchmarks.experiments.catalogue import EXPERIMENTS, STUDY
from benchmarks.experiments.variants import cost_variants
from benchmarks.reporting.matching import has_own_schedule
from benchmarks.runs.execution import run_job
from benchmarks.runs.setup import resolve
from benchmarks.sweeps.planning import plan_sweep
from benchmarks.sweeps.request import SweepRequest
from common.data.batches import load_batches
from common.data.views import View
from common.inference.passes import Inference
from common.runtime.streams import Streams
from common.settings import as_flags
from common.training.recipes import Transfer
from common.training.trainer import Trainer
from methods import METHODS, find_method
from tests.helpers import ADAPTIVE, TINY, call, differing, ready_to_step, saved_state, tiny_job

TRANSFERS = (Transfer(11206, 5704), Transfer(5704, 11206))


@pytest.mark.parametrize("recipe", ["paper", "small"])
def test_each_row_is_another_run_and_a_range_starts_with_the_recipes_value(recipe):
    for transfer in TRANSFERS:
        for name, experiment in EXPERIMENTS.items():
            variants = [variant for variant in experiment.variants if variant.runs_for(recipe, transfer.column)]
            setups = [resolve(variant.method, recipe, transfer, variant.settings) for variant in variants]
            assert len({(setup.name, str(setup.recorded_settings())) for setup in setups}) == len(setups), name
            assert not (experiment.axis and setups[0].changed), name


def test_a_methods_schedule_and_cost_variants_come_from_its_class():
    published = ("source-only", "daps", "ddam", "fous", "dsca", "oracle", "not_importable:Here")
    assert [name for name in published if has_own_schedule(name)] == ["ddam", "fous", "dsca", "not_importable:Here"]
    variants = [(variant.method, variant.settings) for variant in cost_variants(["daps", "fous", "daps"])]
    assert variants == [("daps", {}), ("fous", {}), ("fous", {"keep_source": False})]


@pytest.mark.parametrize(
    ("first", "second", "changes", "steps_left"),
    [("ddam", "ddam", {"feature_bridge": False, "confidence": 0.4}, 4), ("source-only", "source-bn", {}, 0)],
)
def test_a_shared_warm_up_gives_the_same_run(first, second, changes, steps_left, pair, tmp_path, monkeypatch):
    job = tiny_job(second, pair, backbone="test_resnet", **changes)
    alone = run_job(job, tmp_path / "alone")
    run_job(tiny_job(first, pair, backbone="test_resnet"), tmp_path / "first", tmp_path / "warm")
    step, steps = Trainer.step, []
    monkeypatch.setattr(Trainer, "step", lambda *arguments: steps.append(1) or step(*arguments))
    shared = run_job(job, tmp_path / "shared", tmp_path / "warm")
    assert len(steps) == steps_left
    assert (shared.metrics, shared.diagnostics) == (alone.metrics, alone.diagnostics)
    assert not differing(saved_state(tmp_path / "shared"), saved_state(tmp_path / "alone"))
    assert differing(saved_state(tmp_path / "shared"), saved_state(tmp_path / "first"))
    shutil.rmtree(tmp_path)


@pytest.mark.parametrize("method", ADAPTIVE)
def test_late_settings_do_not_reach_a_step_of_the_warm_up(method, pair):
    usual, changes = tiny_job(method, pair), {}
    for field in dataclasses.fields(find_method(method).Config):
        value = getattr(usual.setup.config, field.name)
        if field.metadata["late"] and field.name != "disparity" and not isinstance(value, str):
            changes[field.name] = not value if isinstance(value, bool) else type(value)(value * 0.7)
    states = []
    for job in (usual, tiny_job(method, pair, **changes)):
        assert job.pretraining == usual.pretraining
        trainer, source, target = ready_to_step(job)
        trainer.step(source, target, Streams(0), 1e-3)
        states.append(trainer.method.state_dict())
    assert not differing(*states)


def test_other_networks_seeds_schedules_and_data_share_nothing(pair):
    no_mixer = dict.fromkeys(("memory_bridge", "feature_bridge", "disparity"), False)
    changes = [{}, {"seed": 1}, {"decoupled_nae": False}, no_mixer, {"epochs": 4}, {"target_fraction": 0.5}]
    jobs = [tiny_job("ddam", pair, **change) for change in changes]
    jobs += [tiny_job("ddam", pair[::-1]), *(tiny_job(name, pair) for name in ("daps", "source-only", "oracle"))]
    assert len({job.pretraining for job in jobs}) == len(jobs)


def test_the_oracle_takes_the_source_only_model_of_the_other_direction(pair, tmp_path):
    oracle, source_only = tiny_job("oracle", pair), tiny_job("source-only", pair[::-1])
    assert oracle.pretraining == source_only.pretraining
    alone = run_job(oracle, tmp_path / "alone")
    run_job(source_only, tmp_path / "first", tmp_path / "warm")
    assert run_job(oracle, tmp_path / "shared", tmp_path / "warm").metrics == alone.metrics
    assert not differing(saved_state(tmp_path / "shared"), saved_state(tmp_path / "alone"))


def test_a_sweep_runs_each_warm_up_first_and_once(pair, tmp_path):
    options = {"source": [str(pair[0])], "target": str(pair[1]), "recipe": "small"}
    runs = plan_sweep([SweepRequest(EXPERIMENTS["ddam-table3"]).with_command_line(options, {})], tmp_path).runs
    sharing = [run.pretraining for run in runs if "--warm-ups" in run.command]
    assert (len(runs), len(sharing), len(set(sharing))) == (16, 10, 2)
    assert len({run.job.pretraining for run in runs[:8]}) == 8


def test_a_dry_run_of_the_study_lists_its_runs_and_estimates_their_time(pair, tmp_path, monkeypatch, capsys):
    flags = ["--source", pair[0], "--target", pair[1], "--recipe", "small", "--out", tmp_path / "runs"]
    flags += as_flags(TINY | {"epochs": 6})
    status, out, err = call("sweep", ["study", *flags, "--dry-run", "--json"], monkeypatch, capsys)
    listed = json.loads(out)
    assert status == 0 and listed["estimated_seconds"] > 0 and "they take roughly" in err
    assert {run["command"].split()[4] for run in listed["runs"]} == set(METHODS)
    assert len(listed["runs"]) > 2 * len(STUDY)
    assert not (tmp_path / "runs").exists()


def test_estimated_statistics_are_the_targets_and_nothing_else_moves(pair):
    job = tiny_job("source-bn", pair, precision="fp32")
    detector = job.setup.trainer(0).method.detector
    before = {key: value.clone() for key, value in detector.state_dict().items()}
    Inference(detector, job.setup.runtime).estimate_statistics(job.unlabelled, Streams(0))
    batch = next(load_batches([list(map(View, job.unlabelled))], job.setup.network, job.setup.runtime.device, 0))
    convolution, norm = detector.backbone.stem[:2]
    torch.testing.assert_close(
        (norm.running_var, norm.running_mean), torch.var_mean(convolution(batch.images), (0, 2, 3))
    )
    moved = differing(before, detector.state_dict())
    assert moved == [key for key in before if key.startswith("backbone.") and "running" in key]
