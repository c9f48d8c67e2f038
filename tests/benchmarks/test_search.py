"""Searching a gallery: what is covered, what is merged, and what is accepted. People here are coloured rectangles."""

import json
import os
import shutil
import sys
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from sklearn.preprocessing import normalize

from benchmarks import person_search
from benchmarks.deployment.calibration import Calibration, stranger_pairs
from benchmarks.deployment.gallery import Gallery, Picture
from benchmarks.deployment.search_models import OffTheShelfModel
from benchmarks.person_search import PersonSearch
from common.inference.colour_histogram import colour_histograms
from common.inference.predictor import People
from common.runtime.errors import UserError
from tests.helpers import call
from tests.public_detector import save_tiny_detector
from tests.videos import damage_packet, write_video

RED, GREEN, BLUE = (230, 60, 20), (20, 230, 60), (60, 20, 230)


def scene(*people):
    """A black picture with a rectangle for each colour and left edge."""
    pixels = np.zeros((64, 160, 3), np.uint8)
    for colour, left in people:
        pixels[12:52, left : left + 16] = colour
    return pixels


def save(path, *people):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(scene(*people)).save(path)
    return path


class RectangleModel(OffTheShelfModel):
    identity = "rectangles"

    def __init__(self):
        self.pictures_seen, self.stop_after = 0, np.inf

    def detect(self, images):
        if self.pictures_seen >= self.stop_after:
            raise KeyboardInterrupt
        self.pictures_seen += len(images)
        people = []
        for pixels in images:
            places = ndimage.find_objects(ndimage.label(pixels.max(2) > 127)[0])
            boxes = np.array([[x.start, y.start, x.stop, y.stop] for y, x in places], np.float32).reshape(-1, 4)
            people.append(People(boxes, np.ones(len(boxes)), colour_histograms(pixels, boxes)))
        return people


@pytest.fixture
def model(monkeypatch, tmp_path):
    model = RectangleModel()
    monkeypatch.setattr(person_search, "_load_model", lambda *_: model)
    monkeypatch.setattr(person_search, "cache_folder", lambda: tmp_path / "cache")
    return model


@pytest.fixture
def red(tmp_path):
    return save(tmp_path / "red.png", (RED, 50))


@pytest.fixture
def search(model, red, tmp_path, monkeypatch, capsys):
    """Run the command on `gallery/`, and return its output or, after a mistake, its message."""

    def run(*flags, query=red):
        flags = ["--query", query, "--gallery", tmp_path / "gallery", "--out", tmp_path / "gallery/out", *flags]
        status, out, error = call("search", flags, monkeypatch, capsys)
        return error if status == 2 else json.loads(out) if "--json" in flags else out

    (tmp_path / "gallery").mkdir()
    return run


def two_visits():
    """Red crosses green's path in frames 2 to 7, is hidden in frame 4, and comes back for frames 13 and 14."""
    places = {2: 0, 3: 20, 5: 90, 6: 110, 7: 130, 13: 130, 14: 110}
    return [[(GREEN, 60), *([(RED, places[index])] if index in places else [])] for index in range(16)]


def test_each_appearance_in_a_video_is_one_match_with_its_span(model, red, tmp_path):
    clip = write_video(tmp_path / "clip.mkv", [scene(*people) for people in two_visits() for _ in range(5)], "ffv1")
    result = PersonSearch(gallery=clip).find(red)
    spans = [(m.accepted, m.span.frames, m.span.start_seconds, m.span.end_seconds) for m in result.matches]
    assert spans == [(True, 5, 1.0, 3.5), (True, 2, 6.5, 7.0), (False, 16, 0.0, 7.5)]
    assert PersonSearch(gallery=clip).find(red, top=1, merge=False).accepted == 7

    from_the_clip = PersonSearch(gallery=clip).find(clip, (110, 12, 126, 52), at=7, merge=False)
    assert [match.seconds for match in from_the_clip.matches if match.accepted] == [1, 1.5, 2.5, 3, 3.5, 6.5]
    assert from_the_clip.coverage.video_frames == 15


def test_numbered_images_are_merged_within_one_camera(model, red, tmp_path):
    for number, people in enumerate(two_visits(), 5):
        save(tmp_path / f"gallery/door/{number}.png", *people)
    save(tmp_path / "gallery/hall/20.png", (RED, 110))
    matches = PersonSearch(gallery=tmp_path / "gallery").find(red).matches
    spans = {(m.span.first_file.name, m.span.last_file.name) for m in matches if m.accepted}
    assert spans == {("7.png", "12.png"), ("18.png", "19.png"), ("20.png", "20.png")}


