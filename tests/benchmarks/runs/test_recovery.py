"""No work is lost: renamed data, changed code, runs of format 1, and damaged files."""

import json
import shutil
from dataclasses import replace

import pytest
from PIL import Image

from benchmarks.runs import planner, setup
from benchmarks.runs.execution import run_job
from benchmarks.runs.records import Code, Record
from common.training.checkpoint import Checkpoint
from tests.helpers import QUICK, differing, saved_state, stopped_at_first_checkpoint, tiny_flags, tiny_job

METHOD = "source-bn"  # the quickest one that reads the target's training images
SETTINGS_SINCE_FORMAT_1 = {"pretrained_rate", "init"}


def flags(pair, out, **changes):
    return tiny_flags(METHOD, pair, out, **QUICK | changes)


@pytest.fixture(scope="module")
def originals(pair, tmp_path_factory):
    """The folders `whole`, with a finished run, and `stopped`, with the same run after its first epoch."""

    root, job = tmp_path_factory.mktemp("originals"), tiny_job(METHOD, pair, **QUICK)
    run_job(job, root / "whole")
    with stopped_at_first_checkpoint():
        run_job(job, root / "stopped")
    return root


@pytest.fixture
def stopped(originals, tmp_path):
    return shutil.copytree(originals / "stopped", tmp_path / "runs")


@pytest.fixture
def finished(originals, tmp_path):
    return shutil.copytree(originals / "whole", tmp_path / "runs")


def only_record(out):
    (path,) = out.rglob("record.json")
    return Record.load(path)


def upgrade_shared_code(monkeypatch):
    code_of = planner.code_of
    monkeypatch.setattr(planner, "code_of", lambda method: Code(shared="upgraded", method=code_of(method).method))


def test_a_run_resumes_after_its_datasets_were_renamed(pair, originals, stopped, tmp_path, run_command):
    names = ("城市东区地铁站监控" * 5)[:44], ("城市西区商业街监控" * 5)[:44]
    renamed = [shutil.copytree(folder, tmp_path / name) for folder, name in zip(pair, names, strict=True)]
    status, _, log = run_command(*flags(renamed, stopped))
    assert status == 0
    assert "Resuming at step 1" in log
    assert not differing(saved_state(stopped), saved_state(originals / "whole"))
    assert (only_record(stopped).source, only_record(stopped).target) == names


def test_long_names_that_begin_alike_get_folders_of_their_own(pair, tmp_path):
    folders = set()
    for ending in "东西":
        datasets = [shutil.copytree(folder, tmp_path / (folder.name[0] + "监控" * 21 + ending)) for folder in pair]
        folder = tiny_job(METHOD, datasets, **QUICK).folder(tmp_path)
        folder.mkdir(parents=True)
        folders.add(folder.parent)
    assert len(folders) == 2


def test_an_added_frame_is_named_and_removing_it_resumes(pair, stopped, tmp_path, run_command):
    target = shutil.copytree(pair[1], tmp_path / "night")
    annotations = json.loads((target / "train.json").read_text())
    Image.new("RGB", (288, 160)).save(target / "train/new.jpg")
    annotations["images"].append({"id": 99, "file_name": "train/new.jpg"})
    (target / "train.json").write_text(json.dumps(annotations))

    status, _, log = run_command(*flags((pair[0], target), stopped), "--resume-anyway")
    assert status == 2
    assert "A saved run exists, stopped at step 1" in log
    assert "the target's training split (added since: train/new.jpg). To continue it, put the data back" in log
    shutil.copy(pair[1] / "train.json", target)
    with stopped_at_first_checkpoint():
        assert "Resuming at step 1" in run_command(*flags((pair[0], target), stopped))[2]


def test_another_precision_leaves_the_saved_run_alone_and_says_how_to_continue_it(pair, stopped, run_command):
    (checkpoint,) = stopped.rglob("checkpoint.pt")
    before = checkpoint.read_bytes()
    with stopped_at_first_checkpoint():
        log = run_command(*flags(pair, stopped, precision="bf16"))[2]
    assert f"{checkpoint.parent}. It differs in --precision (fp32, now bf16). To continue it, add --resume-any" in log
    assert checkpoint.read_bytes() == before


