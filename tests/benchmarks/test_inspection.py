"""The pictures of what a model gets wrong, and scoring from Python."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageColor

from benchmarks.inspection import embeddings
from benchmarks.inspection.diagnosis import SavedRun
from benchmarks.inspection.evaluation import Figure, evaluate, evaluate_predictions
from benchmarks.inspection.pseudo_labels import PseudoLabels, draw_clusters, draw_pseudo_boxes
from benchmarks.rendering import pictures
from benchmarks.runs.execution import run_job
from benchmarks.runs.scoring import Scoring
from common.data.formats.recognition import open_dataset
from common.data.scenes import Scene
from common.runtime.errors import UserError
from tests.helpers import call, tiny_job


@pytest.fixture
def tiles(monkeypatch):
    """The boxes and the caption of each tile that is drawn."""
    drawn, tile = [], pictures.tile

    def watched(pixels, boxes, caption, *rest, **options):
        drawn.append((boxes, caption))
        return tile(pixels, boxes, caption, *rest, **options)

    monkeypatch.setattr(pictures, "tile", watched)
    return drawn


@pytest.fixture
def files(pair, tmp_path):
    """Predictions that rank each query's person first ("good") or last ("bad"), or that detect nobody ("blind")."""
    protocol = open_dataset(pair[1]).protocol()
    identities = np.concatenate([scene.identities for scene in protocol.scenes])
    arrays = {
        "image_names": [scene.frame.name for scene in protocol.scenes],
        "image_index": np.repeat(range(4), [len(scene.boxes) for scene in protocol.scenes]),
        "boxes": np.concatenate([scene.boxes for scene in protocol.scenes]),
        "query_embeddings": np.eye(30)[[query.identity for query in protocol.queries]],
    }
    for name, sign, score in (("good", 1, 1.0), ("bad", -1, 1.0), ("blind", 1, 0.1)):
        np.savez(tmp_path / name, embeddings=sign * np.eye(30)[identities], scores=[score] * len(identities), **arrays)
    return tmp_path


def test_the_figure_shows_right_matches_in_green_and_wrong_ones_in_red(pair, files):
    figure = Figure(files / "figure.png", failures=True, against=files / "good.npz")
    evaluate_predictions(pair[1], files / "bad.npz", Scoring(), figure=figure)
    pixels = np.array(Image.open(figure.path))[pictures.GAP :, pictures.GAP :]
    green = (pixels == ImageColor.getrgb(pictures.RIGHT)).all(2)
    has_green = green.reshape(8, len(green) // 8, 6, -1).any((1, 3))
    assert has_green.tolist() == [[False] * 6, [False, True, False, False, False, False]] * 4
    with pytest.raises(UserError, match="no failure to draw"):
        evaluate_predictions(pair[1], files / "good.npz", Scoring(), figure=figure)


@pytest.mark.parametrize("name", ["bad", "blind"])
def test_a_failure_ends_with_the_true_match_that_was_missed(name, pair, files, tiles):
    evaluate_predictions(pair[1], files / f"{name}.npz", Scoring(), figure=Figure(files / "figure.png", failures=True))
    protocol = open_dataset(pair[1]).protocol()
    (box,), caption = next(tile for tile in tiles if tile[0][0].colour == pictures.MISSED)
    assert box.corners == protocol.match_box[0].tolist()
    last_rank = sum(len(scene.boxes) for scene in protocol.scenes if scene.frame != protocol.queries[0].frame)
    assert caption.startswith(f"{last_rank}. the first true match" if name == "bad" else "a true match; none was")


def test_evaluate_takes_plain_paths(pair, files):
    assert evaluate(str(pair[1]), predictions=str(files / "good.npz"), out=str(files))["mAP"] == 100
    assert (files / "queries.csv").exists()
    with pytest.raises(UserError, match="either a checkpoint or a predictions file"):
        evaluate(pair[1])


def test_pseudo_boxes_and_clusters_are_coloured_by_the_truth(pair, tmp_path, tiles):
    frames = open_dataset(pair[1]).train_frames()[:2]
    left, middle, right = [10, 10, 40, 90], [100, 10, 130, 90], [200, 10, 230, 90]
    truth = [Scene(frame, np.array([left, middle], np.float32), np.array([7, 8])) for frame in frames]
    boxes = np.array([left, right, left, middle], np.float32)
    labels = PseudoLabels(frames, np.array([0, 0, 1, 1]), boxes, np.array([5, 6, 5, 5]), truth)

    draw_pseudo_boxes(labels, tmp_path / "boxes.png")
    colours = [{box.colour: box.corners for box in drawn} for drawn, _ in tiles]
    assert colours[0] == {pictures.RIGHT: left, pictures.WRONG: right, pictures.MISSED: middle}
    assert set(colours[1]) == {pictures.RIGHT}

    tiles.clear()
    draw_clusters(labels, tmp_path / "clusters.png")
    assert [drawn[0].colour for drawn, _ in tiles] == [pictures.RIGHT, pictures.RIGHT, pictures.WRONG]
    tiles.clear()
    draw_clusters(replace(labels, truth=None), tmp_path / "clusters.png")
    assert [drawn[0].corners for drawn, _ in tiles] == [left, left, middle]


def test_the_t_sne_keeps_each_domains_points_together(tmp_path):
    draws = np.random.default_rng(0)
    samples = [
        embeddings.DomainSample(domain, domain, draws.normal(centre, 0.05, (size, 3)), np.full(size, -1))
        for domain, centre, size in (("source", [1, 0, 0], 20), ("target", [0, 1, 0], 35))
    ]
    embeddings.draw_embeddings(samples, tmp_path / "t-sne.png")
    red, _, blue = np.array(Image.open(tmp_path / "t-sne.png").convert("RGB"), int)[:-70].transpose(2, 0, 1)
    source, target = np.argwhere(blue - red > 60), np.argwhere(red - blue > 60)
    assert np.linalg.norm(source.mean(0) - target.mean(0)) > 2 * max(source.std(0).max(), target.std(0).max())


def test_the_command_draws_a_run_and_never_puts_boxes_on_other_frames(pair, tmp_path, monkeypatch, capsys):
    job = tiny_job("daps", pair, epochs=1, steps_per_epoch=1, start_epoch=0, target_fraction=0.5)
    run_job(job, tmp_path)
    folder = job.folder(tmp_path)
    result = json.loads(call("diagnose", [folder, "--json"], monkeypatch, capsys)[1])
    assert {"pseudo-boxes", "failures", "embeddings"} <= result["pictures"].keys()
    assert SavedRun(folder)._pseudo_labels.frames == job.unlabelled

    # On its own, the checkpoint does not say which half of the frames it was given.
    alone = shutil.copy(folder / "checkpoint.pt", tmp_path / "model.pt")
    with pytest.raises(UserError, match="Give --target"):
        SavedRun(alone)
    diagnosis = SavedRun(alone, target=str(pair[1])).diagnose(tmp_path / "pictures")
    assert diagnosis.pictures.keys() == {"failures", "embeddings"}
    assert "not those that the run labelled" in diagnosis.skipped["pseudo-boxes"]
