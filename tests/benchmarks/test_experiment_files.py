"""From an experiment file to its runs, its table and its plot."""

import csv
import json
import os
import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.evaluate import evaluate_predictions
from benchmarks.report import report
from benchmarks.runs.records import Record
from benchmarks.runs.scoring import Scoring
from common.data.builtin.render import render_dataset
from common.data.formats.recognition import open_dataset
from common.evaluation.predictions import Predictions
from tests.benchmarks.made_up import empty_figure, made_up
from tests.helpers import call

METHOD = """
from dataclasses import dataclass
from common.settings import setting
from methods.daps import DAPS, DAPSConfig

@dataclass(frozen=True)
class MyConfig(DAPSConfig):
    sharpness: float = setting(1.0, "how sharp it is", gt=0)

class Mine(DAPS):
    Config = MyConfig
"""
FILE = """
title = "Ours against DAPS"
source = "data/day"
target = "data/night"
both = true
recipe = "small"
seeds = 2

[settings]
epochs = 10
weights = "none"

[[rows]]
label = "DAPS"
method = "daps"

[[rows]]
label = "Ours"
method = "my_idea:Mine"
settings = { hard_negatives = false }
grid = { sharpness = [2, 4] }

[[rows]]
label = "A rival"
predictions = { night = "rival.npz" }

[[claims]]
text = "Ours wins"
better = "Ours, sharpness = 4"
worse = "DAPS"
"""


@pytest.fixture
def folder(pair, tmp_path, monkeypatch):
    """A researcher's folder, which is not the working directory."""
    folder = tmp_path / "my idea"
    for dataset in pair:
        shutil.copytree(dataset, folder / "data" / dataset.name)
    (folder / "my_idea.py").write_text(METHOD)
    (folder / "ours.toml").write_text(FILE)
    protocol, rng = open_dataset(pair[1]).protocol(), np.random.default_rng(0)
    boxes = np.concatenate([scene.boxes for scene in protocol.scenes])
    images = np.repeat(np.arange(len(protocol.scenes)), [len(scene.boxes) for scene in protocol.scenes])
    embeddings = [np.eye(8)[rng.integers(8, size=count)] for count in (len(boxes), len(protocol.queries))]
    names = np.array([frame.name for frame in protocol.frames])
    Predictions(names, images, boxes, np.ones(len(boxes)), *embeddings).save(folder / "rival.npz")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("PYTHONPATH", os.environ.get("PYTHONPATH", ""))
    yield folder
    sys.modules.pop("my_idea", None)


@pytest.fixture
def sweep(folder, monkeypatch, capsys):
    """Call `sweep` on the file. In place of training, each run gets a record with an mAP of 30 + sharpness + seed."""
    from benchmarks.sweeps import planning

    plans, plan_sweep = [], planning.plan_sweep

    def record_in_place_of_training(commands, logs, gpus):
        for run in plans[-1].runs:
            if run.command in commands and not sweep.loses(run):
                job, sharpness = run.job, run.job.settings.get("sharpness", 0)
                record = made_up(job.setup.name, 30 + sharpness + job.seed, 1, noise=0)[0]
                count = len({query.identity for query in job.protocol.queries})
                scores = {"identity_ap": [record.metrics.mAP] * count, "identity_queries": [1] * count}
                fields = {name: getattr(job, name) for name in ("identity", "seed", "data", "code", "target_pool")}
                fields |= {"source": job.source.name, "target": job.target.name, "config": job.settings}
                fields |= {"evaluation": record.evaluation.model_copy(update=scores)}
                record.model_copy(update=fields).save(run.folder / "record.json")
        sweep.started += commands
        return [None] * len(commands)

    def sweep(*flags):
        sweep.started = []
        return call("sweep", [folder / "ours.toml", *flags], monkeypatch, capsys)

    sweep.loses, sweep.figures = lambda run: False, {}
    monkeypatch.setattr(planning, "plan_sweep", lambda *arguments: plans.append(plan_sweep(*arguments)) or plans[-1])
    monkeypatch.setattr("benchmarks.sweep.plan_sweep", planning.plan_sweep)  # `suite` finds `sweep` imported already
    monkeypatch.setattr("benchmarks.sweeps.running.run_locally", record_in_place_of_training)
    monkeypatch.setattr("benchmarks.sweeps.preparation.fetch_weights", lambda setups: None)
    monkeypatch.setattr(
        "benchmarks.reporting.outputs.draw",
        lambda figure, stem: sweep.figures.update({stem.name: figure}) or empty_figure(figure, stem),
    )
    return sweep


