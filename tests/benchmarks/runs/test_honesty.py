"""Runs that would leak the answers are refused, and broken ones say so."""

import json
import shutil

import pytest

from benchmarks.runs.flaws import labelling_flaws, schedule_flaws
from benchmarks.runs.records import Record
from common.runtime.errors import UserError
from tests.helpers import QUICK, ROOT, tiny_flags, tiny_job


@pytest.mark.parametrize(("method", "learns_from"), [("daps", 0), ("oracle", 1)])
def test_labelled_copies_of_test_images_are_refused(method, learns_from, pair, tmp_path):
    copies = [shutil.copytree(folder, tmp_path / folder.name) for folder in pair]
    shutil.copy(copies[1] / "test/0002.jpg", copies[learns_from] / "train/0001.jpg")
    with pytest.raises(UserError, match=r"labels of 1 of the images .*train/0001\.jpg is .*night/test/0002\.jpg"):
        tiny_job(method, copies)


def test_a_source_that_holds_the_targets_training_images_is_set_apart(pair):
    assert tiny_job("daps", pair).reference is None
    assert "labels of 6 of the target's training images" in tiny_job("daps", (pair[1], pair[1])).reference


@pytest.mark.parametrize(
    ("method", "changes", "flaw"),
    [
        ("source-only", {"learning_rate": 1e30, "steps_per_epoch": 2}, "of its 4 steps were skipped"),
        ("daps", {"start_epoch": 1, "epochs": 1}, "it ends before pseudo-labelling starts"),
        ("daps", {"start_epoch": 0, "epochs": 1, "confidence": 1}, "6 of its 6 pseudo-boxes were only their image's"),
    ],
)
def test_a_broken_run_says_so_in_its_log_and_its_table(method, changes, flaw, pair, tmp_path, run_command):
    flags = tiny_flags(method, pair, tmp_path, **QUICK | changes)
    status, table, log = run_command(*flags)
    assert status == 0
    assert flaw in log
    assert flaw in " ".join(table.split())
    (run,) = json.loads(run_command(*flags, "--json")[1])["runs"]
    assert flaw in run["flaws"][0]


def test_a_few_skipped_steps_and_forced_boxes_are_no_flaw():
    assert schedule_flaws(steps=240, skipped=16, epochs=4, first_labelled_epoch=3) == []
    assert labelling_flaws(boxes=[100, 300], forced=[100, 20]) == []


def test_a_broken_run_of_format_1_is_marked_too(tmp_path):
    content = json.loads((ROOT / "tests/data/format-1/record-with-diagnostics.json").read_text())
    content |= {"steps": 20, "steps_skipped": 18, "config": content["config"] | {"epochs": 2, "start_epoch": 2}}
    (tmp_path / "record.json").write_text(json.dumps(content))
    flaws = Record.load(tmp_path / "record.json").flaws
    assert flaws == ["18 of its 20 steps were skipped", "it ends before pseudo-labelling starts"]