def test_not_here_is_said_only_when_all_was_searched(search, tmp_path):
    gallery = tmp_path / "gallery"
    save(gallery / "a.png", (GREEN, 10))
    write_video(gallery / "clip.mp4", [scene((BLUE, 10))] * 20)
    (gallery / "notes.txt").write_text("The door camera")
    for _ in range(2):  # the first search's own picture shows the query
        assert search().startswith("Not here: nobody is similar enough in 1 image and 4 frames of 1 video.\n")
    assert len((gallery / "out/matches.csv").read_text().splitlines()) == 3

    for name in ("broken.jpg", "broken.mkv", "day 2.zip", "raw.nef"):
        (gallery / name).write_bytes(b"no picture")
    damage_packet(gallery / "clip.mp4", 3)
    pages = [Image.fromarray(scene(person)) for person in ((GREEN, 10), (RED, 10))]
    pages[0].save(gallery / "pages.tif", save_all=True, append_images=pages[1:])
    for _ in range(2):  # the second answer comes from the index
        answer = search("--json")
        assert (answer["found"], answer["complete"]) == (False, False)
        assert list(answer["not_searched"]) == ["broken.jpg", "broken.mkv", "day 2.zip", "raw.nef"]
        assert list(answer["partly_searched"]) == ["clip.mp4", "pages.tif"]
        assert (answer["searched"]["images"], answer["searched"]["videos"]) == (2, 1)
    assert "Not here" not in search()
    assert "4 files could not be searched. 2 files could be searched only in part." in search()
    assert search("--threshold", -1).startswith("Found")


def test_heic_is_searched_or_else_counted(search, tmp_path, monkeypatch):
    pillow_heif = pytest.importorskip("pillow_heif")
    save(tmp_path / "gallery/IMG_1.JPG", (GREEN, 10))
    pillow_heif.from_pillow(Image.fromarray(scene((RED, 10)))).save(tmp_path / "gallery/IMG_2.HEIC", quality=95)
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "pillow_heif", None)
        assert "extra 'heic'" in search("--json")["not_searched"]["IMG_2.HEIC"]
    answer = search("--json")
    assert (answer["found"], answer["complete"], answer["matches"][0]["file"]) == (True, True, "IMG_2.HEIC")


def test_mistakes_get_a_message(search, red, model, tmp_path):
    assert "nothing could be searched: it holds no image or video" in search()
    assert "but the query" in search(query=shutil.copy(red, tmp_path / "gallery"))
    model.pictures_seen = 0
    assert "not a width and height" in search("--box", 90, 9, 30, 80)
    assert "covers none of this 160x64 image" in search("--box", 200, 9, 230, 80)
    assert "--at must give" in search(query=tmp_path / "clip.mp4")
    assert "between 0 and 1" in search("--stranger-rate", 10)
    assert model.pictures_seen == 0


def test_only_what_changed_is_indexed_again(model, tmp_path):
    def indexed():
        model.pictures_seen = 0
        gallery = PersonSearch(gallery=tmp_path / "gallery").gallery
        return [picture.file for picture in gallery.pictures], gallery.people.boxes[:, 0].tolist(), model.pictures_seen

    first, second = (save(tmp_path / "gallery" / name, (RED, 10)) for name in ("a.bmp", "b.bmp"))
    assert indexed() == (["a.bmp", "b.bmp"], [10, 10], 2)
    assert indexed() == (["a.bmp", "b.bmp"], [10, 10], 0)
    status = first.stat()
    os.utime(save(first, (RED, 30)), ns=(status.st_atime_ns, status.st_mtime_ns))
    assert indexed() == (["a.bmp", "b.bmp"], [30, 10], 1)
    second.unlink()
    assert indexed() == (["a.bmp"], [30], 0)


def test_appearances_are_linked_again_only_after_a_change(model, red, tmp_path, monkeypatch):
    linking = Mock(wraps=person_search.link_appearances)
    monkeypatch.setattr(person_search, "link_appearances", linking)

    def frames_of_best_match():
        return PersonSearch(gallery=tmp_path / "gallery").find(red).matches[0].span.frames, linking.call_count

    for number in range(2):
        save(tmp_path / f"gallery/{number}.png", (RED, 10))
    assert [frames_of_best_match(), frames_of_best_match()] == [(2, 1), (2, 1)]
    save(tmp_path / "gallery/2.png", (RED, 10))
    assert frames_of_best_match() == (3, 2)
    save(tmp_path / "gallery/2.png", (GREEN, 10))
    assert frames_of_best_match() == (2, 3)


def test_stopped_indexing_of_a_video_continues(model, tmp_path):
    clip = write_video(tmp_path / "clip.mp4", [scene((RED, 10))] * 20)
    model.stop_after = 1
    with pytest.raises(KeyboardInterrupt):
        _ = PersonSearch(gallery=clip, every=0.1).gallery
    model.stop_after = np.inf
    assert len(PersonSearch(gallery=clip, every=0.1).gallery.pictures) == model.pictures_seen == 20


