import json

import numpy as np
import pytest

from tests.common.data_cases import people, write_mot
from tests.helpers import call


def test_outside_code_can_write_a_predictions_file_from_the_list_of_queries_alone(tmp_path, monkeypatch, capsys):
    write_mot(tmp_path / "clip")  # its split and its queries are drawn
    assert call("data", ["queries", tmp_path / "clip", "--out", tmp_path / "list.json"], monkeypatch, capsys)[0] == 0
    listing = json.loads((tmp_path / "list.json").read_text())

    def detect(path):  # the made-up detector knows the clip, and the embedding tells its two people apart by height
        return [[x, y, x + w, y + h] for _, (x, y, w, h) in people(int(path[-10:-4]) - 1)]

    def embed(box):
        return [1.0, 0.0] if box[1] == 8 else [0.0, 1.0]

    detections = [(index, box) for index, image in enumerate(listing["images"]) for box in detect(image["path"])]
    for name, queries, expected in (("right", listing["queries"], 100), ("reversed", listing["queries"][::-1], 0)):
        np.savez(
            tmp_path / name,
            image_names=[image["name"] for image in listing["images"]],
            image_index=[index for index, _ in detections],
            boxes=[box for _, box in detections],
            scores=np.ones(len(detections)),
            embeddings=[embed(box) for _, box in detections],
            query_embeddings=[embed(query["box"]) for query in queries],
        )
        arguments = ["--data", tmp_path / "clip", "--predictions", tmp_path / f"{name}.npz", "--json"]
        results = json.loads(call("evaluate", arguments, monkeypatch, capsys)[1])
        assert (results["top1"], results["AP"]) == (expected, 100)


@pytest.mark.parametrize(("tail", "status", "line"), [("1,1,1", 0, "Faults: 0"), ("0,1,1", 1, "Left out: 20 boxes")])
def test_the_check_prints_its_account_and_fails_on_a_fault(tail, status, line, tmp_path, monkeypatch, capsys):
    write_mot(tmp_path / "clip", tail=tail)
    result = call("data", ["check", tmp_path / "clip", "--sheet", tmp_path / "sheet.jpg"], monkeypatch, capsys)
    assert result[0] == status
    assert line in result[1]
