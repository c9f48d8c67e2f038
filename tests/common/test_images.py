import os
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image
from torchvision.models.detection.transform import GeneralizedRCNNTransform

from common.data import cache
from common.data.batches import BACKGROUND, DEVIATION, MEAN, load_batches, make_batch
from common.data.images import check_boxes, check_images, image_info, read_image
from common.data.scenes import Frame, Scene
from common.data.views import View
from common.network.config import NetworkConfig
from common.runtime.errors import UserError
from common.runtime.stopping import outlive_stop_signals

CPU = torch.device("cpu")
PIXELS = np.random.default_rng(0).integers(256, size=(40, 60, 3), dtype=np.uint8)


def saved(path, image=None, **options):
    (image or Image.fromarray(PIXELS)).save(path, **options)
    return Frame(path.name, path)


def test_batches_equal_torchvisions_transform():
    generator = torch.Generator().manual_seed(0)
    pixels = [torch.randint(256, (*size, 3), generator=generator, dtype=torch.uint8) for size in ((45, 80), (37, 122))]
    boxes = [np.array([[3, 4, 20, 30], [30, 2, 50, 33]], np.float32), np.array([[10, 5, 40, 35]], np.float32)]
    views = [
        View(Scene(Frame("", Path()), own, np.arange(len(own))), flip)
        for own, flip in zip(boxes, (False, True), strict=True)
    ]
    batch = make_batch(pixels, views, NetworkConfig(short_side=90, long_side=150), CPU)

    images = [pixels[0].permute(2, 0, 1) / 255, pixels[1].permute(2, 0, 1).flip(2) / 255]
    targets = [{"boxes": torch.from_numpy(boxes[0])}, {"boxes": torch.tensor([[82.0, 5, 112, 35]])}]
    expected, targets = GeneralizedRCNNTransform(90, 150, MEAN, DEVIATION)(images, targets)
    torch.testing.assert_close(batch.images, expected.tensors, atol=1e-4, rtol=0)
    assert batch.sizes == expected.image_sizes
    torch.testing.assert_close(
        batch.truth.boxes[batch.truth.labels != BACKGROUND], torch.cat([t["boxes"] for t in targets])
    )


def test_grey_alpha_and_rotated_images_read_as_shown(tmp_path):
    image = Image.fromarray(PIXELS)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    turned = saved(tmp_path / "turned.png", image.rotate(90, expand=True), exif=exif)
    assert np.array_equal(read_image(turned.path), PIXELS)
    assert (image_info(turned).height, image_info(turned).width) == (40, 60)
    assert np.array_equal(read_image(saved(tmp_path / "alpha é.PNG", image.convert("RGBA")).path), PIXELS)
    assert np.array_equal(read_image(saved(tmp_path / "grey.png", image.convert("L")).path)[..., 1], image.convert("L"))


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_a_truncated_image_is_found_by_the_check(tmp_path, name):
    frame = saved(tmp_path / name)
    check_images([frame])
    frame.path.write_bytes(frame.path.read_bytes()[:-300])
    with pytest.raises(UserError, match=rf"{name}: .*truncated"):
        check_images([frame])


def test_missing_and_oversized_images_are_named(tmp_path):
    with pytest.raises(UserError, match=r"1 of 2 images are missing: .*gone\.jpg"):
        check_images([saved(tmp_path / "a.jpg"), Frame("gone.jpg", tmp_path / "gone.jpg")])
    with pytest.raises(UserError, match=r"huge\.png: 9000x8000 is over the limit"):
        check_images([saved(tmp_path / "huge.png", Image.new("1", (9000, 8000)))])


def test_a_box_may_stick_out_of_its_image_but_not_miss_it(tmp_path):
    frame = saved(tmp_path / "a.jpg")
    check_boxes([Scene(frame, np.array([[-5, 30, 10, 90]]), np.array([0]))])
    with pytest.raises(UserError, match=r"a\.jpg: the box \[60, 5, 70, 20\].*60x40"):
        check_boxes([Scene(frame, np.array([[60, 5, 70, 20]]), np.array([0]))])


def test_workers_give_the_same_batches_and_a_clean_error(tmp_path):
    plan = [[View(saved(tmp_path / "a.png"), flip=True)], [View(Frame("gone.jpg", tmp_path / "gone.jpg"))]]
    config = NetworkConfig(short_side=32)
    batches = load_batches(plan, config, CPU, workers=1)
    assert torch.equal(next(batches).images, next(load_batches(plan, config, CPU, workers=0)).images)
    with pytest.raises(UserError, match=r"^\S+gone\.jpg: cannot read this image: No such file"):
        next(batches)


def test_a_second_run_reads_no_unchanged_file_and_notices_a_changed_one(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "cache_folder", lambda: tmp_path / "cache")
    monkeypatch.setattr(cache, "time", SimpleNamespace(time=lambda: 0))  # no file has only just been written
    path, reads = tmp_path / "a.txt", []

    def run():
        results = cache.FileCache("test", lambda path: reads.append(path) or path.read_text())
        text = results.of(path)
        results.save()
        return text

    path.write_text("one")
    assert (run(), run(), len(reads)) == ("one", "one", 1)
    before = path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:  # until the file system's clock has ticked
        path.write_text("two")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert run() == "two"


@pytest.mark.skipif(sys.platform != "linux", reason="the patch reaches only a forked worker")
def test_a_worker_outlives_a_request_to_stop_that_comes_while_it_starts(pair, monkeypatch):
    def signalled_start(worker):
        signal.raise_signal(signal.SIGINT)
        outlive_stop_signals(worker)

    monkeypatch.setattr("common.data.batches.outlive_stop_signals", signalled_start)
    plan = [[View(Frame(path.name, path))] for path in sorted(pair[0].rglob("*.jpg"))[:2]]
    assert len(list(load_batches(plan, NetworkConfig(short_side=64), CPU, workers=1))) == 2
