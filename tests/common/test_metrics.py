import json
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from benchmarks.evaluate import evaluate_predictions
from benchmarks.runs.scoring import Scoring
from common.data.formats.recognition import open_dataset
from common.data.protocols import whole_gallery
from common.data.scenes import Frame, Query, Scene
from common.evaluation.gallery_sizes import drawn_galleries
from common.evaluation.metrics import score
from common.evaluation.predictions import Predictions
from common.evaluation.search import Search
from common.runtime.errors import UserError
from tests import plain
from tests.common.data_cases import perfect_predictions
from tests.helpers import write_cuhk


def random_case(seed, name="all-cameras", ties=True):
    """Images with 0 to 3 people and any number of detections, ids twice in a frame, and tied scores."""
    rng = np.random.default_rng(seed)
    scenes, detected = [], []
    for image in range(8):
        corner = rng.uniform(0, 60, (rng.integers(4), 2))
        boxes = np.concatenate([corner, corner + rng.uniform(8, 50, corner.shape)], 1).astype(np.float32)
        scenes.append(Scene(Frame(f"{image}.jpg", Path(), str(image % 3)), boxes, rng.integers(-1, 3, len(boxes))))
        detected += [
            (image, box + rng.uniform(-3.9, 3.9, 4)) for box in np.repeat(boxes, rng.integers(3, size=len(boxes)), 0)
        ]
    queries = [Query(s.frame, tuple(s.boxes[0]), int(s.identities[0])) for s in scenes if (s.identities[:1] >= 0).any()]
    detected = [detected[index] for index in rng.permutation(len(detected))]

    def vectors(count):
        return (rng.integers(-2, 3, (count, 3)) if ties else rng.normal(size=(count, 3))).astype(np.float32)

    order = rng.permutation(8)
    predictions = Predictions(
        np.array([f"{image}.jpg" for image in order]),
        np.argsort(order)[[image for image, _ in detected]],
        np.array([box for _, box in detected], np.float32).reshape(-1, 4),
        rng.choice([0.005, 0.3, 0.5, 0.9, 0.9, 1.0], len(detected)).astype(np.float32),
        vectors(len(detected)),
        vectors(len(queries)),
    )
    return predictions, whole_gallery(name, scenes, queries, Path())


@given(st.integers(0, 10**6), st.sampled_from(["all-cameras", "cross-camera"]))
def test_metrics_equal_the_plain_definitions(seed, name):
    predictions, protocol = random_case(seed, name)
    assume(protocol.true_matches.any())
    scores = score(predictions, protocol)
    names = predictions.image_names[predictions.image_index]
    rows = {scene.frame.name: np.flatnonzero(names == scene.frame.name) for scene in protocol.scenes}

    detected = [list(zip(predictions.boxes[group], predictions.scores[group], strict=True)) for group in rows.values()]
    expected = plain.detection([scene.boxes for scene in protocol.scenes], detected)
    assert (scores.metrics["AP"], scores.metrics["recall"]) == pytest.approx(100 * np.array(expected))

    results = []
    for query, vector in zip(protocol.queries, predictions.query_embeddings, strict=True):
        camera = next(scene.frame.camera for scene in protocol.scenes if scene.frame == query.frame)
        gallery = [
            (
                next(iter(scene.boxes[scene.identities == query.identity]), None),
                [
                    (predictions.boxes[r], predictions.embeddings[r] @ vector)
                    for r in rows[scene.frame.name]
                    if predictions.scores[r] >= 0.5
                ],
            )
            for scene in protocol.scenes
            if scene.frame != query.frame and (name == "all-cameras" or scene.frame.camera != camera)
        ]
        if any(true is not None for true, _ in gallery):
            results.append(plain.search(gallery))
    precisions, ranks = np.array(results).T
    assert scores.queries_left_out == len(protocol.queries) - len(results)
    assert scores.query_ap[~np.isnan(scores.query_ap)] == pytest.approx(precisions)
    assert scores.metrics["mAP"] == pytest.approx(100 * precisions.mean())
    assert [scores.metrics[f"top{k}"] for k in (1, 5, 10)] == pytest.approx(
        [100 * (ranks <= k).mean() for k in (1, 5, 10)]
    )


