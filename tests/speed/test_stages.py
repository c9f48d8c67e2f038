"""Timings of each stage: `nox -s speed`. The usual size is PRW's, and data also goes to ten times that."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from benchmarks.profiling.rehearsal import Rehearsal
from benchmarks.profiling.workload import made_up_embeddings, sizes_for
from benchmarks.report import report
from benchmarks.runs.records import Record
from benchmarks.runs.setup import resolve
from common.clustering import SelfPacedClusterer
from common.data.batches import load_batches
from common.data.formats.recognition import open_dataset
from common.data.images import read_image
from common.data.protocols import whole_gallery
from common.data.scenes import Frame, Query, Scene
from common.data.views import View
from common.evaluation.metrics import score
from common.evaluation.predictions import Predictions
from common.network.config import NetworkConfig
from common.runtime.device import choose_runtime
from tests.helpers import ROOT, write_prw

SCALES = pytest.mark.parametrize("scale", [0.1, 1, 10], ids=["small", "usual", "tenfold"])


@SCALES
def test_reading(benchmark, tmp_path, scale):
    count = int(5704 * scale)
    write_prw(tmp_path, {f"c1s1_{n}": [[n % 483, 10, 10, 40, 90]] * 3 for n in range(count)}, {}, [])
    assert len(benchmark.pedantic(lambda: open_dataset(tmp_path).train_scenes(), rounds=2)) == count


def photograph(path, width, height):
    """Detail at every scale, for a JPEG of a camera frame's size: about 0.4 MB at 1920x1080."""
    rng = np.random.default_rng(0)
    layers = [
        Image.fromarray(rng.integers(256, size=(height // n, width // n, 3), dtype=np.uint8)) for n in (3, 16, 64)
    ]
    pixels = np.average([layer.resize((width, height)) for layer in layers], 0, [1, 2, 4])
    Image.fromarray(pixels.astype(np.uint8)).save(path, quality=85)
    return path


@pytest.mark.parametrize("size", [(288, 160), (1920, 1080), (6080, 3420)], ids=["small", "usual", "tenfold"])
def test_decoding(benchmark, tmp_path, size):
    """One image, which is all that a worker does."""
    assert benchmark(read_image, photograph(tmp_path / "a.jpg", *size)).shape == (size[1], size[0], 3)


@pytest.mark.parametrize("workers", [0, 1])
def test_loading(benchmark, tmp_path, workers):
    """64 images of 1920x1080, to resized batches on the device."""
    plan, runtime = [[View(Frame("a", photograph(tmp_path / "a.jpg", 1920, 1080)))] * 4] * 16, choose_runtime()

    def load():
        count = sum(len(batch.images) for batch in load_batches(plan, NetworkConfig(), runtime.device, workers))
        runtime.synchronise()
        return count

    assert benchmark.pedantic(load, rounds=3) == 64


@pytest.mark.parametrize("recipe", ["small", "medium", "paper"])
def test_step(benchmark, recipe):
    setup = resolve("daps", recipe, sizes_for(recipe).transfer, {"start_epoch": 0, "batch_size": 1})
    rehearsal = Rehearsal(setup)

    def step():
        outcome = rehearsal.step()
        setup.runtime.synchronise()
        return outcome

    assert "target/reid" in benchmark.pedantic(step, rounds=2, warmup_rounds=1).losses


@SCALES
@pytest.mark.parametrize("backend", ["torch", "faiss"])
def test_labelling(benchmark, backend, scale):
    if backend == "faiss":
        pytest.importorskip("faiss")
    features = torch.from_numpy(made_up_embeddings(int(18048 * scale), int(483 * scale))).to(choose_runtime().device)
    SelfPacedClusterer(backend=backend)(features[:100])
    assert benchmark.pedantic(SelfPacedClusterer(backend=backend), (features,)).max() > 400 * scale


@SCALES
def test_scoring(benchmark, scale):
    """The gallery grows. The queries stay at PRW's 2,057."""
    images, boxes = int(6112 * scale), np.array([[50 * n, 0, 50 * n + 40, 90] for n in range(4)], np.float32)
    identities = np.random.default_rng(0).integers(450, size=(images, 4))
    scenes = [Scene(Frame(str(n), Path()), boxes, identities[n]) for n in range(images)]
    queries = [Query(scenes[n % images].frame, tuple(boxes[0]), int(identities[n % images, 0])) for n in range(2057)]
    vectors = made_up_embeddings(4 * images + 2057, 450)
    found = (np.repeat(np.arange(images), 4), np.tile(boxes, (images, 1)), np.ones(4 * images, np.float32))
    predictions = Predictions(np.arange(images).astype(str), *found, vectors[2057:], vectors[:2057])

    def scoring():
        return score(predictions, whole_gallery("all-cameras", scenes, queries, Path()))

    assert benchmark.pedantic(scoring, rounds=2).metrics["recall"] == 100


@SCALES
def test_report(benchmark, tmp_path, scale):
    record, count = Record.load(ROOT / "tests/data/format-1/record.json"), int(300 * scale)
    for run in range(count):
        changes = {"identity": str(run), "seed": run % 3, "config": record.config | {"radius": run // 3}}
        record.model_copy(update=changes).save(tmp_path / f"{run}/record.json")
    assert len(benchmark.pedantic(report, (tmp_path, tmp_path), rounds=2)[0].rows) == count // 3
