"""Each fast path of the detector against torchvision or the plain layers."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
import torchvision
from torch.testing import assert_close
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.rpn import AnchorGenerator, RegionProposalNetwork, RPNHead

from common.data.batches import BACKGROUND, Batch, GroundTruth
from common.inference import complexity
from common.inference.predictor import People, Predictor
from common.network.boxes import BoxSet, RoIs
from common.network.config import NetworkConfig
from common.network.detector import Detector
from common.network.norm import BatchNorm
from common.network.pooling import FeatureMap, roi_align
from common.network.rpn import RPN
from common.network.sampling import sample_rois
from common.network.tiny_conv import TinyMapConv
from common.runtime.streams import Streams
from tests.helpers import differing, snapshot

SMALL = NetworkConfig("resnet18", "none", anchor_sizes=(24, 48), roi_size=(4, 4), rois=8, test_proposals=20)
TRUTH = GroundTruth(
    torch.tensor([[[10.0, 8, 40, 70], [60, 20, 85, 80]], [[30, 5, 62, 60], [0, 0, 0, 0]]]),
    torch.tensor([[0, -1], [1, BACKGROUND]]),
)
SIZES = [(96, 128), (80, 100)]
LIMITS = torch.tensor([[128.0, 96, 128, 96], [100, 80, 100, 80]])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def random_rois(count):
    """Some are tiny, and some reach far outside the map."""
    corner = torch.rand(count, 2) * 170 - 40
    return RoIs(torch.cat([corner, corner + torch.rand(count, 2) ** 2 * 120], 1), torch.randint(2, (count,)))


def random_batch():
    return Batch(torch.randn(2, 3, 96, 128), SIZES, np.ones((2, 4), np.float32), TRUTH)


def reference_pooling(values, rois, size):
    return torchvision.ops.roi_align(values, torch.cat([rois.images[:, None], rois.boxes], 1), size, 1 / 16, 2)


def assert_same_with_gradients(ours, theirs, inputs, tolerance=1e-5):
    probe = torch.randn_like(theirs)
    outputs, expected = ([out, *torch.autograd.grad(out, inputs, probe)] for out in (ours, theirs))
    for a, b in zip(outputs, expected, strict=True):
        assert (a - b).norm() <= tolerance * b.norm()


@pytest.mark.parametrize(("size", "step"), [((14, 14), 1), ((14, 14), 2), ((7, 3), 2)])
def test_roi_align_equals_torchvisions(size, step):
    values, rois = torch.randn(2, 5, 6, 8, requires_grad=True), random_rois(60)
    ours = roi_align(FeatureMap(values, LIMITS), rois, size, step)
    assert_same_with_gradients(ours, reference_pooling(values, rois, size)[:, :, ::step, ::step], [values])


@pytest.mark.parametrize("given_pooled", [False, True])
def test_the_bottleneck_shortcut_equals_the_plain_head(given_pooled):
    head = Detector(NetworkConfig(weights="none"), Streams(0)).stage2
    values, rois = torch.randn(2, 1024, 6, 8, requires_grad=True), random_rois(3)
    features = FeatureMap(values, LIMITS)
    assert features.worth_projecting(head.blocks[0].conv1, 3 * 14 * 14)
    ours = head.from_map(features, rois, "target", roi_align(features, rois, (14, 14)) if given_pooled else None)
    theirs = head(reference_pooling(values, rois, 14), "target")
    first = head.blocks[0]
    # A ReLU or a maximum that rounding tips the other way moves the gradients more than the values.
    assert_close(ours, theirs, atol=1e-3, rtol=1e-3)
    assert_same_with_gradients(ours, theirs, [values, first.conv1.weight, first.downsample[0].weight], 2e-2)


@pytest.mark.parametrize(("stride", "size"), [(1, (2, 2)), (1, (4, 2)), (2, (4, 4)), (2, (7, 3))])
def test_the_tiny_map_product_equals_the_convolution(stride, size):
    conv, x = TinyMapConv(6, 5, 3, stride, 1), torch.randn(3, 6, *size, requires_grad=True)
    assert_same_with_gradients(conv.as_product(x), conv(x), [x, conv.weight, conv.bias])


def test_the_rpn_equals_torchvisions():
    config = replace(SMALL, anchors=10_000, train_candidates=200, train_proposals=50)  # every anchor is drawn
    ours, head = RPN(16, config), RPNHead(16, 6)
    for own, other in ((ours.conv, head.conv[0][0]), (ours.objectness, head.cls_logits), (ours.deltas, head.bbox_pred)):
        for name, parameter in own.named_parameters():
            torch.nn.init.normal_(parameter, std=0.1)
            getattr(other, name).data = parameter.data.view_as(getattr(other, name))
    anchors = AnchorGenerator((config.anchor_sizes,), (config.anchor_ratios,))
    theirs = RegionProposalNetwork(anchors, head, 0.7, 0.3, 10_000, 0.5, {"training": 200}, {"training": 50}, 0.7)
    values = torch.randn(2, 16, 6, 8, requires_grad=True)
    targets = [{"boxes": TRUTH.boxes[0]}, {"boxes": TRUTH.boxes[1, :1]}]
    boxes, expected = theirs(ImageList(torch.zeros(2, 3, 96, 128), SIZES), {"0": values}, targets)

    features = FeatureMap(values, LIMITS)
    proposals, losses = ours.propose(features), ours.losses(features, TRUTH, Streams(0))
    assert_close(proposals.boxes[proposals.valid], torch.cat(boxes), atol=1e-3, rtol=0)
    assert_close([losses["rpn_score"], losses["rpn_box"]], [expected["loss_objectness"], expected["loss_rpn_box_reg"]])
    assert_close(
        torch.autograd.grad(sum(losses.values()), [values, ours.conv.weight]),
        torch.autograd.grad(sum(expected.values()), [values, head.conv[0][0].weight]),
    )


def test_sampling_balances_keeps_order_and_ignores_padding():
    near, far = (TRUTH.boxes[:, :1] + torch.rand(2, 10, 4), torch.tensor([90.0, 0, 99, 9]) + torch.rand(2, 10, 4))
    valid = torch.tensor([[True] * 20, [True] + [False] * 17 + [True] * 2])
    sample = sample_rois(BoxSet(torch.cat([near, far], 1), valid), TRUTH, 8, Streams(0))
    first, second = (sample.rois.images == image for image in (0, 1))
    assert (int(first.sum()), int(sample.foreground[first].sum())) == (8, 4)
    assert sample.labels[second].tolist() == [1, BACKGROUND, BACKGROUND, 1]
    assert torch.equal(sample.rois.boxes[-1], TRUTH.boxes[1, 0])
    regrouped = sample.regroup(sample.rois.boxes)
    assert torch.equal(regrouped.boxes[regrouped.valid], sample.rois.boxes)


def test_batch_norm_equals_torchs_and_bears_a_single_sample():
    ours, theirs, x = BatchNorm(3), torch.nn.BatchNorm1d(3), torch.randn(5, 3)
    assert_close(ours(x), theirs(x))
    assert_close(ours(x[:1]), theirs.eval()(x[:1]))
    assert_close(ours.running_var, theirs.running_var)


def train_once(detector, batch, domain="target"):
    features = detector.features(batch)
    outputs = detector.supervise(features, detector.rpn.propose(features), batch.truth, domain, Streams(0))
    detector.instances(features, detector.rpn.propose(features), 3, Streams(1))  # leaves the other branch selected
    (sum(outputs.losses.values()) + outputs.embeddings.sum()).backward()
    return outputs


@pytest.mark.parametrize("backbone", ["resnet18", "resnet50"])
def test_folded_inference_equals_the_unfolded_network(backbone):
    detector, batch = (Detector(replace(SMALL, backbone=backbone, quick_start=True), Streams(0)), random_batch())
    for norm in detector.modules():
        if isinstance(norm, BatchNorm):
            torch.nn.init.normal_(norm.bias, std=0.3)
            norm.momentum = 1.0
    train_once(detector, batch)
    rois = RoIs(random_rois(12).boxes, torch.arange(12) // 6)
    embeddings = {}
    for domain in ("source", "target"):
        predictor = Predictor(detector, torch.float32, domain)
        embeddings[domain] = np.concatenate(
            predictor.embed(batch, predictor.features(batch), np.split(rois.boxes.numpy(), 2))
        )
        with torch.no_grad():
            expected = detector.eval().embed_pooled(reference_pooling(detector.backbone(batch.images), rois, 4), domain)
        np.testing.assert_allclose(embeddings[domain], expected, atol=1e-3)
    assert abs(embeddings["source"] - embeddings["target"]).max() > 0.02


@pytest.mark.parametrize("backbone", ["resnet18", "resnet50"])
def test_activation_checkpointing_saves_memory_and_changes_nothing(backbone):
    plain, batch = Detector(replace(SMALL, backbone=backbone), Streams(0)), random_batch()
    plain.checkpoint_activations(stages=0, heads=False)
    lean = copy.deepcopy(plain)
    lean.checkpoint_activations(stages=3, heads=True)
    kept = []
    for detector in (plain, lean):
        with complexity.saved_activations(detector) as sizes:
            train_once(detector, batch)
        kept.append(sum(sizes.values()))
    assert kept[1] < 0.7 * kept[0]  # at this size, copies of weights are much of the rest
    assert not differing(snapshot(plain), snapshot(lean))
    assert_close([p.grad for p in lean.parameters()], [p.grad for p in plain.parameters()], atol=0, rtol=0)


def test_boxes_scores_and_embeddings_stay_float32_under_autocast():
    detector = Detector(SMALL, Streams(0))
    with torch.autocast("cpu", torch.bfloat16):
        features = detector.features(random_batch())
        proposals = detector.rpn.propose(features)
        outputs = detector.supervise(features, proposals, TRUTH, "source", Streams(0))
    assert features.values.dtype == outputs.pooled.dtype == torch.bfloat16
    assert {tensor.dtype for tensor in (proposals.boxes, outputs.embeddings, *outputs.losses.values())} == {
        torch.float32
    }


def test_an_image_without_a_detection_gives_none_or_its_best():
    predictor, batch = Predictor(Detector(SMALL, Streams(0)), torch.float32), random_batch()
    features = predictor.features(batch)
    assert [people.suppressed().embeddings.shape for people in predictor.candidates(batch, features, 1.0)] == [
        (0, 256)
    ] * 2
    best = [people.scores.tolist() for people in predictor.candidates(batch, features, 1.0, keep_best=True)]
    assert best == [[people.scores.max()] for people in predictor.candidates(batch, features, 0.0)]


def test_a_query_box_suppresses_its_detection_and_frees_what_that_hid():
    boxes = np.array([[2, 0, 12, 10], [5, 0, 15, 10]], np.float32)
    people = People(boxes, np.array([1.0, 0.8], np.float32), np.eye(2))
    assert people.suppressed().boxes.tolist() == [[2, 0, 12, 10]]
    assert people.suppressed(np.array([0, 0, 10, 10])).boxes.tolist() == [[5, 0, 15, 10]]


def test_gmacs_agree_with_a_worked_count():
    detector = Detector(replace(SMALL, anchor_ratios=(1.0,)), Streams(0))
    backbone = 1.8136 - 0.4110  # torchvision's ResNet-18 at 224x224, less layer4
    rpn = 14 * 14 * 256 * (9 * 256 + 5 * 2) / 1e9
    heads = (20 + 10) * 0.4110 * (2 * 2) / (7 * 7)
    assert complexity.inference_gmacs(detector, (224, 224)) == pytest.approx(backbone + rpn + heads, rel=2e-3)