def test_no_detection_at_all_scores_zero(tmp_path):
    predictions, protocol = random_case(1)
    nothing = {key: getattr(predictions, key)[:0] for key in ("image_index", "boxes", "scores", "embeddings")}
    replace(predictions, **nothing).save(tmp_path / "none.npz")
    assert set(score(Predictions.load(tmp_path / "none.npz"), protocol).metrics.values()) == {0}


def test_context_lifts_the_image_that_holds_the_companion():
    box, beside = [0, 0, 20, 40], [50, 0, 70, 40]
    scenes = [
        Scene(Frame(name, Path()), np.array([box], np.float32), np.array([identity]))
        for name, identity in (("query", 0), ("right", 0), ("wrong", 1))
    ]
    protocol = whole_gallery("all-cameras", scenes, [Query(scenes[0].frame, tuple(box), 0)], Path())
    embeddings = np.array([[0.6, 0], [0, 0.9], [0.7, 0]], np.float32)  # the person, the companion, a look-alike
    predictions = Predictions(
        np.array(["query", "right", "wrong"]),
        np.array([1, 1, 2]),
        np.array([box, beside, box], np.float32),
        np.ones(3, np.float32),
        embeddings,
        np.array([[1, 0]], np.float32),
    )
    assert score(predictions, protocol).metrics["mAP"] == 50
    with pytest.raises(UserError, match="--cbgm needs context_index"):
        score(predictions, protocol, cbgm=True)
    predictions = replace(predictions, context_index=np.array([0]), context_embeddings=np.array([[0, 1]], np.float32))
    assert score(predictions, protocol, cbgm=True).metrics["mAP"] == 100


@pytest.mark.parametrize(
    ("key", "change", "message"),
    [
        ("scores", lambda a: a * np.nan, "scores holds NaN"),
        ("embeddings", lambda a: a.astype(float) * 1e300, "embeddings holds NaN or infinity"),
        ("scores", lambda a: a[1:], "scores has shape"),
        ("boxes", lambda a: a[:, :3], "boxes has shape"),
        ("boxes", lambda a: a[:, ::-1], "x2 < x1"),
        ("query_embeddings", lambda a: a[:, :2], "query_embeddings has shape"),
        ("query_embeddings", lambda a: a[1:], "query embeddings, but"),
        ("image_index", lambda a: a + 8, "outside 0 to 7"),
        ("image_index", lambda a: a - 8, "outside 0 to 7"),
        ("image_index", lambda a: a * 1.0, "not integers"),
        ("image_names", lambda a: np.char.replace(a, ".jpg", ""), "not a test image"),
        ("image_names", lambda a: np.append(a, a[0]), "repeats"),
        ("image_names", lambda a: a.astype(object), "Object arrays cannot be loaded"),
        ("boxes", lambda a: None, "lacks boxes"),
    ],
)
def test_faulty_predictions_name_the_file_and_the_cause(tmp_path, key, change, message):
    predictions, protocol = random_case(1)
    replace(predictions, **{key: change(getattr(predictions, key))}).save(tmp_path / "bad.npz")
    with pytest.raises(UserError, match=rf"bad\.npz: .*{message}"):
        score(Predictions.load(tmp_path / "bad.npz"), protocol)


@pytest.mark.parametrize("case", ["prw/all-cameras", "prw/cross-camera", "cuhk/gallery-100"])
def test_scores_equal_the_reference_evaluators(real_data, real_annotations, case):
    name, protocol = case.split("/")
    expected = json.loads((real_data / "scoring/expected.json").read_text())[case]
    results = evaluate_predictions(real_annotations / name, real_data / f"scoring/{name}.npz", Scoring(protocol))
    assert {key: results[key] for key in expected} == pytest.approx(expected, abs=0.01)