def test_an_upgrade_strands_no_run_and_its_record_says_so(pair, originals, stopped, run_command, monkeypatch):
    (old_folder,) = stopped.glob("*/*")
    upgrade_shared_code(monkeypatch)
    with stopped_at_first_checkpoint():
        assert "Resuming at step 1, from" in run_command(*flags(pair, stopped), "--resume-anyway")[2]
    shutil.rmtree(old_folder)
    assert "Resuming at step 1" in run_command(*flags(pair, stopped))[2]
    assert not differing(saved_state(stopped), saved_state(originals / "whole"))
    assert only_record(stopped).flaws == ["its first 1 steps differed in the package's shared code"]


def test_after_an_upgrade_that_changes_the_recipe_the_advice_works(pair, stopped, run_command, monkeypatch):
    upgrade_shared_code(monkeypatch)
    recipes = setup.shared_settings
    monkeypatch.setattr(setup, "shared_settings", lambda recipe: recipes(recipe) | {"weight_decay": 0.5})
    log = run_command(*flags(pair, stopped), "--resume-anyway")[2]
    assert "To continue it, give --weight-decay 0.01 and add --resume-anyway." in log
    with stopped_at_first_checkpoint():
        assert "Resuming at step 1" in run_command(*flags(pair, stopped, weight_decay=0.01), "--resume-anyway")[2]


def test_a_run_with_other_flags_is_another_experiment(pair, stopped, run_command):
    with stopped_at_first_checkpoint():
        log = run_command(*flags(pair, stopped, learning_rate=0.5))[2]
    assert "Epoch 1/2" in log
    assert "saved run" not in log


def as_format_1(out, job):
    """Leave the one run under `out` as a release did that knew no code and fewer settings."""
    (folder,) = out.glob("*/*")
    config = {name: value for name, value in job.settings.items() if name not in SETTINGS_SINCE_FORMAT_1}
    identity = job.identity_without_code(config)
    checkpoint = Checkpoint.load(folder / "checkpoint.pt")
    replace(checkpoint, identity=identity, config=config, labelled_images=None).save(folder / "checkpoint.pt")
    if (path := folder / "record.json").exists():
        changes = {"format_version": 1, "identity": identity, "config": config, "code": None}
        Record.load(path).model_copy(update=changes).save(path)
    for name in ("job.json", "inputs.json"):
        (folder / name).unlink()
    folder.rename(folder.with_name(job.folder_prefix + identity[:10]))


def test_an_unfinished_run_of_format_1_resumes_with_no_flag(pair, originals, stopped, run_command):
    as_format_1(stopped, tiny_job(METHOD, pair, **QUICK))
    assert "Resuming at step 1" in run_command(*flags(pair, stopped))[2]
    assert not differing(saved_state(stopped), saved_state(originals / "whole"))
    assert only_record(stopped).flaws == []


def test_a_finished_run_of_format_1_stands_until_the_code_changes(pair, finished, run_command, monkeypatch):
    as_format_1(finished, tiny_job(METHOD, pair, **QUICK))
    assert "Already finished, by a release that did not record its code" in run_command(*flags(pair, finished))[2]
    upgrade_shared_code(monkeypatch)
    with stopped_at_first_checkpoint():
        assert "Epoch 1/2" in run_command(*flags(pair, finished))[2]
    assert only_record(finished).format_version == 1


@pytest.mark.parametrize("name", ["record.json", "predictions.npz", "checkpoint.pt"])
def test_a_damaged_file_is_named_and_made_again(name, pair, originals, finished, run_command):
    (path,) = finished.rglob(name)
    path.write_bytes(path.read_bytes()[:300])
    status, _, log = run_command(*flags(pair, finished))
    assert status == 0
    assert f"{path}: " in log
    assert ("Epoch 1/2" in log) == (name == "checkpoint.pt")
    assert only_record(finished).metrics == only_record(originals / "whole").metrics
    assert not differing(saved_state(finished), saved_state(originals / "whole"))
    assert "Already finished" in run_command(*flags(pair, finished))[2]


def test_the_record_stays_while_a_deleted_model_is_trained_again(pair, finished, run_command):
    (path,) = finished.rglob("checkpoint.pt")
    path.unlink()
    record = only_record(finished)
    with stopped_at_first_checkpoint():
        assert f"{path} is missing" in run_command(*flags(pair, finished))[2]
    assert only_record(finished) == record
    _, output, log = run_command(*flags(pair, finished))
    assert "Resuming at step 1" in log
    assert f"Model: {path}" in output
    assert Checkpoint.load(path).finished
