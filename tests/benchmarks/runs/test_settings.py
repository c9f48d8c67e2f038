"""Settings on the command line: their origins, their help, and mistakes in them."""

import dataclasses
import json

import pytest

from benchmarks.runs import setup
from benchmarks.runs.setup import resolve
from common.runtime.errors import UserError
from common.training.config import SHARED_CONFIGS
from common.training.recipes import Transfer
from methods import METHODS, REFERENCE_METHODS, find_method
from methods.baselines import SourceOnly
from tests.helpers import call


def test_a_misspelt_setting_in_a_methods_recipe_is_an_error():
    class Misspelt(SourceOnly):
        @classmethod
        def recipe(cls, recipe, transfer):
            return {"learning_rat": 0.1}

    with pytest.raises(UserError, match=r"recipe small of .*Misspelt sets 'learning_rat'.*Did you mean learning_rate"):
        resolve(Misspelt, "small", Transfer(1, 1), {})


def test_a_misspelt_setting_in_a_shared_recipe_is_an_error(monkeypatch):
    monkeypatch.setattr(setup, "shared_settings", lambda _: {"epoch": 3})
    with pytest.raises(UserError, match="the recipe small sets 'epoch'"):
        resolve("daps", "small", Transfer(1, 1), {})


def test_print_config_gives_each_value_and_its_origin_and_runs_nothing(pair, tmp_path, run_command):
    flags = ["--method", "daps", "--source", pair[0], "--target", pair[1], "--recipe", "small", "--out", tmp_path]
    flags += ["--zooms", 0.5, 1, "--print-config"]
    (run,) = json.loads(run_command(*flags, "--json")[1])["runs"]
    expected = {
        "clip_norm": {"value": 10, "origin": "default"},
        "epochs": {"value": 6, "origin": "recipe small"},
        "start_epoch": {"value": 2, "origin": "recipe small of daps"},
        "zooms": {"value": [0.5, 1], "origin": "command line"},
    }
    assert {name: run["settings"][name] for name in expected} == expected
    assert run["settings"]["precision"]["origin"] == "chosen for this device"
    lines = [" ".join(line.split()) for line in run_command(*flags)[1].splitlines()]
    assert "--zooms 0.5 1.0 command line" in lines
    assert not list(tmp_path.iterdir())


def test_every_setting_has_a_help_text():
    configs = [*SHARED_CONFIGS.values(), *(find_method(name).Config for name in METHODS | REFERENCE_METHODS)]
    fields = [field for config in configs for field in dataclasses.fields(config)]
    assert [field.name for field in fields if len(field.metadata.get("description", "").split()) < 3] == []


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run --method daps --seed 0 --seed=1", "--seed is given twice, as '--seed 0' and '--seed 1'"),
        ("run --method daps --method fous", "--method is given twice"),
        ("run --method daps --source a --source b --target c", "Give it once, followed by all its values"),
        ("run --method daps --enlarge --no-enlarge", "as '--enlarge' and '--no-enlarge'"),
        ("sweep --method daps --method fous", "--method is given twice"),
        ("sweep --epochs 1 --epochs 2", "--epochs is given twice"),
        ("cost --repeats 1 --repeats 2", "--repeats is given twice"),
        ("report --runs a --runs b", "--runs is given twice"),
        ("evaluate --data a --predictions b --predictions c", "--predictions is given twice"),
        ("data check a --sheet b.jpg --sheet c.jpg", "--sheet is given twice"),
        ("search --checkpoint a --checkpoint b", "--checkpoint is given twice"),
        ("export --checkpoint a --checkpoint b", "--checkpoint is given twice"),
        ("convert --out a --out b", "--out is given twice"),
        ("diagnose a --out b --out c", "--out is given twice"),
    ],
)
def test_a_flag_that_is_given_twice_is_refused(line, message, monkeypatch, capsys):
    name, *arguments = line.split()
    status, _, error = call(name, arguments, monkeypatch, capsys)
    assert status == 2
    assert message in error
