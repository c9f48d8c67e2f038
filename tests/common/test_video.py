"""Videos as cameras write them. Each frame of a test video shows its own number."""

import numpy as np
import pytest

from common.data.video import Video
from common.data.video_clock import VideoClock
from common.runtime.errors import UserError
from tests.videos import damage_packet, write_video

SAMPLED = [(index / 2, 5 * index) for index in range(8)]  # of 40 frames at 10 a second


def numbered(start=0, count=40, width=64):
    """Frames whose 8 stripes are their number's bits, over a row of noise that gives each packet some size."""
    frames = []
    for number in range(start, start + count):
        stripes = np.repeat([255 * (number >> bit & 1) for bit in range(8)], width // 8)
        pixels = np.broadcast_to(stripes[:, None], (48, width, 3)).astype(np.uint8, order="C")
        pixels[32:] = np.random.default_rng(number).integers(256, size=(16, width, 3))
        frames.append(pixels)
    return frames


def number_of(pixels):
    step = pixels.shape[1] // 8
    return sum(int(value > 127) << bit for bit, value in enumerate(pixels[8, step // 2 :: step, 0]))


def sampled(video, every=0.5):
    """Each sampled frame's time and number, after checking that the very same frames can be fetched again."""
    frames = list(video.sample(every))
    fetched = {frame.seconds: frame.pixels for frame in video.fetch({f.seconds: f.checksum for f in frames})}
    assert [number_of(fetched[frame.seconds]) for frame in frames] == [number_of(frame.pixels) for frame in frames]
    return [(frame.seconds, number_of(frame.pixels)) for frame in frames]


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        *[(f"clip.{suffix}", "libx264") for suffix in ("mp4", "mkv", "ts", "mpg", "h264", "flv")],
        *[("clip.hevc", "libx265"), ("clip.avi", "mjpeg"), ("clip.avi", "mpeg4"), ("clip.mpg", "mpeg2video")],
    ],
)
def test_every_container_gives_the_same_frames_at_the_same_times(name, codec, tmp_path):
    video = Video(write_video(tmp_path / name, numbered(), codec))
    assert sampled(video) == SAMPLED
    assert video.faults == []
    assert number_of(video.frame_at(1.25).pixels) == 13


def test_times_that_follow_the_order_of_decoding_lose_no_frame(tmp_path):
    video = Video(write_video(tmp_path / "clip.avi", numbered()))
    times, numbers = np.array(sampled(video, every=0.01)).T
    assert numbers.tolist() == list(range(40))
    assert np.abs(times - numbers / 10).max() < 0.75
    assert video.faults == []


@pytest.mark.parametrize("suffix", ["ts", "mpg"])
@pytest.mark.parametrize("first_length", [5, 20])
def test_joined_recordings_are_read_to_the_end(first_length, suffix, tmp_path):
    first = write_video(tmp_path / f"1.{suffix}", numbered(0, first_length))
    second = write_video(tmp_path / f"2.{suffix}", numbered(first_length, 40 - first_length, width=96))
    first.write_bytes(first.read_bytes() + second.read_bytes())
    video = Video(first)
    assert sampled(video) == SAMPLED
    assert video.faults == [] or first_length == 5  # so short a step back is not known for a seam


def test_distant_keyframes_give_the_right_frame_again(tmp_path):
    video = Video(write_video(tmp_path / "clip.ts", numbered(count=250), keyframe_every=100))
    assert sampled(video, every=3) == [(3.0 * index, 30 * index) for index in range(9)]


def test_seeking_spares_the_pass_from_the_start(tmp_path, monkeypatch):
    video = Video(write_video(tmp_path / "clip.mp4", numbered()))
    last = list(video.sample(0.5))[-1]
    monkeypatch.setattr(VideoClock, "place", lambda *_: pytest.fail("it decoded from the start"))
    assert [number_of(frame.pixels) for frame in video.fetch({last.seconds: last.checksum})] == [35]


def test_wide_pixels_are_made_square(tmp_path):
    frame = Video(write_video(tmp_path / "clip.mp4", numbered(7, 3), pixel_aspect=2)).frame_at(0)
    assert (frame.pixels.shape, number_of(frame.pixels)) == ((48, 128, 3), 7)


def test_a_damaged_packet_is_counted_and_the_rest_is_read(tmp_path):
    video = Video(damage_packet(write_video(tmp_path / "clip.mp4", numbered()), 13))
    assert sampled(video)[4:] == SAMPLED[4:]
    assert "damaged" in video.faults[0]


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libx264"), ("a.mkv", "libx264"), ("a.avi", "mjpeg")])
def test_a_file_that_was_cut_short_says_so(name, codec, tmp_path):
    path = write_video(tmp_path / name, numbered(), codec)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    video = Video(path)
    assert sampled(video)[:3] == SAMPLED[:3]
    assert "before its stated length" in video.faults[-1]


def test_a_stretch_without_frames_is_reported():
    clock = VideoClock(origin=100)
    times = [clock.place(time, 0.1) for time in (100, None, 100.2, 105, 7, 7.5)]
    assert times == [0, 0.1, 0.2, 5, 5.1, 5.6]
    np.testing.assert_allclose(clock.gaps, [(0.3, 5)])


def test_what_is_no_video_is_refused(tmp_path):
    path = write_video(tmp_path / "clip.mp4", numbered(count=3))
    with pytest.raises(UserError, match="ends before 9 s"):
        Video(path).frame_at(9)
    path.write_bytes(b"not a video")
    with pytest.raises(UserError, match=r"clip\.mp4: not a valid video"):
        list(Video(path).sample(0.5))
