"""Augmentation keeps boxes on their people, and depends on the seed alone."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from common.data.augmentation import STRONG_AUGMENTATION
from common.data.batches import BACKGROUND, DEVIATION, MEAN, load_batches
from common.data.cropping import Picture, crop
from common.data.scenes import Frame, Scene
from common.network.config import NetworkConfig
from common.runtime import distributed
from common.runtime.streams import Streams
from common.training.batch_plan import plan_epoch
from common.training.config import TrainingConfig

CPU = torch.device("cpu")
SIZING = NetworkConfig(short_side=96, long_side=160)
GEOMETRIES = {
    "scale": {"scale_range": (0.5, 1.5)},
    "crop": {"scale_range": (0.5, 1.5), "crop_size": (64, 80)},
    "crop larger than the image": {"crop_size": (256, 256)},
    "mosaic": {"scale_range": (0.5, 1.5), "crop_size": (160, 128), "mosaic": True},
    "mosaic of the image's size": {"mosaic": True},
}


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    """Black images in which identity i is a rectangle that is bright in colour channel i alone."""
    folder, random, scenes = tmp_path_factory.mktemp("rectangles"), np.random.default_rng(0), []
    for index in range(4):
        pixels = np.zeros((120, 180, 3), np.uint8)
        corners = np.array([[60 * identity + random.integers(30), random.integers(60)] for identity in range(3)])
        boxes = np.concatenate([corners, corners + np.array([24, 56])], 1)
        for identity, (left, top, right, bottom) in enumerate(boxes):
            pixels[top:bottom, left:right, identity] = 200
        Image.fromarray(pixels).save(path := folder / f"{index}.png")
        scenes.append(Scene(Frame(path.name, path), boxes.astype(np.float32), np.arange(3)))
    return scenes


def batches(items, steps=3, workers=0, seed=0, first_step=0, **settings):
    plan = plan_epoch(items, steps, TrainingConfig(batch_size=2, **settings), Streams(seed))
    return list(load_batches(plan[first_step:], SIZING, CPU, workers, plain_views=True))


def people(batch):
    """Each true box's identity and its (3, h, w) pixels, from 0 to 255."""
    images = 255 * (batch.images * torch.tensor(DEVIATION)[:, None, None] + torch.tensor(MEAN)[:, None, None])
    for image, boxes, labels in zip(images, batch.truth.boxes, batch.truth.labels, strict=True):
        for (left, top, right, bottom), label in zip(boxes.round().int().tolist(), labels.tolist(), strict=True):
            if label != BACKGROUND:
                yield label, image[:, top:bottom, left:right]


@pytest.mark.parametrize("geometry", GEOMETRIES.values(), ids=GEOMETRIES)
def test_boxes_and_identities_follow_the_pixels(scenes, geometry):
    seen = [person for batch in batches(scenes, 8, **geometry) for person in people(batch)]
    assert len(seen) >= 16
    for identity, pixels in seen:
        assert pixels[identity, 1:-1, 1:-1].min() > 150


def test_a_crop_clips_a_cut_person_and_drops_a_sliver():
    boxes = np.array([[0, 0, 20, 40], [20, 0, 50, 40], [36, 0, 60, 40]], np.float32)
    picture = Picture(torch.zeros(3, 40, 100, dtype=torch.uint8), boxes, np.arange(3))
    cropped = crop(picture, 2.0, np.array([80, 80]), boxes[0], np.random.default_rng(0))
    assert cropped.boxes.tolist() == [[0, 0, 40, 80], [40, 0, 80, 80]]
    assert cropped.labels.tolist() == [0, 1]


def test_the_plain_view_has_the_geometry_and_none_of_the_changes(scenes):
    strong = batches(scenes, **GEOMETRIES["mosaic"], **STRONG_AUGMENTATION)
    for batch, geometry_only in zip(strong, batches(scenes, **GEOMETRIES["mosaic"]), strict=True):
        assert torch.equal(batch.plain.images, geometry_only.images)
        assert torch.equal(batch.plain.truth.boxes, batch.truth.boxes)
        assert not torch.equal(batch.plain.images, batch.images)


def test_without_augmentation_the_plain_view_is_the_batch(scenes):
    (batch,) = batches(scenes, 1)
    assert batch.plain.images is batch.images


def test_erasing_hides_a_part_of_each_person(scenes):
    for identity, pixels in people(batches(scenes, 1, erasing=1.0)[0]):
        erased = pixels[(identity + 1) % 3] > 100
        assert 0 < erased.float().mean() < 0.35


def test_frames_without_boxes_are_augmented_and_get_no_truth(scenes):
    (batch,) = batches([scene.frame for scene in scenes], 1, **GEOMETRIES["mosaic"], erasing=1.0)
    assert batch.truth is None and batch.plain.truth is None
    assert not torch.equal(batch.images, batch.plain.images)


def test_a_scene_without_people_gives_only_padding(scenes):
    empty = replace(scenes[0], boxes=scenes[0].boxes[:0], identities=scenes[0].identities[:0])
    (batch,) = batches([empty], 1, **GEOMETRIES["mosaic"], **STRONG_AUGMENTATION)
    assert (batch.truth.labels == BACKGROUND).all()


def test_only_the_seed_decides_what_is_drawn(scenes, monkeypatch):
    settings = GEOMETRIES["mosaic"] | STRONG_AUGMENTATION
    global_state = torch.get_rng_state()
    expected = batches(scenes, **settings)[-1].images
    assert torch.equal(torch.get_rng_state(), global_state)
    assert torch.equal(batches(scenes, workers=2, **settings)[-1].images, expected)
    assert torch.equal(batches(scenes, first_step=2, **settings)[0].images, expected)
    assert not torch.equal(batches(scenes, seed=1, **settings)[-1].images, expected)
    monkeypatch.setattr(distributed, "world_size", lambda: 2)
    monkeypatch.setattr(distributed, "rank", lambda: 1)
    assert torch.equal(batches(scenes, **settings)[-1].images, expected[1:])


def test_mosaics_of_mostly_empty_footage_prefer_its_people(scenes, monkeypatch):
    empty = replace(scenes[1], boxes=scenes[1].boxes[:0], identities=scenes[1].identities[:0])

    def people_shown():
        drawn = batches([scenes[0], *[empty] * 19], 40, **GEOMETRIES["mosaic"])
        return sum(len(list(people(batch))) for batch in drawn)

    preferring = people_shown()
    monkeypatch.setattr("common.data.views.DRAWS_FOR_PEOPLE", 1)
    assert preferring > 2 * people_shown()


def test_the_mosaic_share_decides_how_many_images_are_mosaics(scenes):
    """A single crop of this size is the whole resized image, and a mosaic is larger."""
    drawn = batches(scenes, 50, crop_size=(128, 160), mosaic=True, mosaic_share=0.25)
    sizes = [size for batch in drawn for size in batch.sizes]
    assert 65 <= sizes.count((96, 144)) <= 85
