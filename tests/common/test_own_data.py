"""Image folders, CSV, single COCO files and MOTChallenge."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from benchmarks.data import check
from benchmarks.runs.execution import run_job
from common.data.formats.recognition import open_dataset
from common.runtime.errors import UserError
from tests.helpers import differing, saved_state, tiny_job, write_prw

CLEAN = "image,x,y,w,h,id\n" + "".join(
    f"f {frame}é.JPG,{10.5 + 30 * slot},4,20,40,{person}\n"
    for frame, people in enumerate([(1, 2), (1, 2, ""), (3, 4), (3, 4), (3, 4, 5)], 8)
    for slot, person in enumerate(people)
)


def table(root, text, encoding="utf-8"):
    root.mkdir(exist_ok=True)
    (root / "people.csv").write_bytes(text.encode(encoding))
    return open_dataset(root)


def content(dataset):
    scenes = dataset.train_scenes() + dataset.protocol().scenes
    return [(scene.frame.name, scene.boxes.tolist(), scene.identities.tolist()) for scene in scenes]


def test_five_images_and_a_flat_file_get_disjoint_splits_and_train(pair, tmp_path):
    dataset = table(tmp_path / "own", CLEAN)
    names, _, people = zip(*content(dataset), strict=True)
    assert names == tuple(f"f {frame}é.JPG" for frame in range(8, 13))
    taught, tested = ({person for group in part for person in group} - {-1} for part in (people[:3], people[3:]))
    assert (len(taught), len(tested), taught & tested) == (3, 2, set())
    assert [query.identity for query in dataset.protocol().queries] == sorted(tested - {4})

    for index, name in enumerate(names):
        shutil.copy(pair[0] / f"train/000{index}.jpg", tmp_path / "own" / name)
    job = tiny_job("source-only", (tmp_path / "own", tmp_path / "own"), epochs=1)
    assert run_job(job, tmp_path).evaluation.queries == 1
    recorded = json.loads((job.folder(tmp_path) / "target-split.json").read_text())
    assert (list(recorded["test"]), len(recorded["queries"])) == (list(names[3:]), 1)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", ";").replace(".5", ",5"),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", " , "),
        lambda text: text.replace("image,x,y,w,h,id", "File Name,X,Y,Width,Height,Person_ID"),
        lambda text: "My people, 2027\n\n" + text.replace("\n", "\n,,,,,\n\n"),
        lambda text: text.replace(",1\n", ",1.0\n", 1).replace(",\n", ",NA\n"),
        lambda text: text.replace(",\n", ",-1\n").replace("\n", ",,\n"),
        lambda text: "\n".join(",".join(line.split(",")[::-1]) for line in text.splitlines()),
    ],
)
def test_a_csv_as_people_save_it_reads_as_the_clean_one(change, tmp_path):
    assert content(table(tmp_path / "saved", change(CLEAN))) == content(table(tmp_path / "clean", CLEAN))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("picture,a,b\n1,2,3", "no header found"),
        ("image,x,y,w,h\na,1,2,3,4", "no column id"),
        ("image,x,y,w,h,id", "no rows"),
        ("image,x,y,w,h,id\na,1,2,3,wide,1", "line 2: h is 'wide'"),
        ("image,x,y,w,h,id\na,1,5,2,3,4,1", "line 2: it has more cells"),
        ("image;x;y;w;h;id\na;1,234;2;3;4;1", "decimals or thousands"),
        ("image,x1,y1,x2,y2,id\na,50,50,20,40,1", "negative size"),
        ("image,x,y,w,h,id,split\na,1,2,3,4,1,spare", "not train, val or test"),
        ("image,x,y,w,h,id,split\na,1,2,3,4,1,train\na,1,2,3,4,2,test", "line 3: a has another split"),
        ("image,x,y,w,h,id\né,1,2,3,4,1", "save it as UTF-8"),
    ],
)
def test_a_faulty_csv_names_the_cause(text, message, tmp_path):
    with pytest.raises(UserError, match=rf"people\.csv.*{message}"):
        table(tmp_path, text, "cp1252").train_scenes()


def test_a_csvs_own_splits_and_cameras_are_kept(tmp_path):
    rows = ["a,1,2,3,4,ann,Train,1", "b,,,,,,train,1", "c,1,2,3,4,bo,test,1", "d,1,2,3,4,bo,test,2"]
    dataset = table(tmp_path, "\n".join(["image,x1,y1,x2,y2,id,split,camera", *rows]))
    assert [scene.boxes.tolist() for scene in dataset.train_scenes()] == [[[1, 2, 3, 4]], []]
    assert dataset.protocol("cross-camera").true_matches.tolist() == [1]


def test_a_single_coco_file_is_split_by_camera_whatever_its_labels(pair, tmp_path):
    file = json.loads((pair[0] / "train.json").read_text())
    (tmp_path / "all.json").write_text(json.dumps(file))
    (tmp_path / "bare.json").write_text(json.dumps({"images": file["images"]}))
    labelled, bare = (open_dataset(tmp_path / name) for name in ("all.json", "bare.json"))
    assert labelled.train_frames() == bare.train_frames()
    assert 0 < len(bare.train_frames()) < len(file["images"])
    assert not bare.scorable
    with pytest.raises(UserError, match=r"all\.json, bare\.json\. Give the path of one"):
        open_dataset(tmp_path).train_frames()


def test_mot_drops_ignored_rows_other_classes_and_absent_frames(tmp_path):
    truths = {
        "A": "1,1,-5,4,20,30,1,1,1\n1,2,9,4,20,30,0,1,1\n1,3,9,4,20,30,1,7,1\n"
        "1,4,70,4,20,30,1,1,0\n9,1,9,4,20,30,1,1,1",
        "B": "1,1,9,4,20,30,1,-1,-1,-1\r\n",
    }
    for name, truth in truths.items():
        for folder in ("gt", "img1"):
            (tmp_path / name / folder).mkdir(parents=True)
        (tmp_path / name / "gt/gt.txt").write_text(truth)
        Image.new("RGB", (60, 40)).save(tmp_path / name / "img1/000001.jpg")
    first, second = open_dataset(tmp_path).train_scenes()
    assert (first.boxes.tolist(), second.boxes.tolist()) == ([[0, 4, 15, 34]], [[9, 4, 29, 34]])
    assert (first.frame.camera, second.frame.name) == ("A", "B/img1/000001.jpg")
    assert first.identities != second.identities


def test_real_mot_folders(real_data):
    result, boxes = check(real_data / "mot"), 0
    for name, frames in (("MOT16-09", 4), ("TUD-Campus", 12)):
        rows = np.loadtxt(real_data / "mot" / name / "gt/gt.txt", delimiter=",")
        boxes += ((rows[:, 0] <= frames) & (rows[:, 6] != 0) & (abs(rows[:, 7]) == 1)).sum()
    assert (result["format"], result["faults"]) == ("mot", [])
    assert [sum(split[key] for split in result["splits"].values()) for key in ("images", "boxes")] == [16, boxes]


def test_a_bare_folder_trains_the_same_model_and_has_nothing_to_score(pair, tmp_path):
    bare = tmp_path / "bare"
    shutil.copytree(pair[1] / "train", bare / "camera 1")
    for stray in (".DS_Store", "camera 1/._0000.jpg", "camera 1/Thumbs.db"):
        (bare / stray).write_text("stray")
    record = run_job(tiny_job("daps", (pair[0], bare), epochs=2), tmp_path / "bare run")
    run_job(tiny_job("daps", pair, epochs=2), tmp_path / "labelled run")
    assert record.metrics is None
    assert not differing(saved_state(tmp_path / "bare run"), saved_state(tmp_path / "labelled run"))
    with pytest.raises(UserError, match="bare: it holds images without annotations"):
        tiny_job("oracle", (pair[0], bare))


def test_the_data_check_lists_every_fault_and_draws_a_sheet(tmp_path):
    person = [1, 5, 5, 20, 30]
    train = {"c1_twice": [person, person], "c1_gone": [person], "c1_outside": [[1, 90, 5, 20, 30]]}
    root = write_prw(tmp_path, train, {"c1_a": [person], "c2_b": [person]}, ["1 5 5 20 30 c1_a"])
    (root / "frames").mkdir()
    for name in ("c1_twice", "c1_outside", "c1_a", "c2_b"):
        Image.new("RGB", (60, 40)).save(root / f"frames/{name}.jpg")
    result = check(root, tmp_path / "sheet.png")
    assert result["splits"]["train"] == {"images": 3, "boxes": 4, "identities": 1}
    assert ["c1_gone" in result["faults"][0], "covers none" in result["faults"][1]] == [True, True]
    for warning in ("one identity to two people: c1_twice", "in both splits: 1", "the official dataset has 5,704"):
        assert any(warning in text for text in result["warnings"])
    assert (np.array(Image.open(tmp_path / "sheet.png")) == (0x10, 0xC0, 0x40)).all(2).any()
