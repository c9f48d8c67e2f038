"""Reading a video as cameras really write it: with damaged packets, missing times and clocks that start again."""

import zlib
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from common.data.images import MAX_PIXELS
from common.data.video_clock import VideoClock
from common.runtime.errors import UserError, reading, some

DEFAULT_FRAME_RATE = 25  # FFmpeg's own, for a stream that states none
SEEK_MARGINS = (0, 4, 32)  # in seconds; MPEG-TS can only be entered by guessing where the last keyframe was


@dataclass(frozen=True)
class VideoFrame:
    """A frame as a player shows it: upright, and with square pixels."""

    seconds: float  # since the start of the video, to the millisecond
    pixels: np.ndarray  # (H, W, 3) uint8 RGB

    @cached_property
    def checksum(self) -> int:
        return zlib.crc32(self.pixels.data)


class Video:
    """A video file. Once `sample` has ended, `faults` says which parts of it could not be read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.faults: list[str] = []

    def sample(self, every: float) -> Generator[VideoFrame]:
        """Yield the first frame of each `every` seconds. A video without a single readable frame is an error."""
        last_slot = -1
        with self._open() as decoder:
            for seconds, frame in decoder.timed_frames():
                if (slot := int(seconds / every + 1e-6)) > last_slot:
                    last_slot = slot
                    yield VideoFrame(seconds, decoder.pixels(frame))
            if last_slot < 0:
                raise ValueError("none of its frames can be decoded")
            self.faults = decoder.faults()

    def frame_at(self, seconds: float) -> VideoFrame:
        """Return the first frame at or after this time. It decodes all frames before that, which is always exact."""
        for frame in self._frames_from([seconds]):
            return frame
        raise UserError(f"{self.path}: it ends before {seconds:g} s")

    def fetch(self, checksums: dict[float, int]) -> Iterator[VideoFrame]:
        """Yield frames that `sample` gave earlier, in any order. `checksums` has each one's checksum by its time.

        Seeking is fast, but in many formats it ends at another frame. So its result counts only if the checksum is
        right. The latest frames are sought first, and at the first miss one pass from the start takes all the rest.
        """
        remaining = sorted(checksums)
        while remaining and (sought := self._seek_exactly(remaining[-1], checksums[remaining[-1]])):
            remaining.pop()
            yield sought
        for frame in self._frames_from(remaining):
            if frame.seconds in remaining:
                remaining.remove(frame.seconds)
                yield frame
        if remaining:
            raise UserError(f"{self.path}: it no longer has a frame at {min(remaining):g} s")

    def _frames_from(self, times: Iterable[float]) -> Iterator[VideoFrame]:
        """Yield the first frame at or after each time, from one pass through the video."""
        if not (wanted := sorted(times)):
            return
        with self._open() as decoder:
            for seconds, frame in decoder.timed_frames():
                if seconds >= wanted[0]:
                    yield VideoFrame(seconds, decoder.pixels(frame))
                    if not (wanted := [time for time in wanted if time > seconds]):
                        return

    def _seek_exactly(self, seconds: float, checksum: int) -> VideoFrame | None:
        frames = (self._seek(seconds, margin) for margin in SEEK_MARGINS)
        return next((frame for frame in frames if frame and frame.checksum == checksum), None)

    def _seek(self, seconds: float, margin: float) -> VideoFrame | None:
        """Return the frame that the file's own clock puts at this time, if seeking to `margin` before it gets there."""
        with suppress(UserError), self._open() as decoder:
            decoder.seek(seconds - margin)
            for frame in decoder.frames():
                if (time := decoder.clock_time(frame)) is None or round(time - decoder.origin, 3) >= seconds:
                    return VideoFrame(seconds, decoder.pixels(frame))
        return None

    @contextmanager
    def _open(self) -> Iterator["_Decoder"]:
        try:
            import av
        except ImportError as error:
            raise UserError(f"{self.path}: reading a video needs the extra 'video': pip install '.[video]'") from error

        options = {"protocol_whitelist": "file"}  # FFmpeg would follow a playlist's entries to other hosts
        with reading(self.path, "video"), av.open(str(self.path.resolve()), options=options) as container:
            yield _Decoder(container, self.path)


