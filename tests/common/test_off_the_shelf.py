"""The public detector, its cache, and the colour histogram."""

import shutil

import numpy as np
import pytest
import torch

from common.data.formats.recognition import open_dataset
from common.data.images import read_image
from common.data.scenes import box_iou
from common.evaluation.metrics import score
from common.inference.colour_histogram import colour_histograms
from common.inference.config import PublicDetectorConfig
from common.inference.off_the_shelf import OffTheShelf
from common.inference.public_detector import PublicDetector
from common.runtime.errors import UserError
from tests.public_detector import save_tiny_detector


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_tiny_detector(tmp_path_factory.mktemp("detector"))


def load(folder, cache, **settings):
    config = PublicDetectorConfig(str(folder), **{"detector_short_side": 64} | settings)
    return PublicDetector(config, torch.device("cpu"), cache)


def test_a_histogram_counts_each_stripe_of_the_middle_of_the_box():
    pixels = np.full((200, 100, 3), (0, 255, 0), np.uint8)  # green lies around the person, and in the box's margins
    pixels[10:74, 33:71], pixels[74:138, 33:71] = (255, 0, 0), (0, 0, 100)
    expected = np.zeros((8, 8, 4, 4))
    expected[:4, 0, 3, 3] = expected[4:, 5, 3, 1] = 8**-0.5  # a bright red top, and dark blue trousers
    (histogram,) = colour_histograms(pixels, np.array([[20.0, 10, 84, 138]]))
    np.testing.assert_allclose(histogram, expected.ravel(), atol=1e-6)


def test_the_detector_gives_the_people_that_transformers_own_pipeline_gives(folder, pair, tmp_path):
    import transformers

    path = pair[1] / "test/0000.jpg"
    expected = transformers.pipeline("object-detection", str(folder), device="cpu")(str(path))
    boxes = np.array([list(person["box"].values()) for person in expected]).clip(0, [288, 160] * 2)
    (people,) = load(folder, tmp_path, detector_nms=1.0).detect([read_image(path)])
    assert len(people.boxes) == 6
    assert np.abs(people.boxes[:, None] - boxes).max(2).min(0).max() < 1  # the pipeline rounds down
    assert people.scores.tolist() == pytest.approx(sorted((person["score"] for person in expected), reverse=True))

    (fewer,) = load(folder, tmp_path, detector_nms=0.1).detect([read_image(path)])
    assert 0 < len(fewer.boxes) < 6
    assert np.triu(box_iou(fewer.boxes[:, None], fewer.boxes), 1).max() <= 0.1


def test_the_cache_follows_the_pixels_the_weights_and_the_size(folder, tmp_path, monkeypatch):
    looked_at, run = [], PublicDetector._run
    monkeypatch.setattr(PublicDetector, "_run", lambda self, images: looked_at.extend(images) or run(self, images))

    def passes(folder, images, **settings):
        looked_at.clear()
        load(folder, tmp_path / "cache", **settings).detect(images)
        return len(looked_at)

    first, second = np.random.default_rng(0).integers(256, size=(2, 64, 96, 3), dtype=np.uint8)
    assert passes(folder, [first, first.copy()]) == 1
    assert passes(folder, [second, first]) == 1
    assert passes(shutil.copytree(folder, tmp_path / "moved"), [first, second], detector_min_score=0.9) == 0
    next((tmp_path / "cache").rglob("*.npy")).write_bytes(b"damaged")
    assert passes(folder, [first, second]) == 1
    assert passes(folder, [first], detector_short_side=32) == 1
    assert passes(save_tiny_detector(tmp_path / "moved", ("dog", "cat", "person")), [first]) == 1


def test_what_cannot_find_people_is_refused(folder, tmp_path):
    image = np.zeros((64, 64, 3), np.uint8)
    with pytest.raises(UserError, match="no class named 'person'"):
        load(save_tiny_detector(tmp_path / "cars", ("car", "bus")), tmp_path).detect([image])
    (shutil.copytree(folder, tmp_path / "broken") / "model.safetensors").write_bytes(b"damaged")
    with pytest.raises(UserError, match="broken: not a valid object detector"):
        load(tmp_path / "broken", tmp_path).detect([image])


def test_predictions_are_centred_histograms_times_the_score(folder, pair, tmp_path):
    protocol, detector = open_dataset(pair[1]).protocol(), load(folder, tmp_path)
    predictions = OffTheShelf(detector).predict(protocol)
    histograms = np.concatenate(
        [
            colour_histograms(read_image(scene.frame.path), predictions.boxes[predictions.image_index == index])
            for index, scene in enumerate(protocol.scenes)
        ]
    )
    query = protocol.queries[-1]
    vectors = np.concatenate([histograms, colour_histograms(read_image(query.frame.path), np.array([query.box]))])
    vectors -= histograms.mean(0)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    np.testing.assert_allclose(predictions.embeddings, vectors[:-1] * predictions.scores[:, None], atol=1e-5)
    np.testing.assert_allclose(predictions.query_embeddings[-1], vectors[-1], atol=1e-5)

    on_true_boxes = score(OffTheShelf(detector).predict(protocol, true_boxes=True), protocol, cbgm=True).metrics
    assert on_true_boxes["recall"] == 100
    assert on_true_boxes["mAP"] > score(predictions, protocol).metrics["mAP"]


def test_the_cost_counts_attention_too(folder, tmp_path):
    patches, queries, width = 4 * 4, 6, 16
    tokens = 1 + patches + queries
    encoder = patches * 3 * 16**2 * width + tokens * 6 * width**2 + 2 * tokens**2 * width
    heads = queries * (4 * width**2 + (3 + 4) * width)
    assert load(folder, tmp_path).gmacs(200, 200) * 1e9 == pytest.approx(encoder + heads)
