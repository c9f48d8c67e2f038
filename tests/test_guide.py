"""The examples of docs/extending.md, saved in a folder outside the checkout as the guide says."""

import csv
import json
import re
import sys

import pytest

from benchmarks.sweeps import running
from common.network.families import FAMILIES
from common.settings import as_flags
from tests.common.data_cases import write_people_files
from tests.helpers import ROOT, TINY, TINY_ADAPTIVE, call, saved_state, tiny_flags

GUIDE = (ROOT / "docs/extending.md").read_text()
# Each example follows the name of its file.
EXAMPLES = dict(re.findall(r"Save (?:it|this) as `([\w.-]+)`.*?```(?:python|toml)\n(.*?)```", GUIDE, re.DOTALL))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for name, code in EXAMPLES.items():
        (tmp_path / name).write_text(code)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    families = list(FAMILIES)
    yield tmp_path
    FAMILIES[:] = families
    for name in EXAMPLES:
        sys.modules.pop(name.removesuffix(".py"), None)


@pytest.fixture
def run(monkeypatch, capsys):
    def run(name, *arguments):
        status, out, errors = call(name, arguments, monkeypatch, capsys)
        assert not status, errors
        return out

    return run


def test_every_example_has_a_file():
    assert len(EXAMPLES) == len(re.findall("```(?:python|toml)", GUIDE))


def test_a_method_runs_logs_its_loss_and_gets_a_row(folder, run, pair):
    flags = tiny_flags("daps", pair, folder, epochs=2, steps_per_epoch=1, spread_weight=0.2)
    run("run", *flags[2:], "--method", "spread:Spread")
    assert "target/spread" in next(folder.rglob("log.jsonl")).read_text()
    assert re.search(r"DAPS \+ spread .*--spread-weight 0\.2", run("report", "--runs", folder))


def test_the_mean_teacher_is_short_and_gets_its_table_and_plot(folder, run, pair, monkeypatch):
    def in_this_process(commands, logs, gpus):
        for _, module, *arguments in commands:
            run(module.removeprefix("benchmarks."), *arguments)
        return [None] * len(commands)

    assert len(EXAMPLES["mean_teacher.py"].splitlines()) <= 40
    monkeypatch.setattr(running, "run_locally", in_this_process)
    flags = as_flags(TINY | TINY_ADAPTIVE | {"epochs": 2, "steps_per_epoch": 1, "source": pair[0], "target": pair[1]})
    run("sweep", "mean-teacher.toml", "--seeds", 1, "--no-both", *flags)

    with (folder / "runs/tables/mean-teacher.csv").open() as file:
        assert [bool(row["mAP"]) for row in csv.DictReader(file)] == [True] * 6
    assert all((folder / f"runs/tables/mean-teacher.{suffix}").exists() for suffix in ("tex", "md", "png", "pdf"))
    taught = [log for log in folder.rglob("log.jsonl") if "target/imitation" in log.read_text()]
    records = [json.loads(log.with_name("record.json").read_text()) for log in taught]
    assert sorted(record["config"]["erasing"] > 0 for record in records) == [False, True, True, True]
    state = saved_state(taught[0].parent)
    assert state["detector.rpn.conv.weight"].equal(state["teacher.detector.rpn.conv.weight"])


def test_a_reader_opens_its_format(folder, run, monkeypatch):
    monkeypatch.setenv("PERSON_SEARCH_READERS", "my_reader:PeopleFiles")
    report = json.loads(run("data", "check", write_people_files(folder), "--json"))
    assert report["format"] == "people-files"
    assert [report["splits"][split]["boxes"] for split in ("train", "test")] == [12, 8]


def test_a_backbone_family_takes_a_methods_blocks(folder, run, pair):
    flags = tiny_flags("dsca", pair, folder, epochs=2, steps_per_epoch=1, backbone="regnet")
    run("run", *flags[2:], "--method", "my_backbone:MyDSCA")
    filters = [weight for name, weight in saved_state(folder).items() if name.endswith(".alpha")]
    assert [weight.shape[1] for weight in filters] == [24, 56, 152]  # the widths of RegNetX-200MF's first stages