def rows(path):
    return {(row["setting"].split(" (")[0], row["method"]): row for row in csv.DictReader(path.open())}


def test_a_file_gives_its_table_plot_and_claims_and_report_needs_only_the_runs(sweep, folder, tmp_path):
    status, out, _ = sweep()
    assert status == 0 and out.endswith("12 of 12 runs finished\n")
    assert "--no-hard-negatives" in sweep.started[1] + sweep.started[2] and "10" in sweep.started[0]
    rival = evaluate_predictions(folder / "data/night", folder / "rival.npz", Scoring())["mAP"]
    written = {suffix: (tmp_path / f"runs/tables/ours.{suffix}").read_text() for suffix in ("md", "tex", "csv")}
    shutil.rmtree(folder)
    report(tmp_path / "runs", tmp_path / "again")
    assert written == {suffix: (tmp_path / f"again/ours.{suffix}").read_text() for suffix in written}

    table = rows(tmp_path / "again/ours.csv")
    ours = table["night to day", "Ours, sharpness = 4"]
    assert (ours["mAP"], ours["seeds"], ours["mAP difference, low"]) == ("34.5", "2", "4.0")
    assert float(table["day to night", "A rival"]["mAP"]) == pytest.approx(rival, abs=1e-3)
    assert float(table["day to night", "A rival"]["mAP difference, mean"]) == pytest.approx(rival - 30.5, abs=0.02)
    assert (table["day to night", "DAPS"]["seeds"], table["night to day", "A rival"]["seeds"]) == ("2", "0")
    assert written["tex"].count(r"\begin{table}") == 1
    panel = sweep.figures["ours"].panels[0]
    np.testing.assert_allclose(panel.series["Ours"], [(2, 32.5, 0.5**0.5), (4, 34.5, 0.5**0.5)])
    assert panel.levels == {"DAPS": pytest.approx((30.5, 0.5**0.5)), "A rival": pytest.approx((rival, 0))}
    assert "supported" in (tmp_path / "again/ours-claims.csv").read_text()


def test_flags_override_the_file_and_a_row_that_they_change_says_so(sweep, tmp_path):
    assert sweep("--seeds", 1, "--no-both", "--epochs", 7, "--sharpness", 3)[0] == 0
    assert [command[command.index("--epochs") + 1] for command in sweep.started] == ["7", "7"]
    table = rows(tmp_path / "runs/tables/ours.csv")
    assert [label for _, label in table] == ["DAPS", "Ours (--sharpness 3)", "A rival"]


def test_a_run_that_leaves_no_record_fails_the_sweep_and_a_damaged_one_is_made_again(sweep, tmp_path):
    sweep.loses = lambda run: run.job.setup.name == "daps"
    status, out, _ = sweep("--seeds", 1, "--no-both")
    assert status == 1 and "2 of 3 runs finished" in out and "changed during the sweep" in out
    sweep.loses = lambda run: False
    damaged = next((tmp_path / "runs").rglob("record.json"))
    damaged.write_text("{")
    status, out, _ = sweep("--seeds", 1, "--no-both", "--json")
    assert (status, len(sweep.started)) == (0, 2) and all(run["finished"] for run in json.loads(out)["runs"])
    assert Record.load(damaged)


def test_the_table_follows_the_last_sweep_and_never_shows_runs_on_data_that_has_changed(sweep, folder, tmp_path):
    sweep("--seeds", 1, "--no-both")
    source = next((folder / "data/day").rglob("*train*.json"))
    content = json.loads(source.read_text())
    source.write_text(json.dumps(content | {"annotations": content["annotations"][1:]}))
    sweep.loses = lambda run: run.job.setup.name == "daps"
    sweep("--seeds", 1, "--no-both")
    daps = rows(tmp_path / "runs/tables/ours.csv")["day to night", "DAPS"]
    assert daps["mAP"] == "" and "1 older run" in daps["left out"]


