"""Names of datasets, pooled sources, videos, and the order of frames in time."""

from pathlib import Path

import numpy as np
import pytest

from common.data.formats.recognition import open_dataset, open_datasets
from common.data.order import in_order, sequences
from common.data.pooling import pool
from common.data.scenes import Frame
from common.runtime.errors import UserError
from tests.common.data_cases import write, write_coco, write_mot
from tests.helpers import write_prw


def test_datasets_of_one_name_are_named_apart(tmp_path):
    folders = ["north/siteA/data", "south/siteA/data", "siteB/data", "other"]
    for folder in folders:
        write_mot(tmp_path / folder, [0])
    assert [dataset.name for dataset in open_datasets(tmp_path / folder for folder in folders)] == folders
    assert [dataset.name for dataset in open_datasets([tmp_path / "siteB/data"] * 2)] == ["data", "data"]


def test_pooled_sources_keep_their_identities_apart(tmp_path):
    for name in "ab":
        write_coco(tmp_path / name / "people.json", tmp_path / name, extra=[{"bbox": [40, 1, 9, 20]}])
    first, second = open_datasets([tmp_path / "a", tmp_path / "b"])
    pooled = pool([first, second])
    scenes = pooled.train_scenes()
    assert [scene.identities.tolist() for scene in scenes] == [[0, 1, -1]] * 6 + [[2, 3, -1]] * 6
    assert (pooled.name, len({scene.frame.name for scene in scenes})) == ("a+b", 12)
    assert pooled.train_frames() == [scene.frame for scene in scenes]
    assert len(sequences(pooled.train_frames())) == 2
    with pytest.raises(UserError, match="both have this image"):
        pool([first, open_dataset(tmp_path / "a/people.json")]).train_scenes()


def test_a_video_is_a_target_alone_or_in_a_folder(tmp_path):
    av = pytest.importorskip("av")
    with av.open(str(tmp_path / "door.mp4"), "w") as container:
        stream = container.add_stream("mpeg4", rate=10, width=96, height=64)
        for index in range(20):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((64, 96, 3), 10 * index, np.uint8))))
        container.mux(stream.encode())
    alone, folder = open_dataset(tmp_path / "door.mp4"), open_dataset(tmp_path)
    assert (alone.name, alone.labelled) == ("door", False)
    for dataset in (alone, folder):
        (sequence,) = sequences(dataset.train_frames())
        assert [frame.seconds for frame in sequence] == [0, 0.5, 1, 1.5]
        assert all(frame.path.is_file() for frame in sequence)


def test_evenly_numbered_names_are_a_sequence_and_others_are_not():
    names = ["cam2/f30.jpg", "cam2/f5.jpg", "cam2/f10.jpg", "cam2/f15.jpg", "IMG_3.jpg", "IMG_4.jpg", "IMG_90.jpg"]
    (sequence,) = sequences(in_order([Frame(name, Path()) for name in names]))
    assert [(frame.camera, frame.number) for frame in sequence] == [("2", 5), ("2", 10), ("2", 15), ("2", 30)]


@pytest.mark.parametrize(
    ("name", "gallery"),
    [
        ("cross-time", [0, 0, 0, 0, 1, 1]),  # 30 s are 750 of PRW's frames
        ("cross-time-1s", [1, 0, 0, 1, 1, 1]),
        ("cross-time-24f", [1, 0, 1, 1, 1, 1]),
    ],
)
def test_cross_time_leaves_out_the_frames_near_the_query(name, gallery, tmp_path):
    stems = ["c1s1_000250", "c1s1_001000", "c1s1_001025", "c1s1_001750", "c1s1_001775", "c2s1_001000"]
    write_prw(tmp_path, {}, {stem: [[5, 10, 10, 20, 40]] for stem in stems}, ["5 10 10 20 40 c1s1_001000"])
    protocol = open_dataset(tmp_path).protocol(name)
    assert protocol.gallery(0).tolist() == gallery
    assert protocol.match_image.tolist() == np.flatnonzero(gallery).tolist()


def test_cross_time_says_what_it_lacks(tmp_path):
    write_mot(tmp_path / "mot")
    with pytest.raises(UserError, match="Give the gap in frames"):
        open_dataset(tmp_path / "mot").protocol("cross-time")
    with pytest.raises(UserError, match="gives no gap"):
        open_dataset(tmp_path / "mot").protocol("cross-time-10")
    write(tmp_path / "mot/seqinfo.ini", "[Sequence]\nframeRate=2\n")
    in_seconds, in_frames = (open_dataset(tmp_path / "mot").protocol(f"cross-time-{gap}") for gap in ("0.5s", "1f"))
    assert in_seconds.match_image.tolist() == in_frames.match_image.tolist()
    write_coco(tmp_path / "photos/people.json", tmp_path / "photos", name="{}a.jpg")
    with pytest.raises(UserError, match="needs the order of the test images"):
        open_dataset(tmp_path / "photos").protocol("cross-time")
