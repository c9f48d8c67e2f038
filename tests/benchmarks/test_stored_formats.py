"""Files that a release wrote must open whole in every later one. Never edit the samples: add a folder.

To keep the checkpoint small, each of its tensors is one value, expanded to the real shape.
"""

import json
import shutil

import numpy as np
import pytest
import torch

from benchmarks import api
from benchmarks.profiling.cost_records import CostRecord
from benchmarks.runs.records import Record
from benchmarks.runs.saved_models import load_detector
from benchmarks.runs.setup import resolve
from common.evaluation.predictions import Predictions
from common.network.weights import load_state
from common.runtime.errors import UserError
from common.training.checkpoint import Checkpoint
from common.training.loop import Progress
from common.training.method import PseudoAnnotations
from common.training.recipes import Transfer
from tests.helpers import ROOT

SAMPLES = ROOT / "tests/data/format-1"


@pytest.mark.parametrize(
    ("kind", "name"), [(Record, "record.json"), (Record, "record-with-diagnostics.json"), (CostRecord, "cost.json")]
)
def test_records_open_whole_and_are_validated(kind, name, tmp_path):
    content = json.loads((SAMPLES / name).read_text())
    assert kind.load(SAMPLES / name).model_dump(mode="json", exclude_unset=True) == content
    for change, message in (({"format_version": 3}, "newer release"), ({"config": 5}, "config: Input should be")):
        (tmp_path / name).write_text(json.dumps(content | change))
        with pytest.raises(UserError, match=f"{name}: .*{message}"):
            kind.load(tmp_path / name)


def test_predictions_open_whole(tmp_path):
    stored = dict(np.load(SAMPLES / "predictions.npz"))
    predictions = Predictions.load(SAMPLES / "predictions.npz")
    assert all(np.array_equal(getattr(predictions, key), stored[key]) for key in stored.keys() - {"format_version"})
    np.savez(tmp_path / "newer.npz", **stored | {"format_version": 2})
    with pytest.raises(UserError, match="newer release"):
        Predictions.load(tmp_path / "newer.npz")


def test_a_checkpoint_of_the_first_tact_is_scored(pair, tmp_path):
    shutil.unpack_archive(SAMPLES / "checkpoints.tar.xz", tmp_path, filter="data")
    assert load_detector(tmp_path / "tact.pt", torch.device("cpu")).tested_with == "target"
    assert api.evaluate(pair[1], tmp_path / "tact.pt", true_boxes=True)["mAP"] > 0


@pytest.mark.parametrize("method", ["daps", "ddam", "fous", "dsca"])
def test_checkpoints_open_for_inference_and_for_resuming(method, tmp_path):
    shutil.unpack_archive(SAMPLES / "checkpoints.tar.xz", tmp_path, filter="data")
    path = tmp_path / f"{method}.pt"
    assert load_detector(path, torch.device("cpu")).tested_with == "target"
    saved = Checkpoint.load(path)
    trainer = resolve(saved.method, "small", Transfer(6, 6), saved.config).trainer(seed=0)
    load_state(trainer.method, saved.state, path)
    trainer.load_state_dict(saved.trainer)
    progress = Progress(**saved.progress)
    assert progress.step == 4
    assert len(PseudoAnnotations(**progress.annotations).boxes) == len(trainer.method.pseudo_boxes.boxes) > 0
    torch.save({"format_version": 2}, path)
    with pytest.raises(UserError, match="newer release"):
        Checkpoint.load(path)