OURS, RIVAL = 'row 2 ("Ours")', 'row 3 ("A rival")'


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("hard_negatives", "hard_negative", f"{OURS}, settings.hard_negative: my_idea:Mine has no such setting. Did"),
        ("= false", '= "no"', f"{OURS}, settings.hard_negatives: it must be true or false"),
        ("= false", "= False", "row 2, 'settings = { hard_negatives = False }': not valid TOML"),
        ("hard_negatives = false", "radius = [0.3, 0.4]", f"{OURS}, settings.radius: it takes one value"),
        ("hard_negatives = false", 'weights = "absent.pt"', f"{OURS}, settings.weights: "),
        ("[2, 4]", "[4, -2]", f"{OURS}, grid.sharpness: --sharpness -2"),
        ("[2, 4]", "4", f"{OURS}, grid.sharpness: Input should be a valid list"),
        ("[2, 4]", "[4, 4]", f"{OURS}, grid.sharpness: it lists 4 twice"),
        ("grid =", "gird =", f"{OURS}, gird: there is no such key. Did you mean grid?"),
        ("my_idea:Mine", "my_idea:Mien", f"{OURS}, method: cannot import"),
        ('method = "daps"', 'method = "dpas"', 'row 1 ("DAPS"), method: unknown method'),
        ('method = "daps"', "", 'row 1 ("DAPS"), give either the key method or the key predictions'),
        ('label = "A rival"', 'label = "DAPS"', 'row 3 ("DAPS"), label: row 1 is called "DAPS" too'),
        ("{ night", "{ nihgt", f"{RIVAL}, predictions.nihgt: no target has this name. Did you mean night?"),
        ("rival.npz", "absent.npz", f"{RIVAL}, predictions.night: "),
        ('"rival.npz"', '["rival.npz", "rival.npz"]', "so they are not another seed"),
        ("epochs = 10", "epoch = 10", "[settings] epoch: no row's method has this setting. Did you mean epochs?"),
        ("epochs = 10", "epochs = 0", 'row 1 ("DAPS"), [settings] epochs: --epochs 0'),
        ("epochs = 10", "eval_every = 1", 'row 1 ("DAPS"), [settings] eval_every: '),
        ("epochs = 10", "seeds = 3", "[settings] seeds: no row's method has this setting. Put it at the top"),
        ("seeds = 2", "seeds = 0", "seeds: Input should be greater than or equal to 1"),
        ("seeds = 2", 'protocol = "all-camera"', "protocol: "),
        ('"data/night"', '"night"', "target: "),
        ('"data/day"', '["data/day", "data/night"]', "both: running both ways needs exactly one source"),
        ('worse = "DAPS"', 'worse = "DASP"', 'claim 1, worse: no row is called "DASP". Did you mean DAPS?'),
    ],
)
def test_a_mistake_names_the_row_and_the_key_before_any_run(right, wrong, message, sweep, folder, tmp_path):
    (folder / "ours.toml").write_text(FILE.replace(right, wrong))
    status, out, err = sweep("--seeds", 1)
    assert (status, out) == (2, "") and not (tmp_path / "runs").exists()
    assert err.splitlines()[-1].startswith(f"error: {folder / 'ours.toml'}: ") and message in err


def test_several_sources_are_pooled_for_each_run(sweep, folder):
    render_dataset("synthetic-day", folder / "data/more", seed=1, splits={"train": (4, 2), "test": (4, 2)})
    (folder / "ours.toml").write_text(
        FILE.replace('"data/day"', '["data/day", "data/more"]').replace("both = true", "")
    )
    status, out, _ = sweep("--seeds", 1)
    first = sweep.started[0]
    assert first[first.index("--source") + 1 : first.index("--target")] == [
        str(folder / "data" / name) for name in ("day", "more")
    ]
    assert status == 0 and "day+more to night" in out and out.endswith("3 of 3 runs finished\n")


def test_the_suite_measures_the_cost_of_each_method_with_the_shared_settings(sweep, folder, monkeypatch, capsys):
    measured = []
    monkeypatch.setattr("benchmarks.cost.measure_costs", lambda variants, *_, **__: measured.extend(variants))
    sweep.started = []
    assert call("suite", [folder / "ours.toml", "--seeds", 1, "--no-both"], monkeypatch, capsys)[0] == 0
    shared = {"epochs": 10, "weights": "none"}
    assert [(each.method, each.settings) for each in measured] == [("daps", shared), ("my_idea:Mine", shared)]


def test_a_file_saved_on_windows_reads_the_same(folder):
    from benchmarks.sweeps.experiment_files import open_experiment_file

    plain = open_experiment_file(folder / "ours.toml")
    (folder / "windows.toml").write_bytes(FILE.replace("\n", "\r\n").encode("utf-8-sig"))
    assert replace(open_experiment_file(folder / "windows.toml"), file=plain.file) == plain


def test_a_module_that_hides_the_one_beside_the_file_is_refused(sweep, tmp_path):
    (tmp_path / "my_idea.py").write_text(METHOD)
    sys.path.insert(0, str(tmp_path))
    status, _, err = sweep()
    assert status == 2 and "hides" in err
