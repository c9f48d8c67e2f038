"""The parts that the recipe `medium` switches on."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from benchmarks.runs.execution import run_job
from benchmarks.runs.planner import plan_job
from common.data.batches import BACKGROUND, DEVIATION, MEAN, GroundTruth, make_batch
from common.data.formats.recognition import open_dataset
from common.data.images import read_image
from common.data.views import View
from common.inference.passes import Inference
from common.inference.portable import PortableDetector
from common.inference.predictor import Predictor
from common.network.boxes import BoxSet, RoIs
from common.network.colours import ColourHistogram
from common.network.config import NetworkConfig
from common.network.pooling import stripe_means
from common.network.sampling import sample_rois
from common.runtime.errors import UserError
from common.runtime.streams import Streams
from common.settings import build
from tests.helpers import ADAPTIVE, differing, ready_to_step, saved_state, stopped_at_first_checkpoint, tiny_settings

RED, BLUE = (0.9, 0.1, 0.1), (0.1, 0.1, 0.9)


def people_in(*outfits):
    """One image for each pair of a shirt's and trousers' colours, and a box that lies half on each."""
    colours = (torch.tensor(outfits) - torch.tensor(MEAN)) / torch.tensor(DEVIATION)
    images = colours.repeat_interleave(64, 1).transpose(1, 2)[..., None].repeat(1, 1, 1, 40)
    return images, RoIs(torch.tensor([[4.0, 15.5, 36, 111.5]] * len(outfits)), torch.arange(len(outfits)))


def medium_job(method, pair, **changes):
    settings = tiny_settings(method, crop_size=(64, 96), stage2_rois=4, **changes)
    return plan_job(method, *map(open_dataset, pair), "medium", 0, settings)


def test_histograms_are_as_alike_as_the_share_of_stripes_with_the_same_colour():
    histograms = ColourHistogram(0.5)(*people_in((RED, BLUE), (RED, RED), (BLUE, RED)))
    assert_close(histograms @ histograms[0], torch.tensor([1, 0.5, 0]), atol=1e-3, rtol=0)


def test_colours_make_up_their_share_of_a_similarity_once_the_peoples_mean_is_taken_off(monkeypatch):
    monkeypatch.setattr("common.network.colours.MOMENTUM", 1)
    colours, people = ColourHistogram(0.3), people_in((RED, BLUE), (RED, RED), (BLUE, BLUE))
    colours.track_mean(*people, torch.tensor([True, True, False]))
    joined = colours.join(torch.ones(3, 1), *people)
    # The mean lies midway between the first two, so their histograms now point in opposite directions.
    assert_close(joined[:2] @ joined[0], torch.tensor([1, 0.7 - 0.3]), atol=1e-3, rtol=0)


def test_stripes_are_means_from_the_top_and_must_divide_the_roi():
    maps = torch.arange(16.0).view(1, 2, 4, 2)
    assert stripe_means(maps, 2).tolist() == [[1.5, 9.5, 5.5, 13.5]]
    with pytest.raises(UserError, match="--stripes 3 must divide the height in --roi-size, 4"):
        build(NetworkConfig, {"stripes": 3, "roi_size": (4, 4)})


def test_the_foreground_gets_its_share_of_the_rois():
    person, elsewhere = torch.tensor([[[0.0, 0, 10, 20]]]), torch.tensor([[[50.0, 0, 60, 20]]])
    candidates = BoxSet(torch.cat([person, elsewhere] * 20, 1), torch.ones(1, 40, dtype=torch.bool))
    sample = sample_rois(candidates, GroundTruth(person, torch.tensor([[7]])), 10, Streams(0), share=0.9)
    assert sorted(sample.labels.tolist()) == [BACKGROUND] + [7] * 9


@pytest.mark.parametrize("method", ADAPTIVE)
def test_every_method_labels_and_trains(method, pair):
    trainer, source, target = ready_to_step(medium_job(method, pair, start_epoch=0))
    outcome = trainer.step(source, target, Streams(0), 1e-3)
    assert outcome.applied and outcome.losses["target/stage1_score"] > 0


def test_a_stopped_run_resumes_exactly(pair, tmp_path):
    job = medium_job("source-only", pair, epochs=2)
    run_job(job, tmp_path / "whole")
    with stopped_at_first_checkpoint():
        run_job(job, tmp_path / "stopped")
    assert differing(saved_state(tmp_path / "stopped"), saved_state(tmp_path / "whole"))
    run_job(job, tmp_path / "stopped")
    assert not differing(saved_state(tmp_path / "stopped"), saved_state(tmp_path / "whole"))


def test_the_histogram_changes_no_weight_and_reaches_searches_but_not_labelling(pair):
    detectors = []
    for share in (0, 0.36):
        job = medium_job("source-only", pair, colour_share=share, score_bias=0.0, precision="fp32")
        trainer, source, _ = ready_to_step(job)
        trainer.step(source, None, Streams(0), 1e-3)
        trainer.method.detector.scorer.classes.bias.data[1] += 5
        detectors.append(trainer.method.detector)
    plain, coloured = (Inference(detector, job.setup.runtime) for detector in detectors)
    assert all(map(torch.equal, plain.detector.parameters(), coloured.detector.parameters()))
    assert coloured.detector.colours.running_mean.any()

    frame = job.labelled[0].frame
    (learnt,) = plain.detect([frame], 0.5)
    np.testing.assert_array_equal(coloured.detect([frame], 0.5)[0].embeddings, learnt.embeddings)
    pixels, boxes = torch.from_numpy(read_image(frame.path)), job.labelled[0].boxes
    predictor = Predictor(coloured.detector, torch.float32)
    batch = make_batch([pixels], [View(frame)], job.setup.network, predictor.device)
    searched = predictor.candidates(batch, predictor.features(batch), 0.5, keep_best=True)[0].suppressed()
    assert searched.embeddings.shape == (len(learnt.boxes), coloured.detector.search_size)
    np.testing.assert_allclose(searched.embeddings[:, :256], 0.8 * learnt.embeddings, atol=1e-6)

    batch = make_batch([pixels], [View(frame)], replace(job.setup.network, short_side=len(pixels)), predictor.device)
    (expected,) = predictor.embed(batch, predictor.features(batch), [boxes])
    exported = PortableDetector(coloured.detector)(pixels, torch.from_numpy(boxes))[3]
    np.testing.assert_allclose(exported, expected, atol=1e-3)


def test_the_score_bias_multiplies_the_odds_in_a_search_and_not_in_labelling(pair):
    job = medium_job("source-only", pair, precision="fp32")
    detector, frame = job.setup.trainer(0).method.detector, job.labelled[0].frame
    pixels = torch.from_numpy(read_image(frame.path))
    batch = make_batch([pixels], [View(frame)], job.setup.network, torch.device("cpu"))
    predictor = Predictor(detector, torch.float32)
    searched = predictor.candidates(batch, predictor.features(batch), 0.0)[0].scores.max()
    labelled = Inference(detector, job.setup.runtime).detect([frame], 0.0)[0].scores.max()
    assert searched / (1 - searched) == pytest.approx(np.exp(2) * labelled / (1 - labelled), rel=1e-4)
