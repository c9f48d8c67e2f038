"""The same clip must be read from each tool's layout, and what is left out must be counted."""

import json
import logging
import shutil

import pytest
from PIL import ExifTags, Image

from benchmarks.data import check
from common.data.accounting import announce
from common.data.formats.recognition import open_dataset
from common.evaluation.metrics import score
from common.runtime.errors import UserError
from common.runtime.progress import log
from tests.common.data_cases import (
    FRAMES,
    PERSON,
    TEST,
    TRAIN,
    people,
    perfect_predictions,
    write,
    write_coco,
    write_csv,
    write_image,
    write_mot,
    write_people_files,
)

CAR = {"bbox": [1, 1, 30, 10], "category_id": 2}
PERSON_AND_CAR = [*PERSON, {"id": 2, "name": "car"}]


def track(person):
    return {"attributes": {"occluded": False, "track_id": person - 1}}


def cvat(root):
    path = root / "annotations/instances_default.json"
    gone = {"bbox": [40, 1, 9, 20], "attributes": {"track_id": 8, "outside": True}}
    write_coco(path, root / "images/default", identity=track, extra=[CAR, gone], categories=PERSON_AND_CAR)


def cvat_masks_and_text_attributes(root):
    def mask(person):
        return {"iscrowd": 1, "attributes": {"Person ID": f"guest {person}"}}

    write_coco(root / "annotations/instances_default.json", root / "images", identity=mask)


def datumaro(root):
    for subset, frames in (("Train", TRAIN), ("Validation", TEST)):
        path = root / f"annotations/instances_{subset}.json"
        write_coco(path, root / "images" / subset, frames, identity=track)
        write(
            path.with_name(f"image_info_{subset}.json"), json.dumps(json.loads(path.read_text()) | {"annotations": []})
        )


def roboflow(root):
    classes = [{"id": n, "name": f"person-{n}", "supercategory": "guests"} for n in range(1, 5)]
    categories = [{"id": 0, "name": "guests", "supercategory": "none"}, *classes]
    for split, frames in (("train", TRAIN), ("valid", [10]), ("test", TEST)):
        path = root / split / "_annotations.coco.json"
        write_coco(path, root / split, frames, identity=lambda person: {"category_id": person}, categories=categories)


def fiftyone(root):
    for split, frames in (("train", TRAIN), ("validation", TEST)):
        path = root / split / "labels.json"
        write_coco(path, root / split / "data", frames, identity=lambda person: {"index": person})
    write(root / "info.json", '{"name": "shop"}')


def label_studio(root):
    name = "..\\..\\label-studio\\media\\upload\\1\\shop%20{}.jpg"
    write_coco(root / "result.json", root / "images", name=name, image=lambda _: {"width": None, "height": None})
    for path in list(root.glob("images/*")):
        path.rename(path.with_name(path.name.replace("%20", " ")))


def gfn(root):
    for split, frames in (("train", [0, 1]), ("val", [2, 3]), ("trainval", TRAIN), ("test", TEST)):
        write_coco(
            root / f"coco/{split}.json",
            root / "Image/SSM",
            frames,
            identity=lambda person: {"person_id": f"p{person}", "is_known": True},
        )


def alignps(root):
    write_coco(root / "train_pid_new.json", root / "frames", TRAIN)
    write_coco(root / "test_new.json", root / "frames", TEST)


def cocovid(root):
    for split, frames in (("half-train", TRAIN), ("half-val", TEST), ("train", FRAMES)):
        write_coco(
            root / f"annotations/{split}_cocoformat.json",
            root / "train/clip/img1",
            frames,
            "clip/img1/{}.jpg",
            identity=lambda person: {"instance_id": person},
            image=lambda frame: {"video_id": 1, "frame_id": frame},
            videos=[{"id": 1, "name": "clip", "fps": 25}],
        )


def coco_with_nulls_and_strays(root):
    nulls = {"image": lambda _: {"camera": None}, "extra": [{"bbox": None}], "categories": None, "info": None}
    write_coco(
        root / "people.json", root, identity=lambda person: {"person_id": f"{person}.0", "iscrowd": None}, **nulls
    )
    write(root / "settings.json", '{"fps": 25}')
    write(root / "times.csv", "image,seconds\n0.jpg,0")


def cvat_mot(root):
    write_mot(root, name="frame_{:06d}.PNG", first=0, tail="1,2,1.0", extra=["9,1,1,30,10,1,1,1.0"])
    write(root / "gt/labels.txt", "car\nperson\n")