class _Decoder:
    """One pass through the main video stream of a file that PyAV has opened."""

    def __init__(self, container: Any, path: Path) -> None:
        import av

        covers = av.stream.Disposition.attached_pic
        self._streams = [stream for stream in container.streams.video if not stream.disposition & covers]
        if not self._streams:
            raise ValueError("it has no video stream")
        self._container, self._path, self._stream = container, path, self._streams[0]
        self._codec = codec = self._stream.codec_context
        if codec is None:
            raise ValueError("FFmpeg has no decoder for its codec")
        codec.thread_type = "AUTO"
        self._check_size(codec.width, codec.height)
        # A container may overrule the pixels' shape. Otherwise the codec gives it, and may change it on the way.
        overruled = self._stream.sample_aspect_ratio != codec.sample_aspect_ratio
        self._shape_source = self._stream if overruled else codec
        self.origin = float((self._stream.start_time or 0) * self._stream.time_base)
        self._clock = VideoClock(self.origin)
        self._damaged_packets = 0
        self._breaks = 0  # packets that decode well, but at which the container has lost count
        self._last_packet_end = 0.0  # by the file's own clock, in any of its streams

    def seek(self, seconds: float) -> None:
        self._container.seek(round((self.origin + max(seconds, 0)) / self._stream.time_base), stream=self._stream)

    def frames(self) -> Iterator[Any]:
        """Yield each frame that can be decoded, and count the damaged packets."""
        import av

        for packet in self._packets():
            try:
                frames = self._codec.decode(packet)
            except av.FFmpegError:
                self._damaged_packets += 1
                continue
            if any(frame.is_corrupt for frame in frames):
                self._damaged_packets += 1
            elif packet is not None and packet.is_corrupt:
                self._breaks += 1
            yield from frames

    def _packets(self) -> Iterator[Any]:
        """Yield the stream's packets and then None, which makes the codec give up the frames that it still holds."""
        import av

        try:
            for packet in self._container.demux():
                if packet.pts is not None or packet.dts is not None:
                    end = (packet.dts if packet.pts is None else packet.pts) + (packet.duration or 0)
                    self._last_packet_end = max(self._last_packet_end, float(end * packet.time_base))
                if packet.size and packet.stream.index == self._stream.index:
                    yield packet
        except av.InvalidDataError:
            self._damaged_packets += 1
        yield None

    def timed_frames(self) -> Iterator[tuple[float, Any]]:
        """Yield each frame from the start of the video, with its time in seconds."""
        usual_duration = 1 / float(self._stream.guessed_rate or DEFAULT_FRAME_RATE)
        for frame in self.frames():
            duration = float((frame.duration or 0) * self._stream.time_base) or usual_duration
            yield self._clock.place(self.clock_time(frame), duration), frame

    def clock_time(self, frame: Any) -> float | None:
        """Return a frame's time by the file's own clock, if it has one."""
        return None if frame.pts is None else float(frame.pts * self._stream.time_base)

    def pixels(self, frame: Any) -> np.ndarray:
        width = max(round(frame.width * float(self._shape_source.sample_aspect_ratio or 1)), 1)
        self._check_size(width, frame.height)
        pixels = frame.to_ndarray(format="rgb24", width=width, height=frame.height)
        return np.ascontiguousarray(np.rot90(pixels, frame.rotation // 90))

    def faults(self) -> list[str]:
        """After a whole pass, say what it could not read."""
        faults = []
        # The seam between two joined recordings is a break at which nothing is lost.
        if count := self._damaged_packets + max(self._breaks - self._clock.restarts, 0):
            faults.append("1 packet is damaged" if count == 1 else f"{count:,} packets are damaged")
        if gaps := self._clock.gaps:
            faults.append("it has no frames " + some((f"from {start:.1f} to {end:.1f} s" for start, end in gaps), 3))
        if (missing := self._stated_end() - self._last_packet_end) > 0.5:
            faults.append(f"it ends {missing:.1f} s before its stated length")
        if len(self._streams) > 1:
            faults.append(f"only the first of its {len(self._streams)} video streams is read")
        return faults

    def _stated_end(self) -> float:
        """Return the length that the file's header gives, or 0 for a format whose length FFmpeg can only guess."""
        name = self._container.format.name
        if name == "avi":  # FFmpeg shortens the duration of a cut AVI file, but keeps its number of frames
            return float(self._stream.frames * self._stream.time_base)
        return (self._container.duration or 0) / 1e6 if name.startswith(("mov", "matroska", "flv")) else 0

    def _check_size(self, width: int, height: int) -> None:
        if width * height > MAX_PIXELS:
            raise UserError(f"{self._path}: {width}x{height} is over the limit of 64 million pixels")
