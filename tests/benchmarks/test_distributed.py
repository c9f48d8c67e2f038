"""Two CPU ranks under torchrun. Run as a script, this file is what each rank does."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from benchmarks.evaluate import evaluate_checkpoint
from benchmarks.runs.execution import run_job
from benchmarks.runs.scoring import Scoring
from common.inference import passes as inference
from common.runtime import distributed
from common.training.trainer import Trainer
from methods import METHODS
from tests.helpers import ROOT, differing, saved_state, snapshot, tiny_job


def rank_main(source, target, out):
    """Train every method. Rank 1 alone meets a NaN in step 4, and alone is asked to stop in step 5."""
    step, rank = Trainer.step, distributed.rank()

    def watched_step(trainer, source, target, streams, rate, stop):
        index = streams.path[2]
        if (rank, index) == (1, 3):
            source.images.fill_(torch.nan)
        outcome = step(trainer, source, target, streams, rate, (rank, index) == (1, 4))
        state = {key: value for key, value in snapshot(trainer.method).items() if "running_" not in key}
        assert not differing(*distributed.gather(state))
        assert not torch.equal(*distributed.gather(source.images))
        assert outcome.applied == (index != 3)
        return outcome

    Trainer.step = watched_step
    for method in METHODS:
        job = tiny_job(method, (source, target))
        with pytest.raises(KeyboardInterrupt):
            run_job(job, out / method)
        run_job(job, out / method)


@pytest.fixture(scope="module")
def two_rank_runs(pair, tmp_path_factory):
    out = tmp_path_factory.mktemp("ranks")
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    launcher += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", "-m", __name__, *pair, out]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": socket.if_nameindex()[0][1]}
    done = subprocess.run(launcher, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=600, check=False)
    assert done.returncode == 0, done.stderr
    return out


@pytest.mark.parametrize("method", METHODS)
def test_two_ranks_stay_equal_and_score_as_one_process_does(method, pair, two_rank_runs, tmp_path, monkeypatch):
    (path,) = (two_rank_runs / method).rglob("record.json")
    record = json.loads(path.read_text())
    assert [record[key] for key in ("world_size", "batch_per_device", "steps", "steps_skipped")] == [2, 1, 6, 1]
    assert record["identity"] != tiny_job(method, pair).identity
    assert all(value.isfinite().all() for key, value in saved_state(path.parent).items() if "threshold" not in key)
    monkeypatch.setitem(inference.PIXELS_PER_BATCH, "cpu", 1)
    alone = evaluate_checkpoint(pair[1], path.parent / "checkpoint.pt", Scoring(), tmp_path)
    assert {key: alone[key] for key in record["metrics"]} == pytest.approx(record["metrics"])
    found, expected = (np.load(folder / "predictions.npz") for folder in (path.parent, tmp_path))
    for key in ("image_index", "boxes", "embeddings", "query_embeddings"):
        np.testing.assert_allclose(found[key], expected[key], atol=1e-4)


if __name__ == "__main__":
    inference.PIXELS_PER_BATCH["cpu"] = 1  # or one rank would get all of these few images
    with distributed.process_group():
        rank_main(*map(Path, sys.argv[1:]))