def dancetrack(root):
    write_mot(root / "train1/dancetrack0001", TRAIN, "{:08d}.jpg")
    write_mot(root / "val/dancetrack0004", TEST, "{:08d}.jpg")
    write_mot(root / "test1/dancetrack0003", [0, 1], "{:08d}.jpg", truth=False)


def mot17(root):
    write_mot(root / "MOT17/train/MOT17-02-DPM", extra=["9,40,1,9,20,0,7,1", "8,1,1,30,10,0,3,1"])
    write_mot(root / "MOT17/test/MOT17-01-DPM", truth=False)
    for detector in ("FRCNN", "SDP"):
        shutil.copytree(root / "MOT17/train/MOT17-02-DPM", root / f"MOT17/train/MOT17-02-{detector}")


def mot_with_other_numbers_in_names(root):
    write_mot(root, name="2027_{:03d}_cam2.jpg", tail="1,0,-1")
    write_image(root / "img1/thumbnail_1.jpg")


def mot_with_tabs(root):
    write_mot(root, tail="1,-1,-1,-1")
    rows = "frame,id,x,y,w,h,conf,X,Y,Z\n" + (root / "gt/gt.txt").read_text()
    write(root / "gt/gt.txt", rows.replace(",", "\t"))


def mot_with_trailing_commas(root):
    write_mot(root, tail="1,1,1,")


def csv_of_fractions(root):
    def row(image, person, x, y, w, h):
        return f"{image},{x / 96},{y / 64},{(x + w) / 96},{(y + h) / 64},{person}"

    write_csv(root / "people.csv", root, "image,x1,y1,x2,y2,id", row)


def csv_of_centres_with_decimal_identities(root):
    def row(image, person, x, y, w, h):
        return f"{image},{x + w / 2},{y + h / 2},{w},{h},{('1.1', '1.10', '2.1', '2.10')[person - 1]}"

    write_csv(root / "people.csv", root / "frames", "image,cx,cy,w,h,id", row)


def csv_in_split_folders(root):
    def row(image, person, x, y, w, h):
        return f"{image},96,64,person,{x},{y},{x + w},{y + h},{person}\n{image},96,64,car,1,1,30,10,9"

    header = "filename,width,height,class,xmin,ymin,xmax,ymax,track_id"
    for split, frames in (("train", TRAIN), ("valid", TEST)):
        write_csv(root / split / "_annotations.csv", root / split, header, row, frames)


def assert_is_the_clip(root):
    result, dataset = check(root), open_dataset(root)
    assert (result["faults"], result["warnings"]) == ([], [])
    scenes = dataset.train_scenes() + dataset.protocol().scenes
    assert [result["splits"][split]["images"] for split in ("train", "test")] == [6, 4]
    expected = [[[x, y, x + w, y + h] for _, (x, y, w, h) in people(frame)] for frame in FRAMES]
    assert [scene.boxes.round(3).tolist() for scene in scenes] == expected
    pairs = [tuple(scene.identities.tolist()) for scene in scenes]
    assert pairs == [pairs[0]] * 6 + [pairs[6]] * 4
    assert len({*pairs[0], *pairs[6]} - {-1}) == 4


@pytest.mark.parametrize(
    "layout",
    [
        *(cvat, cvat_masks_and_text_attributes, datumaro, roboflow, fiftyone, label_studio, gfn, alignps, cocovid),
        *(coco_with_nulls_and_strays, cvat_mot, dancetrack, mot17, mot_with_other_numbers_in_names, mot_with_tabs),
        *(mot_with_trailing_commas, csv_of_fractions, csv_of_centres_with_decimal_identities, csv_in_split_folders),
    ],
)
def test_each_layout_gives_the_same_clip(layout, tmp_path):
    layout(tmp_path)
    assert_is_the_clip(tmp_path)


