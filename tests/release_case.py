"""Seeded inputs that the released code was run on. What it returned is in data/release_outputs.json."""

import json
import re
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

from benchmarks.deployment.release_keys import our_key
from common.data.batches import GroundTruth, make_batch
from common.data.scenes import Frame, Scene, corners
from common.data.views import View
from common.evaluation.predictions import Predictions
from common.inference.predictor import People
from common.network import boxes, detector
from common.network.config import NetworkConfig
from common.runtime.streams import Streams
from methods.daps import DAPS, DAPSConfig
from tests.helpers import write_cuhk

DATA = Path(__file__).parent / "data"
NETWORK = NetworkConfig(weights="none", short_side=96, long_side=160, rois=8, test_proposals=12)
DETECTION_SHARE = 0.3
TARGET_CLASSES = [0, 0, 1, 2, 1, 3, 4]  # of five pseudo-boxes and two hard negatives


def rng(name):
    return np.random.default_rng(zlib.crc32(name.encode()))


def normal(name, *shape):
    return torch.from_numpy(rng(name).standard_normal(shape, np.float32))


def unit(name, count):
    """Vectors that share a direction, so that some are neighbours."""
    return F.normalize(normal(name, count, 256) + 1.1 * normal("shared", 256))


def released_state(method):
    """Made-up weights, under the names and in the shapes that this method's release saves."""
    layouts = json.loads((DATA / "release_keys.json").read_text())
    state = {}
    for key, shape in (layouts["daps"] | layouts[method]).items():
        values = normal(key, *shape) if shape else torch.tensor(0)
        if key.endswith(("alpha", "beta")):
            values = 0.3 * values.abs() + 0.1
        elif len(shape) > 1:
            values *= (0.1 if "bbox_pred" in key else 1) / np.prod(shape[1:]) ** 0.5
        elif shape:
            values = 0.1 * values + key.endswith(("weight", "running_var"))
        state[key] = values
    return state


def images(domain):
    """Two (H, W, 3) images of different shapes."""
    coarse = (normal(f"{domain} image {index}", 1, 3, 9, 12) for index in range(2))
    fine = (
        F.interpolate(image, size, mode="bilinear") for image, size in zip(coarse, ((72, 100), (60, 130)), strict=True)
    )
    return [(255 * image[0].sigmoid()).byte().permute(1, 2, 0) for image in fine]


def people(domain):
    """Each image's boxes and labels."""
    found = [[[8, 6, 36, 62], [50, 10, 74, 66], [70, 20, 95, 70]], [[20, 4, 46, 56], [80, 8, 110, 58]]]
    labels = [[0, -1, 3], [3, 1]] if domain == "source" else [[0, 1, 2], [3, 4]]
    return [(np.array(own, np.float32), np.array(names)) for own, names in zip(found, labels, strict=True)]


def batch(pixels, annotations, network):
    views = [View(Scene(Frame("", Path()), *own)) for own in annotations]
    return make_batch(pixels, views, network, torch.device("cpu"))


KEYS = torch.from_numpy(rng("keys").permutation(2**17) / 2**17).float()


def fix_randomness(monkeypatch):
    """The n-th eligible anchor or RoI gets the n-th of KEYS, and so does the n-th unit under dropout."""
    draw = boxes.draw

    def fixed_draw(eligible, _keys, *counts):
        return draw(eligible, KEYS[eligible.cumsum(1) - 1], *counts)

    monkeypatch.setattr(boxes, "draw", fixed_draw)
    monkeypatch.setattr(detector, "draw", fixed_draw)
    monkeypatch.setattr(Streams, "uniform", lambda _, shape, _device: dropout_keys(shape))


def dropout_keys(shape):
    return KEYS[torch.arange(np.prod(shape)) % len(KEYS)].view(shape)


def released_to_ours(key):
    """A released DAPS's key in our method's state dict, discriminators included."""
    found = re.fullmatch(r"da_heads\.(\w+)\.(?:conv|fc)(\d)_da\.(\w+)", key)
    if not found:
        return (name := our_key(key, "daps")) and f"detector.{name}"
    head = {"imghead": "image", "inshead": "reid", "inshead_before": "detection"}[found[1]]
    layer = "last" if int(found[2]) == (2 if head == "image" else 3) else f"hidden.{int(found[2]) - 1}"
    return f"alignment.{head}.{layer}.{found[3]}"


