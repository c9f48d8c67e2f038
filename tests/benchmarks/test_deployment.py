"""What a user does with a trained model: search, draw and export."""

import json
import shutil
import sys

import numpy as np
import pytest
import torch
from PIL import Image

from benchmarks.export import export
from benchmarks.person_search import PersonSearch
from benchmarks.rendering import pictures
from benchmarks.runs.execution import run_job
from benchmarks.runs.saved_models import load_detector
from common.data.batches import make_batch
from common.data.formats.recognition import open_dataset
from common.data.images import read_image
from common.data.scenes import Frame
from common.data.views import View
from common.inference.passes import Inference
from common.inference.predictor import Predictor
from common.runtime.streams import Streams
from common.training.checkpoint import Checkpoint
from tests.helpers import ADAPTIVE, ROOT, call, ready_to_step, tiny_job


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


@pytest.mark.parametrize("with_faiss", [True, False])
def test_search_ranks_as_evaluation_does(with_faiss, model, pair, gallery, tmp_path, monkeypatch):
    if not with_faiss:
        monkeypatch.setitem(sys.modules, "faiss", None)
    search, protocol = (
        PersonSearch(model, gallery.parent, precision="fp32", cache=tmp_path),
        open_dataset(pair[1]).protocol(),
    )
    query = protocol.queries[0]
    matches = search.find(gallery / query.frame.path.name, query.box, top=5).matches

    predictions = search._inference.predict(protocol)
    others = predictions.image_names[predictions.image_index] != query.frame.name
    similarities = (predictions.embeddings @ predictions.query_embeddings[0])[others]
    best = np.argsort(-similarities)[:5]
    assert [match.similarity for match in matches] == pytest.approx(similarities[best], abs=1e-4)
    np.testing.assert_allclose([match.box for match in matches], predictions.boxes[others][best], atol=0.01)


def test_the_index_is_redone_only_for_what_changed(model, gallery, tmp_path, monkeypatch):
    looked_at, detect = [], Inference.detect

    def watched(inference, frames, *rest):
        looked_at.extend(frame.name for frame in frames)
        return detect(inference, frames, *rest)

    def indexed():
        looked_at.clear()
        search = PersonSearch(model, gallery, cache=tmp_path)
        return search.gallery.names, looked_at, len(search.unreadable)

    monkeypatch.setattr(Inference, "detect", watched)
    names = [f"000{index}.jpg" for index in range(4)]
    assert indexed() == (names, names, 0)
    assert indexed() == (names, [], 0)
    (gallery / names[0]).replace(gallery / names[1])
    (gallery / names[2]).write_bytes(b"damaged")
    assert indexed() == ([names[1], names[3]], [names[1]], 1)


def test_a_video_is_searched_by_time(model, gallery, tmp_path):
    av = pytest.importorskip("av")
    frames = [read_image(path) for path in sorted(gallery.iterdir())]
    with av.open(tmp_path / "clip.mkv", "w") as container:
        stream = container.add_stream("ffv1", rate=4, width=288, height=160, pix_fmt="bgr0")  # lossless
        for frame in [av.VideoFrame.from_ndarray(pixels) for pixels in frames for _ in range(2)] + [None]:
            container.mux(stream.encode(frame))
    Image.fromarray(frames[2][20:140, 100:150]).save(tmp_path / "cut-out.png")
    filmed, filed = (
        PersonSearch(model, path, cache=tmp_path).find(tmp_path / "cut-out.png")
        for path in (tmp_path / "clip.mkv", gallery)
    )
    assert filmed.box == (0, 0, 50, 120)
    assert [(m.seconds, m.box) for m in filmed.matches] == [(int(m.file.stem) / 2, m.box) for m in filed.matches]
    assert np.array_equal(filmed.matches[0].pixels(), filed.matches[0].pixels())


def test_the_command_writes_a_picture_and_a_table_and_can_say_not_here(
    model, pair, gallery, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr("benchmarks.person_search.user_cache_path", lambda _: tmp_path)
    flags = [
        "--checkpoint",
        model,
        "--query",
        pair[0] / "test/0000.jpg",
        "--gallery",
        gallery,
        "--out",
        tmp_path,
        "--top",
        3,
    ]
    assert json.loads(call("search", [*flags, "--threshold", -1, "--json"], monkeypatch, capsys)[1])["found"]
    assert call("search", [*flags, "--threshold", 1], monkeypatch, capsys)[1].startswith("Not here")
    assert len((tmp_path / "matches.csv").read_text().splitlines()) == 4
    assert Image.open(tmp_path / "matches.png").width > 4 * pictures.TILE[0]
    assert "not a width and height" in call("search", [*flags, "--box", 90, 9, 30, 80], monkeypatch, capsys)[2]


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