def test_a_users_reader_is_tried_first(tmp_path, monkeypatch):
    write(
        tmp_path / "shop_reader.py",
        """
import numpy as np
from common.data.formats.scene_list import SceneList
from common.data.scenes import Frame

class Shop(SceneList):
    marks = ("door",)

    def read(self):
        rows = {image: np.loadtxt(image.with_suffix(".people")) for image in self.root.glob("door/*.jpg")}
        return [self.scene(Frame(image.name, image), table[:, 1:], table[:, 0]) for image, table in rows.items()]
""",
    )
    shop = write_people_files(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PERSON_SEARCH_READERS", "shop_reader:Shop")
    assert_is_the_clip(shop)
    for name, message in (("shop_reader:Gone", "cannot import"), ("shop_reader:Frame", "not a subclass")):
        monkeypatch.setenv("PERSON_SEARCH_READERS", name)
        with pytest.raises(UserError, match=message):
            open_dataset(shop)


def left_out(root):
    return {(omission["number"], omission["unit"], omission["cause"]) for omission in check(root)["left_out"]}


def test_what_is_left_out_is_counted_by_cause_in_the_check_and_at_a_runs_start(tmp_path, caplog, monkeypatch):
    mot17(tmp_path)
    assert left_out(tmp_path) == {
        (10, "images", "in sequences without gt/gt.txt"),
        (20, "images", "in copies of a sequence for other detectors"),
        (10, "boxes", "class car, which is not people"),
        (10, "boxes", "class static person, whose detection is no error"),
    }
    dataset = open_dataset(tmp_path)
    monkeypatch.setattr(log, "handlers", [caplog.handler])
    with caplog.at_level(logging.INFO, log.name):
        announce("source", dataset, dataset.train_scenes())
    assert "train 6 images, 12 boxes, 2 identities" in caplog.text
    assert "Left out: 10 boxes (class car, which is not people" in caplog.text


def test_an_unused_split_and_a_test_split_without_queries_are_counted(tmp_path):
    roboflow(tmp_path / "a")
    assert (1, "images", "only in valid/_annotations.coco.json, which is not used") in left_out(tmp_path / "a")
    write_coco(tmp_path / "b/people.json", tmp_path / "b", identity=lambda person: {"person_id": 2 - person})
    assert left_out(tmp_path / "b") == {(4, "images", "in the test split, which has nobody to search for")}


def few_annotated(root):
    write_coco(root / "people.json", root, [0, 1, 2])
    for frame in range(3, 10):
        write_image(root / f"{frame}.jpg")


def rotated(root):
    write_coco(root / "people.json", root)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    write_image(root / "0.jpg", exif=exif)


def frames_in_two_folders(root):
    write_coco(root / "people.json", root / "left")
    shutil.copytree(root / "left", root / "right")


def damaged_first_row(root):
    write_mot(root)
    write(root / "gt/gt.txt", "n/a" + (root / "gt/gt.txt").read_text()[1:])


def coco(**options):
    return lambda root: write_coco(root / "people.json", root, **options)


def fractions_of_corner_or_centre(root):
    write_csv(root / "people.csv", root, "image,x,y,w,h,id", lambda image, person, *_: f"{image},.5,.5,.1,.2,{person}")


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        (lambda root: write_mot(root, tail="1,3,1"), "no boxes. Dropped were 20 boxes .class car"),
        (coco(identity=lambda _: {}), "no person in its training split has an identity"),
        (damaged_first_row, "gt.txt, line 1: .* is not a row of numbers"),
        (few_annotated, "most of its images were passed over: 7 images"),
        (coco(image=lambda _: {"width": 48, "height": 32}), "says 48x32, but the image is 96x64"),
        (rotated, "says 96x64, but the image is 64x96 once its EXIF rotation"),
        (coco(identity=lambda person: {"person_id": person, "bbox": [0.1, 0.1, 0.5, 0.5]}), "not fractions"),
        (coco(categories=[{"id": 1, "name": "Ann"}, {"id": 2, "name": "Bo"}]), "holds people or, if each is one"),
        (frames_in_two_folders, "could be the one in .*left or the one in .*right"),
        (fractions_of_corner_or_centre, "top left corner or the centre"),
        (lambda root: write_mot(root, tail="1,0,1", extra=["9,1,1,9,9,1,1,1"]), "class 1, as in .* or class 0"),
        (lambda root: write_mot(root, first=500), "from 1 to 10, and the files' numbers from 500 to 509"),
    ],
)
def test_a_misfit_or_an_ambiguity_is_a_fault_that_names_its_cause(layout, message, tmp_path):
    layout(tmp_path)
    with pytest.raises(UserError, match=message):
        raise UserError(check(tmp_path)["faults"])


def test_a_run_refuses_data_whose_account_shows_a_fault(tmp_path):
    few_annotated(tmp_path)
    dataset = open_dataset(tmp_path)
    with pytest.raises(UserError, match="most of its images were passed over"):
        announce("target", dataset, dataset.train_frames())
    named = open_dataset(tmp_path / "people.json")  # naming the file says that the few are meant
    announce("target", named, named.train_frames())


