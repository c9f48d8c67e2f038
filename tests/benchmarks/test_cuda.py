"""On a machine with a GPU: each method trains there, and the GPU's results are the CPU's."""

import json
import shutil

import numpy as np
import pytest

from benchmarks.evaluate import evaluate_checkpoint
from benchmarks.runs.scoring import Scoring
from methods import METHODS
from tests.helpers import command, tiny_flags

pytestmark = pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="needs an NVIDIA GPU")


@pytest.mark.parametrize("precision", ["auto", "fp16"])
@pytest.mark.parametrize("method", METHODS)
def test_a_run_on_the_gpu(method, precision, pair, tmp_path, pytestconfig):
    def on_gpu(*arguments):
        done = command(*arguments, "--json", env=pytestconfig.user_environment)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    settings = {"precision": precision, "optimizer": "sgd", "steps_per_epoch": 8, "workers": 2, "recomputed_stages": 3}
    (record,) = on_gpu("run", *tiny_flags(method, pair, tmp_path, **settings))["runs"]
    if record["hardware"].endswith("threads"):
        pytest.skip("torch finds no GPU")
    assert record["steps_skipped"] < (16 if record["config"]["precision"] == "fp16" else 1)

    checkpoint = next(tmp_path.rglob("checkpoint.pt"))
    options = ["--true-boxes", "--precision", "fp32", "--out", tmp_path / "gpu"]
    on_gpu("evaluate", "--data", pair[1], "--checkpoint", checkpoint, *options)
    evaluate_checkpoint(pair[1], checkpoint, Scoring(true_boxes=True), tmp_path / "cpu", precision="fp32")
    found, expected = (np.load(tmp_path / device / "predictions.npz") for device in ("gpu", "cpu"))
    np.testing.assert_allclose(found["embeddings"], expected["embeddings"], atol=1e-3)