def test_the_gallery_size_curve_passes_through_the_reference_evaluators_score(real_data, real_annotations):
    expected = json.loads((real_data / "scoring/expected.json").read_text())["cuhk/gallery-100"]["mAP"]
    protocol = open_dataset(real_annotations / "cuhk").protocol("gallery-100")
    curve = score(Predictions.load(real_data / "scoring/cuhk.npz"), protocol, gallery_sizes=True).gallery_map
    assert curve[12] > curve[50] > curve[100] == pytest.approx(expected, abs=0.01)
    assert curve[100] > curve[500] > curve[4000]


def test_a_subset_takes_its_queries_out_of_predictions_for_all(tmp_path):
    box, names = [10, 10, 20, 40], ["a.jpg", "b.jpg", "c.jpg", "d.jpg"]
    first = (("a.jpg", box), [("b.jpg", box), ("d.jpg", [])])
    second = (("c.jpg", box), [("d.jpg", box), ("b.jpg", [])])
    protocols = {
        ("train_test/TestG100.mat", "TestG100"): [first, second],
        ("subset/Occlusion.mat", "Occlusion1"): [second],
    }
    write_cuhk(tmp_path, dict.fromkeys(names, (box,)), names, [], protocols)
    detected = (np.array([1, 3]), np.array([[10, 10, 30, 50]] * 2), np.ones(2), np.eye(2))
    Predictions(np.array(names), *detected, np.eye(2), np.array([0, 1]), np.eye(2)).save(tmp_path / "all.npz")
    results = evaluate_predictions(tmp_path, tmp_path / "all.npz", Scoring("occlusion", cbgm=True))
    assert (results["queries"], results["mAP"]) == (1, 100)


@pytest.mark.parametrize(
    ("lengths", "scaled"),
    [
        (lambda scores, rng: rng.uniform(5, 30, len(scores)), True),
        (lambda scores, rng: rng.uniform(0.01, 0.9, len(scores)), True),
        (lambda scores, _: scores, False),
        (lambda scores, _: 16 * scores, False),
        (lambda scores, rng: rng.uniform(0.5, 1, len(scores)), False),
    ],
)
def test_embeddings_are_scaled_to_unit_length_unless_their_lengths_are_confidences(lengths, scaled, tmp_path):
    predictions, _ = random_case(1, ties=False)
    unit = predictions.embeddings / np.linalg.norm(predictions.embeddings, axis=1, keepdims=True)
    written = unit * lengths(predictions.scores, np.random.default_rng(0))[:, None]
    replace(predictions, embeddings=written).save(tmp_path / "other.npz")
    loaded = Predictions.load(tmp_path / "other.npz")
    assert loaded.normalised == scaled
    assert loaded.embeddings == pytest.approx(unit if scaled else written, abs=1e-5)


@given(st.integers(0, 10**6))
def test_each_point_of_the_gallery_size_curve_is_the_score_in_that_gallery(seed):
    predictions, protocol = random_case(seed)
    assume(protocol.true_matches.any())
    sizes = [2, 4, 6]
    curve = Search(predictions, protocol, cbgm=False).score(sizes).ap_by_size
    for index in range(len(sizes)):
        galleries = [drawn_galleries(protocol, sizes, query) <= index for query in range(len(protocol.queries))]
        assert [gallery.sum() for gallery in galleries] == np.maximum(sizes[index], protocol.true_matches).tolist()
        expected = score(predictions, replace(protocol, gallery=galleries.__getitem__)).query_ap
        assert curve[:, index] == pytest.approx(expected, nan_ok=True)


def test_scoring_a_crowd_does_not_hold_all_pairs_of_boxes_in_memory():
    corner = np.stack(np.meshgrid(np.arange(25), np.arange(20)), -1).reshape(-1, 2) * 50.0
    boxes = np.concatenate([corner, corner + 40], 1).astype(np.float32)
    scenes = [Scene(Frame(f"{image}.jpg", Path()), boxes, np.arange(500)) for image in range(40)]
    queries = [Query(scenes[0].frame, tuple(boxes[person]), person) for person in range(20)]
    protocol = whole_gallery("all-cameras", scenes, queries, Path())
    predictions = perfect_predictions(protocol)
    tracemalloc.start()
    metrics = score(predictions, protocol).metrics
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert set(metrics.values()) == {100}
    assert peak < 4 * 40 * 500 * 500  # less than one float32 for each pair