def accepted_strangers(draw, pictures):
    """Return the share of 400 new people for whom a gallery of three strangers a picture accepts someone."""
    boxes = np.array([[0, 0, 9, 30], [10, 0, 19, 30], [20, 0, 29, 30]] * pictures)
    embeddings, queries = (normalize(draw(count)) for count in (len(boxes), 400))
    people = People(boxes, np.ones(len(boxes)), embeddings)
    gallery = Gallery([Picture(str(index)) for index in range(pictures)], 3 * np.arange(pictures + 1), people)
    pairs = stranger_pairs(gallery)
    calibration = Calibration.fit(gallery, np.arange(len(boxes)), pairs)
    assert calibration.confidence(calibration.threshold(0.1)) == pytest.approx(0.9)
    similarities = gallery.similarities(queries)
    return np.mean([row.max() >= calibration.for_query(row[pairs]).threshold(0.1) for row in similarities])


@pytest.mark.parametrize(("pictures", "size", "shared"), [(40, 32, 0), (500, 32, 0), (200, 64, 0.2)])
def test_strangers_are_accepted_at_less_than_the_chosen_rate(pictures, size, shared):
    """The embeddings are random. `shared` is added to each entry, as by a model that finds everyone alike."""
    draws = np.random.default_rng(0)
    rates = [accepted_strangers(lambda count: draws.normal(shared, 1 / 4, (count, size)), pictures) for _ in range(8)]
    assert 0.01 < np.mean(rates) < 0.1


def test_a_uniform_does_not_make_strangers_match():
    """A fifth of all people wear it. One threshold for all queries would accept a stranger for each of them."""
    draws = np.random.default_rng(0)

    def people(count):
        return draws.normal(0, 1, (count, 64)) + 2 * (draws.random((count, 1)) < 0.2)

    assert accepted_strangers(people, pictures=100) < 0.1


def test_among_look_alikes_the_answer_is_not_sure_and_never_not_here(search, tmp_path):
    hues = [Image.new("HSV", (1, 1), (hue, 255, 255)).convert("RGB").getpixel((0, 0)) for hue in range(48, 256, 32)]
    for name in "abcdefghij":
        save(tmp_path / f"gallery/{name}.png", *zip(hues, range(0, 140, 20), strict=True))
    assert search().startswith("Not here")
    save(tmp_path / "gallery/twins.png", (RED, 0), (RED, 14), (BLUE, 30), (RED, 60), (RED, 74), (GREEN, 90))
    answer = search("--json")
    assert (answer["found"], answer["unsure"], answer["matches"][0]["file"]) == (False, True, "twins.png")
    assert answer["answer"] == "Not sure: someone in 11 images is similar, but may be a look-alike."


def test_the_command_calibrates_once_enough_people_share_pictures(search, tmp_path):
    save(tmp_path / "gallery/few.png", (RED, 0), (GREEN, 20))
    answer = search("--json")
    assert (answer["threshold"], answer["stranger_rate"], answer["matches"][0]["confidence"]) == (0.7, None, None)
    hues = [Image.new("HSV", (1, 1), (hue, 255, 255)).convert("RGB").getpixel((0, 0)) for hue in range(48, 256, 32)]
    save(tmp_path / "gallery/many.png", *zip(hues, range(0, 140, 20), strict=True))
    answer, stricter = search("--json"), search("--json", "--stranger-rate", 0.01)
    assert (answer["stranger_rate"], answer["accepted"]) == (0.1, 1)
    assert answer["threshold"] < stricter["threshold"] < 0.7
    assert answer["matches"][0]["confidence"] > 0.99 > answer["matches"][1]["confidence"]


def test_without_a_checkpoint_a_public_detector_searches_and_faiss_stays_unloaded(pair, tmp_path, monkeypatch, capsys):
    monkeypatch.delitem(sys.modules, "faiss", raising=False)
    detector, copy = save_tiny_detector(tmp_path / "detector"), shutil.copy(pair[1] / "test/0001.jpg", tmp_path)
    flags = ["--query", copy, "--gallery", pair[1] / "test", "--out", tmp_path, "--detector", detector, "--json"]
    answer = json.loads(call("search", [*flags, "--detector-short-side", 64], monkeypatch, capsys)[1])
    best = answer["matches"][0]
    assert (best["file"], best["similarity"]) == ("0001.jpg", pytest.approx(best["score"], abs=1e-3))
    assert "faiss" not in sys.modules
    with pytest.raises(UserError, match="--checkpoint replaces"):
        PersonSearch("checkpoint.pt", pair[1], detector=detector)