def test_frames_are_found_at_any_depth_and_beside_stray_files(tmp_path):
    names = ["cam1/2.jpg", "cam1/10.jpg", "cam2/day1/morning/1.png", "preview.jpg"]
    for name in names:
        write_image(tmp_path / name)
    write(tmp_path / "timestamps.csv", "file,time\ncam1/2.jpg,12:00")
    write(tmp_path / "cam1/index.json", '{"images": [{"file_name": "2.jpg"}]}')
    assert [frame.name for frame in open_dataset(tmp_path).train_frames()] == names
    assert left_out(tmp_path) == {(2, "files", "not annotations in a known layout")}


def test_sequences_without_ground_truth_are_a_target(tmp_path):
    write_mot(tmp_path / "MOT17-01-DPM", truth=False)
    write_mot(tmp_path / "MOT17-03-DPM", TEST, truth=False)
    shutil.copytree(tmp_path / "MOT17-01-DPM", tmp_path / "MOT17-01-SDP")
    dataset = open_dataset(tmp_path)
    assert [frame.camera for frame in dataset.train_frames()] == ["MOT17-01-DPM"] * 10 + ["MOT17-03-DPM"] * 4
    assert not dataset.scorable


@pytest.mark.parametrize(
    ("key", "count", "reading"), [("video_id", 4, "different people"), ("cam_id", 2, "one person")]
)
def test_tracks_hold_within_a_video_and_the_other_reading_is_named(key, count, reading, tmp_path):
    write_coco(tmp_path / "train.json", tmp_path, TRAIN, identity=track, image=lambda frame: {key: frame % 2})
    result = check(tmp_path)
    assert result["splits"]["train"]["identities"] == count
    assert any(f"taken for {reading}" in remark and ". If each" in remark for remark in result["remarks"])


def test_gfns_bystanders_have_no_identity_and_its_cameras_are_read(tmp_path):
    bystander = {"bbox": [40, 1, 9, 20], "person_id": 5562, "is_known": False}
    write_coco(tmp_path / "test.json", tmp_path, TEST, image=lambda frame: {"cam_id": frame % 2}, extra=[bystander])
    protocol = open_dataset(tmp_path).protocol("cross-camera")
    assert (protocol.scenes[0].identities.tolist(), protocol.true_matches.tolist()) == ([3, 4, -1], [2, 2])


@pytest.mark.parametrize(
    ("row", "is_error"),
    [
        ("9,44,1,9,20,0,7,1", False),  # a static person
        ("9,44,1,9,20,0,1,1", False),  # a pedestrian who is not to be considered
        ("9,44,1,9,20,1,1,0", False),  # one who cannot be seen
        ("9,42,0,14,60,0,13,1", False),  # a crowd
        ("9,44,1,9,20,0,3,1", True),  # a car
    ],
)
def test_mots_ignored_people_may_be_missed_or_detected(row, is_error, tmp_path):
    write_mot(tmp_path, extra=[row])
    protocol = open_dataset(tmp_path).protocol()
    assert set(score(perfect_predictions(protocol), protocol).metrics.values()) == {100}
    metrics = score(perfect_predictions(protocol, also=[[44, 1, 53, 21]]), protocol).metrics
    assert metrics["AP"] == pytest.approx(100 * 8 / 12 if is_error else 100)


def test_a_hidden_person_does_not_take_the_detection_of_the_one_in_front(tmp_path):
    write_mot(tmp_path, extra=["8,44,1,10,20,1,1,1", "9,45,1,10,20,1,1,0"])
    protocol = open_dataset(tmp_path).protocol()
    predictions = perfect_predictions(protocol)
    predictions.boxes[predictions.boxes[:, 0] == 44] += [1, 0, 1, 0]  # it now fits the hidden one better
    assert score(predictions, protocol).metrics["recall"] == 100


@pytest.mark.parametrize("named", ["train.json", "test.json"])
def test_naming_one_file_of_a_pair_opens_both(named, tmp_path):
    write_coco(tmp_path / "train.json", tmp_path, TRAIN)
    write_coco(tmp_path / "test.json", tmp_path, TEST)
    dataset = open_dataset(tmp_path / named)
    assert (len(dataset.train_scenes()), len(dataset.protocol("all-cameras").scenes)) == (len(TRAIN), len(TEST))
