"""The Python API, its page in the docs, and the loggers."""

import functools
import json
import re
import sys
import types

import numpy as np
import pytest

from benchmarks import api
from common.data.builtin import PAIR
from common.data.builtin.render import render_dataset
from tests.helpers import QUICK, ROOT, TINY, stopped_at_first_checkpoint, tiny_flags


def train(pair, out, **options):
    return api.train("source-only", *pair, recipe="small", out=out, **TINY | QUICK | options)


def test_the_examples_in_the_docs_run_as_the_cells_of_a_notebook(pair, tmp_path, monkeypatch):
    render_dataset(PAIR[1], tmp_path / "data/campus", seed=1, splits={"train": (20, 2), "test": (5, 2)})
    (tmp_path / "data/town").symlink_to(pair[0])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(api, "train", functools.partial(api.train, **TINY | QUICK))
    monkeypatch.setitem(sys.modules, "__main__", notebook := types.ModuleType("__main__"))
    for cell in re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL):
        exec(cell, vars(notebook))

    assert list(notebook.run.curve["step"]) == [1, 2]
    assert notebook.run.metrics.items() <= notebook.again.items()
    assert notebook.scores["true_boxes"]
    titles = dict(zip(notebook.runs["title"], notebook.runs["folder"], strict=True))
    assert titles == {"DAPS": str(notebook.run.folder), "Half the re-ID loss": str(notebook.mine.folder)}
    assert notebook.losses.reid.keys() == {1, 2}


def test_the_api_and_the_command_make_the_same_run(pair, tmp_path, run_command):
    run = train(pair, tmp_path, seed=np.int64(1), epochs=1)
    _, output, log = run_command(*tiny_flags("source-only", pair, tmp_path, seed=1, **QUICK | {"epochs": 1}), "--json")
    assert "Already finished" in log
    assert json.loads(output)["runs"][0]["folder"] == str(run.folder)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epoch": 3}, "no setting --epoch. Did you mean --epochs?"),
        ({"recipe": "smal"}, "unknown recipe 'smal'"),
        ({"method": dict}, "neither a method's name nor a subclass"),
        ({"source": None}, "learns from a labelled source"),
        ({"logger": "tensorflow"}, "unknown logger 'tensorflow'"),
        ({"logger": api.Logger}, "instance"),
    ],
)
def test_a_mistake_is_raised_before_anything_is_written(options, message, pair, tmp_path):
    with pytest.raises(api.UserError, match=re.escape(message)):
        api.train(**{"method": "daps", "source": pair[0], "target": pair[1], "recipe": "small"} | options, out=tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_logger_that_fails_costs_no_training(pair, tmp_path, caplog):
    class Unreachable(api.Logger):
        def log(self, step, values):
            raise ConnectionError

    assert train(pair, tmp_path, logger=Unreachable(), epochs=1).metrics
    assert caplog.text.count("Unreachable failed, and the run goes on without it") == 1


def test_mlflow_gets_one_run_however_often_it_is_resumed(pair, tmp_path, monkeypatch):
    mlflow = pytest.importorskip("mlflow")
    pytest.importorskip("alembic")  # for its local database
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    with stopped_at_first_checkpoint():
        train(pair, tmp_path, logger="mlflow")
    run = train(pair, tmp_path, logger="mlflow")

    client = mlflow.MlflowClient()
    (logged,) = client.search_runs([client.get_experiment_by_name("person-search").experiment_id])
    assert (logged.info.status, logged.data.params["epochs"]) == ("FINISHED", "2")
    assert logged.data.metrics["test/AP"] == run.metrics["AP"]
    entries = [json.loads(line) for line in (run.folder / "log.jsonl").read_text().splitlines()]
    losses = [(entry["step"], entry["source/reid"]) for entry in entries if entry["kind"] == "step"]
    history = client.get_metric_history(logged.info.run_id, "step/source/reid")
    assert [(point.step, point.value) for point in history] == losses
    assert len(losses) == 2


def test_weights_and_biases_gets_the_run_offline(pair, tmp_path, monkeypatch):
    wandb = pytest.importorskip("wandb")
    for name in ("WANDB_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR", "WANDB_CACHE_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    try:
        train(pair, tmp_path, logger="wandb", epochs=1)
    finally:
        wandb.teardown()
    (file,) = tmp_path.glob("wandb/offline-run-*/*.wandb")
    content = file.read_bytes()
    assert all(name in content for name in (b"step/source/reid", b"test/mAP", b"test_resnet"))
