import json
import shutil

import numpy as np
import pytest

from common.data.formats.recognition import open_dataset
from common.data.scenes import renumber
from common.runtime import files
from common.runtime.errors import UserError
from tests.helpers import write_cuhk, write_prw

BOX = [10, 10, 20, 40]


@pytest.fixture
def prw(tmp_path):
    train = {"c1s1_1": [[932, -3.5, 2.9, 10.7, 20.6], [-2, *BOX]], "c2s1_1": [[1, *BOX], [2, *BOX]], "c2s1_2": []}
    test = {
        "c1s2_1": [[5, *BOX]],
        "c1s2_2": [[5, 50, 10, 20, 40], [5, *BOX]],
        "c3s2_1": [[5, *BOX], [6, 60, 10, 20, 40]],
    }
    return write_prw(tmp_path / "PRW", train, test, ["5 -1.5 10.9 21.0 40.2 c1s2_1", "6 60 10 20 40 c3s2_1"])


@pytest.fixture
def cuhk(tmp_path):
    big = [200, 150, 100, 200]  # stored as uint8, though its corners do not fit
    images = {"a.jpg": [big, [5, 5, 0, 9], BOX], "b.jpg": [BOX], **{f"t{n}.jpg": [BOX] for n in range(5)}}
    gallery = [("t1.jpg", BOX), ("t1.jpg", BOX), ("t0.jpg", BOX), ("t2.jpg", []), ("t2.jpg", [])]
    protocols = {
        ("train_test/TestG100.mat", "TestG100"): [(("t0.jpg", BOX), gallery)],
        ("train_test/TestG50.mat", "TestG50"): [(("t0.jpg", BOX), gallery[1:4])],
        ("subset/Occlusion.mat", "Occlusion1"): [(("t3.jpg", BOX), [("t4.jpg", big)])],
        ("subset/Resolution.mat", "Test_Size"): [(("t4.jpg", BOX), [("t3.jpg", BOX), ("t0.jpg", [])])],
    }
    people = [[("b.jpg", BOX)], [("a.jpg", big)]]
    return write_cuhk(tmp_path / "cuhk", images, [f"t{n}.jpg" for n in range(5)], people, protocols)


def test_prw_rounds_frames_and_queries_as_the_reference_does(prw):
    dataset = open_dataset(prw)
    assert dataset.train_scenes()[0].boxes[0].tolist() == [0, 2, 10, 23]
    assert dataset.protocol().queries[0].box == (0, 10, 19, 51)


def test_identities_are_renumbered_with_and_without_unlabelled_people(prw):
    scenes = open_dataset(prw).train_scenes()
    assert [scene.identities.tolist() for scene in renumber(scenes)] == [[2, -1], [0, 1], []]
    assert renumber(scenes[1:])[0].identities.tolist() == [0, 1]


@pytest.mark.parametrize("key", ["anno_file", "anno_previous"])
def test_prw_reads_the_older_variable_names(tmp_path, key):
    root = write_prw(tmp_path, {"c1s1_1": [[7, *BOX]]}, {}, [], key)
    assert open_dataset(root).train_scenes()[0].boxes.tolist() == [[10, 10, 30, 50]]


def test_prw_galleries(prw):
    every, cross = (open_dataset(prw).protocol(name) for name in (None, "cross-camera"))
    assert every.gallery(0).tolist() == [False, True, True]
    assert every.match_box[:, 0].tolist() == [50, 10]  # of one id twice in a frame, the first
    assert every.true_matches.tolist() == [2, 0]
    assert (cross.gallery(0).tolist(), cross.match_image.tolist()) == ([False, False, True], [2])


def test_cuhk_widens_boxes_drops_empty_ones_and_matches_identities(cuhk):
    first, second = open_dataset(cuhk).train_scenes()
    assert first.boxes.tolist() == [[200, 150, 300, 350], [10, 10, 30, 50]]
    assert (first.identities.tolist(), second.identities.tolist()) == ([1, -1], [0])


@pytest.mark.parametrize(
    ("name", "gallery", "matches", "count"),
    [
        (None, [0, 1, 2], [1, 0], 3),  # a positive listed twice counts twice, and the query's own image stays
        ("gallery-50", [0, 1, 2], [1, 0], 2),
        ("gallery-all", [1, 2, 3, 4], [1], 1),
        ("occlusion", [4], [4], 1),
        ("resolution", [0, 3], [3], 1),
    ],
)
def test_cuhk_protocols(cuhk, name, gallery, matches, count):
    protocol = open_dataset(cuhk).protocol(name)
    assert np.flatnonzero(protocol.gallery(0)).tolist() == gallery
    assert (protocol.match_image.tolist(), protocol.true_matches.tolist()) == (matches, [count])


def test_a_dataset_is_found_one_level_down_unless_there_are_two(prw, tmp_path):
    assert open_dataset(tmp_path).root == prw
    shutil.copytree(prw, tmp_path / "copy")
    with pytest.raises(UserError, match="several datasets: PRW"):
        open_dataset(tmp_path)


