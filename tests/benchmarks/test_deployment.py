"""What a user does with a trained model: search and export."""

import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from benchmarks.export import export
from benchmarks.person_search import PersonSearch
from benchmarks.runs.execution import run_job
from benchmarks.runs.saved_models import load_detector
from common.data.batches import make_batch
from common.data.formats.recognition import open_dataset
from common.data.images import read_image
from common.data.scenes import Frame
from common.data.views import View
from common.inference.passes import Inference
from common.inference.predictor import Predictor
from common.runtime.device import choose_runtime
from common.runtime.streams import Streams
from common.training.checkpoint import Checkpoint
from tests.helpers import ADAPTIVE, ROOT, ready_to_step, tiny_job
from tests.videos import write_video


@pytest.fixture(scope="module")
def model(pair, tmp_path_factory):
    """A briefly trained FOUS, biased so that it detects people."""
    job, out = tiny_job("fous", pair, short_side=160, epochs=2, steps_per_epoch=4), tmp_path_factory.mktemp("model")
    run_job(job, out)
    saved = Checkpoint.load(job.folder(out) / "checkpoint.pt")
    saved.state["detector.scorer.classes.bias"][1] += 3
    saved.save(out / "model.pt")
    return out / "model.pt"


@pytest.fixture
def gallery(pair, tmp_path):
    return shutil.copytree(pair[1] / "test", tmp_path / "gallery/camera é")


def test_search_ranks_as_evaluation_does(model, pair, gallery, tmp_path):
    search = PersonSearch(model, gallery.parent, precision="fp32", cache=tmp_path)
    protocol = open_dataset(pair[1]).protocol()
    query = protocol.queries[0]
    matches = search.find(gallery / query.frame.path.name, query.box, top=5, merge=False).matches

    predictions = Inference(load_detector(model, torch.device("cpu")), choose_runtime("fp32")).predict(protocol)
    others = predictions.image_names[predictions.image_index] != query.frame.name
    similarities = (predictions.embeddings @ predictions.query_embeddings[0])[others]
    best = np.argsort(-similarities)[:5]
    assert [match.similarity for match in matches] == pytest.approx(similarities[best], abs=1e-4)
    np.testing.assert_allclose([match.box for match in matches], predictions.boxes[others][best], atol=0.01)


def test_a_video_gives_the_matches_that_its_frames_give(model, gallery, tmp_path):
    frames = [read_image(path) for path in sorted(gallery.iterdir())]
    clip = write_video(tmp_path / "clip.mkv", [pixels for pixels in frames for _ in range(5)], "ffv1")
    Image.fromarray(frames[2][20:140, 100:150]).save(tmp_path / "cut-out.png")
    filmed, filed = (
        PersonSearch(model, path, cache=tmp_path).find(tmp_path / "cut-out.png") for path in (clip, gallery)
    )
    assert filmed.box == (0, 0, 50, 120)
    assert [(m.seconds, m.box) for m in filmed.matches] == [(int(m.file.stem) / 2, m.box) for m in filed.matches]
    assert np.array_equal(filmed.matches[0].pixels(), filed.matches[0].pixels())


def test_onnx_gives_the_predictors_people_on_images_of_two_sizes(model, pair, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    export(model, tmp_path / "model.onnx")
    assert str(ROOT).encode() not in (tmp_path / "model.onnx").read_bytes()
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx", providers=["CPUExecutionProvider"])
    predictor = Predictor(load_detector(model, torch.device("cpu")), torch.float32)
    whole, boxes = read_image(pair[1] / "test/0000.jpg"), np.array([[10, 20, 50, 120]], np.float32)
    for image in (whole, whole[:90, :101].copy()):
        batch = make_batch(
            [torch.from_numpy(image)], [View(Frame("", ROOT))], predictor.detector.config, predictor.device
        )
        features = predictor.features(batch)
        people = predictor.candidates(batch, features)[0].suppressed()
        expected = [people.boxes, people.scores, people.embeddings, predictor.embed(batch, features, [boxes])[0]]
        assert len(people.scores) > 0
        for found, wanted in zip(session.run(None, {"image": image, "query_boxes": boxes}), expected, strict=True):
            np.testing.assert_allclose(found, wanted, atol=1e-3, rtol=1e-4)
    assert session.run(None, {"image": whole, "query_boxes": boxes[:0]})[3].shape == (0, 256)


@pytest.mark.parametrize("backbone", ["resnet34", "resnet50", "convnext"])
@pytest.mark.parametrize("method", ADAPTIVE)
def test_every_backbone_labels_and_trains(backbone, method, pair):
    trainer, source, target = ready_to_step(tiny_job(method, pair, backbone=backbone, start_epoch=0))
    before = trainer.method.detector.backbone.stages[2].state_dict()
    before = {key: value.clone() for key, value in before.items() if key.endswith("weight")}
    assert trainer.step(source, target, Streams(0), 1e-3).applied
    assert not any(
        torch.equal(trainer.method.detector.backbone.stages[2].get_parameter(key), value)
        for key, value in before.items()
    )
