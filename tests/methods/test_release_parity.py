"""Our code against what the released DAPS, DDAM-PS, FOUS, DSCA and SeqNet returned for the same seeded inputs."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from benchmarks.convert import convert
from benchmarks.runs.saved_models import load_detector
from common.adaptation.memory import Memory, memory_loss
from common.adaptation.pseudo_boxes import PseudoBoxes
from common.data.formats.recognition import open_dataset
from common.evaluation.metrics import score
from common.inference.predictor import Predictor
from common.network.detector import HeadOutputs
from common.runtime.errors import UserError
from common.runtime.streams import Streams
from methods.ddam.mixer import Mixer, disparity, feature_bridge, memory_bridge, mix
from methods.dsca import DSCA, DSCAConfig
from methods.dsca.shrinkage import Shrinkage
from methods.fous.labelling import Prototypes, neighbour_loss
from methods.fous.rivals import CBAM
from tests import release_case as case
from tests.release_case import normal, probe, unit

RELEASED = json.loads((case.DATA / "release_outputs.json").read_text())


def close(expected):
    return pytest.approx(expected, rel=1e-4, abs=1e-5)


@pytest.mark.parametrize("method", ["daps", "ddam", "fous", "dsca"])
def test_a_converted_checkpoint_gives_the_releases_detections(method, tmp_path):
    state = case.released_state(method)
    if method == "daps":  # as torchvision 0.9 names the RPN's convolution
        state = {key.replace("conv.0.0.", "conv."): values for key, values in state.items()}
    torch.save({"model": state, "epoch": 3}, tmp_path / "released.pth")
    convert(method, tmp_path / "released.pth", tmp_path / "ours.pt")
    detector = load_detector(tmp_path / "ours.pt", torch.device("cpu"))
    detector.rpn.config = replace(detector.config, test_proposals=case.NETWORK.test_proposals)
    predictor = Predictor(detector, torch.float32)
    batch = case.batch(case.images("target")[:1], case.people("target")[:1], case.NETWORK)
    found = predictor.candidates(batch, predictor.features(batch), min_score=0)[0].suppressed()

    expected = RELEASED["detections"][method]
    np.testing.assert_allclose(found.boxes, expected["boxes"], atol=0.01)
    np.testing.assert_allclose(found.scores, expected["scores"], atol=1e-4)
    np.testing.assert_allclose(found.embeddings @ unit("axes", 3).numpy().T, expected["embeddings"], atol=1e-4)


def test_conversion_lists_unknown_missing_and_misshapen_keys(tmp_path):
    state = {"backbone.conv1.weight": torch.zeros(64, 3, 3, 3), "backbone.extra": torch.zeros(1)}
    torch.save({"model": state | {"da_heads.anything": torch.zeros(1)}}, tmp_path / "released.pth")
    faults = r"unknown keys: backbone\.extra; missing.*backbone\.stages\.0.*another shape: backbone\.conv1\.weight"
    with pytest.raises(UserError, match=rf"released\.pth: .*{faults}"):
        convert("daps", tmp_path / "released.pth", tmp_path / "ours.pt")
    assert not (tmp_path / "ours.pt").exists()
    with pytest.raises(UserError, match="exists already"):
        convert("daps", tmp_path / "released.pth", tmp_path / "released.pth")


def test_a_daps_step_gives_the_releases_losses_gradients_and_memory(monkeypatch):
    method, expected = case.daps(case.released_state("daps"), case.NETWORK), RELEASED["step"]
    case.fix_randomness(monkeypatch)
    losses = method(*case.in_float64(monkeypatch, method), Streams(0))
    assert {name: loss.item() for name, loss in losses.items()} == close(expected["losses"])
    sum(losses.values()).backward()
    for name, (norm, product) in expected["gradients"].items():
        assert probe(name, method.get_parameter(name).grad) == pytest.approx([norm, product], abs=1e-4 * norm), name
    method.commit()
    rows = torch.cat([method.source_memory.rows, method.target_memory.rows])
    assert probe("memory", rows) == close(expected["memory"])


def test_pseudo_boxes_over_two_epochs_are_the_releases():
    stored = PseudoBoxes()
    for epoch, expected in enumerate(RELEASED["pseudo_boxes"]):
        found = case.detections(epoch)
        features = F.normalize(stored.update(found, 0.9, unit("trained rows", len(stored.boxes))))
        negatives = stored.hard_negatives(found, (0.8, 0.9), 0.3)
        assert [len(features), len(negatives)] == expected["counts"]
        probes = [*probe("boxes", stored.boxes), *probe("features", features), *probe("negatives", negatives)]
        assert probes == close(expected["probes"])


def test_the_mixer_and_its_losses_are_the_releases():
    mixer = Mixer(8)
    for index, layer in enumerate((mixer.summary, *mixer.decision), 1):
        for name, parameter in layer.named_parameters():
            parameter.data = 0.3 * normal(f"adaptiveFC{index}.{name}", *parameter.shape)
    maps = normal("s", 6, 8, 3, 3), normal("t", 6, 8, 3, 3)
    shares = mixer(*maps)
    mixed = F.normalize(mix(*maps, shares).flatten(1) @ normal("head", 72, 256))
    classes = torch.tensor([[0, 1, 2, 3, 0, 1], [4, 5, 6, 7, 8, 4]]).T
    losses = {
        "memory_bridge": memory_bridge(mixed, unit("rows", 9), classes, shares, 1.0),
        "feature_bridge": feature_bridge(unit("es", 6), unit("et", 6), mixed, shares),
        "disparity": disparity(shares),
    }
    for name, loss in losses.items():
        (gradient,) = torch.autograd.grad(loss, mixer.summary.weight, retain_graph=True)
        assert [loss.item(), *probe("mixer", gradient)] == close(RELEASED["ddam"][name])


@pytest.mark.parametrize("name", ["cluster", "neighbours"])
def test_fous_memories_are_the_releases(name):
    memory, embeddings, rows = Memory(), unit("embeddings", 7).requires_grad_(), torch.tensor([4, -2, 0, 4, 8, 4, 2])
    memory.reset(unit("rows", 9))
    if name == "cluster":
        loss = memory_loss(F.normalize(embeddings), memory.rows, rows, 0.05, floor=0)
    else:
        weight = 3.5 / (1 + math.log(1 + (math.e - 1) / 50))  # what the release arrives at; we round it to 3.4
        loss = neighbour_loss(F.normalize(embeddings), memory.rows, rows, 0.05, 0.55, weight)
    loss.backward()
    memory.update(embeddings, rows)
    found = [loss.item(), *probe("gradient", embeddings.grad), *probe("rows", memory.rows)]
    assert found == close(RELEASED["fous"][name])


def test_fous_labels_and_cbam_are_the_releases():
    prototypes = Prototypes()
    prototypes.vectors = unit("prototypes", 6) * torch.linspace(0.6, 1, 6)[:, None]
    prototypes.assign(unit("boxes", 30))
    assert prototypes.labels.tolist() == RELEASED["fous"]["labels"]

    attention, maps = CBAM(16), normal("map", 2, 16, 5, 6).requires_grad_()
    for index, parameter in enumerate(attention.parameters()):
        parameter.data = 0.3 * normal(f"cbam {index}", *parameter.shape)
    gated = attention(maps)
    gated.square().sum().backward()
    assert [*probe("map", gated), *probe("map", maps.grad)] == close(RELEASED["fous"]["cbam"])


@pytest.mark.parametrize("size", [50, 500])
def test_gallery_sizes_and_context_matching_are_seqnets(size, tmp_path):
    predictions = case.gallery_case(tmp_path, size)
    protocol = open_dataset(tmp_path).protocol(f"gallery-{size}")
    for cbgm, expected in zip((False, True), RELEASED["galleries"][str(size)], strict=True):
        assert list(score(predictions, protocol, cbgm).metrics.values())[:4] == close(expected)


def test_dscas_filter_is_the_releases():
    shrinkage, expected = Shrinkage(8), RELEASED["dsca"]["filter"]
    for name, parameter in shrinkage.named_parameters():
        values = normal(name, *parameter.shape)
        parameter.data = values.abs() + 0.1 if name in ("alpha", "beta") else values
    x = normal("map", 3, 8, 5, 4).requires_grad_()
    y = shrinkage(x)
    (y * normal("upstream", 3, 8, 5, 4)).sum().backward()
    found = {"output": y, "input": x.grad} | {name: value.grad for name, value in shrinkage.named_parameters()}
    for name, (norm, product) in expected.items():
        assert probe(name, found[name]) == pytest.approx([norm, product], abs=1e-4 * norm), name


def test_dscas_proxies_are_the_releases():
    method, expected = DSCA(DSCAConfig(), replace(case.NETWORK, backbone="resnet18"), Streams(0)), RELEASED["dsca"]
    method.source_memory.reset(unit("source memory", 5))
    features = unit("target memory", 7)
    method.hybrid_memory.rebuild(features, np.array(case.TARGET_CLASSES), negatives=features[:0])
    extracted, embeddings = method.target_memory.rows.clone(), unit("rois", 8).requires_grad_()
    loss = method.target_reid(HeadOutputs({}, None, embeddings, torch.tensor([0, -2, 1, 4, 3, 2, -2, 0])))["reid"]
    loss.backward()
    method.commit()
    assert loss.item() == close(expected["proxies"]["loss"])
    assert probe("gradient", embeddings.grad) == close(expected["proxies"]["gradient"])
    assert probe("memory", method.hybrid_memory.class_vectors()) == close(expected["proxies"]["memory"])
    assert torch.equal(method.target_memory.rows, extracted)