def daps(state, network, source_rows=5, target_classes=TARGET_CLASSES):
    """Our DAPS with a release's weights, discriminators included, and seeded memories."""
    config = DAPSConfig(alignment_rois=network.rois, detection_share=DETECTION_SHARE)
    method = DAPS(config, network, Streams(0))
    own = method.state_dict()
    for key, values in state.items():
        if name := released_to_ours(key):
            own[name] = values.reshape(own[name].shape)
    method.load_state_dict(own)
    method.source_memory.reset(unit("source memory", source_rows))
    method.target_memory.reset(unit("target memory", len(target_classes)), torch.tensor(target_classes))
    return method


def probe(name, tensor):
    """Two numbers that stand for a tensor: its norm, and its product with a seeded direction."""
    flat = tensor.detach().flatten().double()
    return [float(flat.norm()), float(flat @ normal(name, len(flat)).double())]


def detections(epoch):
    """Twelve images' detections, best first. The boxes drift between epochs, and the scores change."""
    found = []
    for image in range(12):
        drift = rng(f"detections {image} {epoch}")
        lefts = np.array([0, 14, 60, 120, 180])[:, None]
        own = (lefts * [1, 0, 1, 0] + [10, 10, 40, 90] + drift.normal(0, 2.5, (5, 4))).astype(np.float32)
        scores = drift.uniform(0.7, 0.89 if image == 3 else 1, 5).astype(np.float32)
        found.append(People(own, scores, unit(f"people {image} {epoch}", 5).numpy())[np.argsort(-scores)])
    return found


def gallery_case(root, size, queries=12):
    """A CUHK-SYSU folder with galleries of `size` images, and predictions for it with context."""
    draws = rng(f"gallery {size}")
    names = [f"s{image}.jpg" for image in range(size + 10)]
    places = [[10 + 50 * slot, 10, 30, 80] for slot in range(3)]
    looks = draws.standard_normal((len(names), 3, 8))
    entries, asked = [], []
    for query in range(queries):
        own, *listed = draws.permutation(len(names))[: size + 1]
        looks[listed[:3]] = looks[own] + 0.7 * draws.standard_normal((3, 3, 8))  # the same three people
        gallery = [(names[image], places[query % 3] if index < 3 else []) for index, image in enumerate(listed)]
        entries.append(((names[own], places[query % 3]), gallery))
        asked.append(np.roll(looks[own], -(query % 3), 0))
    protocols = {(f"train_test/TestG{size}.mat", f"TestG{size}"): entries}
    write_cuhk(root, dict.fromkeys(names, places), names, [], protocols)

    kept = draws.random(3 * len(names)) < 0.8
    scores = draws.uniform(0.45, 1, len(kept)).astype(np.float32)
    embeddings, asked = (F.normalize(torch.tensor(np.array(v)), dim=-1).float().numpy() for v in (looks, asked))
    return Predictions(
        np.array(names),
        np.repeat(np.arange(len(names)), 3)[kept],
        np.tile(corners(np.array(places)), (len(names), 1)).astype(np.float32)[kept],
        scores[kept],
        (embeddings.reshape(-1, 8) * scores[:, None])[kept],
        asked[:, 0],
        np.repeat(np.arange(queries), 2),
        asked[:, 1:].reshape(-1, 8),
    )


def in_float64(monkeypatch, method):
    """The method and both domains' batches in float64, where no rounding tips a ReLU or a maximum."""
    batches = [
        batch(images(domain), people(domain), replace(NETWORK, enlarge=False)) for domain in ("source", "target")
    ]
    cross_entropy = F.binary_cross_entropy_with_logits
    monkeypatch.setattr(torch.Tensor, "float", torch.Tensor.double)
    monkeypatch.setattr(
        F, "binary_cross_entropy_with_logits", lambda logits, wanted: cross_entropy(logits, wanted.double())
    )
    method.double()
    return [
        replace(own, images=own.images.double(), truth=GroundTruth(own.truth.boxes.double(), own.truth.labels))
        for own in batches
    ]
