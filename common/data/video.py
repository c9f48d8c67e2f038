"""Frames of a video, by their time in seconds."""

from collections.abc import Generator
from pathlib import Path

import numpy as np

from common.data.images import MAX_PIXELS
from common.runtime.errors import UserError, reading


def read_video(path: Path, every: float, start: float = 0.0) -> Generator[tuple[float, np.ndarray]]:
    """From `start` on, the first frame of each `every` seconds, upright, as (H, W, 3) uint8."""
    try:
        import av
    except ImportError as error:
        raise UserError(f"{path}: reading a video needs the extra 'video': pip install '.[video]'") from error

    # FFmpeg would follow a playlist's entries to other hosts.
    with reading(path, "video"), av.open(str(path.resolve()), options={"protocol_whitelist": "file"}) as container:
        if not container.streams.video:
            raise ValueError("it has no video stream")
        stream = container.streams.video[0]
        codec = stream.codec_context
        codec.thread_type = "AUTO"
        if codec.width * codec.height > MAX_PIXELS:
            raise UserError(f"{path}: {codec.width}x{codec.height} is over the limit of 64 million pixels")
        origin = float((stream.start_time or 0) * (stream.time_base or 0))
        if start:  # a little early, since some containers seek only roughly
            container.seek(max(int((origin + start - 5) * av.time_base), 0))
        last = -1
        for frame in container.decode(stream):
            if frame.time is None:
                raise ValueError("its frames have no times. Put it into a container such as MP4.")
            seconds = round(frame.time - origin, 3)
            if seconds >= start and (slot := int(seconds / every + 1e-6)) > last:
                last = slot
                yield seconds, np.ascontiguousarray(np.rot90(frame.to_ndarray(format="rgb24"), frame.rotation // 90))