def test_an_unknown_folder_lists_what_was_expected(tmp_path):
    with pytest.raises(UserError, match=r"annotation/Images\.mat.*frame_test\.mat.*train\.json.*image files"):
        open_dataset(tmp_path)


@pytest.mark.parametrize("content", [None, b"", b"MATLAB 5.0 MAT-file" + bytes(200), "half"])
def test_a_missing_or_corrupt_mat_is_named(prw, content):
    path = prw / "annotations/c2s1_1.jpg.mat"
    whole = path.read_bytes()
    path.unlink()
    if content is not None:
        path.write_bytes(whole[:-30] if content == "half" else content)
    with pytest.raises(UserError, match=r"c2s1_1\.jpg\.mat: "):
        open_dataset(prw).train_scenes()


def test_query_lists_as_editors_save_them(prw):
    path = prw / "query_info.txt"
    clean = open_dataset(prw).protocol().queries
    path.write_text("\ufeff" + path.read_text().replace(" ", "\t") + "\n \n", encoding="utf-8")
    assert open_dataset(prw).protocol().queries == clean
    path.write_text("5 1 2 3 4 c1s2_1\n5 1,5 2 3 4 c1s2_1")
    with pytest.raises(UserError, match=r"query_info\.txt, line 2"):
        open_dataset(prw).protocol()


def test_a_protocol_without_any_true_match_is_an_error(prw):
    (prw / "query_info.txt").write_text("6 60 10 20 40 c3s2_1")
    with pytest.raises(UserError, match="no query has a true match"):
        open_dataset(prw).protocol()


def test_an_oversized_annotation_file_is_refused_unread(prw):
    with (prw / "frame_train.mat").open("r+b") as file:
        file.truncate(files.MAX_ANNOTATION_BYTES + 1)
    with pytest.raises(UserError, match="over the limit"):
        open_dataset(prw).train_frames()


def coco(root, annotations, **rest):
    images = [{"id": n, "file_name": f"frames\\{n}.jpg"} for n in (2, 1)]
    people = [{"id": n, "bbox": BOX, "category_id": 1} | person for n, person in enumerate(annotations)]
    (root / "test.json").write_text(json.dumps({"images": images, "annotations": people} | rest), "utf-8-sig")
    return open_dataset(root)


SEEN_TWICE = [{"image_id": 1, "person_id": 0}, {"image_id": 2, "person_id": 0}]


def test_coco_keeps_people_and_draws_a_query_for_each_who_is_seen_twice(tmp_path):
    others = [
        {"image_id": 1},
        {"image_id": 1, "person_id": 9},
        {"image_id": 2, "category_id": 3},
        {"image_id": 2, "iscrowd": 1},
    ]
    categories = [{"id": 1, "name": "Person"}, {"id": 3, "name": "car"}]
    protocol = coco(tmp_path, SEEN_TWICE + others, categories=categories).protocol()
    assert [(s.frame.name, s.identities.tolist()) for s in protocol.scenes] == [
        ("frames/1.jpg", [0, -1, 9]),
        ("frames/2.jpg", [0]),
    ]
    assert [(query.identity, query.box) for query in protocol.queries] == [(0, (10, 10, 30, 50))]


@pytest.mark.parametrize(
    ("extra", "rest", "message"),
    [
        ([{"image_id": 7}], {}, "image_id 7"),
        ([{"image_id": 1, "bbox": [1, 2]}], {}, "annotations.2.bbox"),
        ([{"image_id": 1, "bbox": [1, 2, float("nan"), 4]}], {}, "not a finite number"),
        ([{"image_id": 1}], {"queries": [2]}, "query 2 is not a labelled"),
        ([{"image_id": 1}] * 2000, {}, "over the limit"),
    ],
)
def test_coco_faults_name_the_file_and_the_cause(tmp_path, extra, rest, message):
    with pytest.raises(UserError, match=rf"test\.json: .*{message}"):
        coco(tmp_path, SEEN_TWICE + extra, **rest).protocol()


@pytest.mark.parametrize(
    ("name", "counts"), [("mall", (207, 1502, 40, 135, 948, 35)), ("street", (174, 957, 29, 114, 672, 51))]
)
def test_real_folders_give_their_known_counts(real_data, name, counts):
    dataset = open_dataset(real_data / name)
    train, protocol = renumber(dataset.train_scenes()), dataset.protocol()
    people = np.concatenate([scene.identities for scene in train])
    test_boxes = sum(len(scene.boxes) for scene in protocol.scenes)
    assert (
        len(train),
        len(people),
        people.max() + 1,
        len(protocol.scenes),
        test_boxes,
        len(protocol.queries),
    ) == counts


def test_a_target_needs_no_training_annotations(prw, cuhk):
    for root, pattern in ((prw, "annotations/c?s1_*"), (cuhk, "**/Train.mat")):
        frames = [scene.frame for scene in open_dataset(root).train_scenes()]
        for path in list(root.glob(pattern)):
            path.unlink()
        assert open_dataset(root).train_frames() == frames
        assert open_dataset(root).protocol().queries
