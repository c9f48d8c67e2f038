"""Small videos for tests, at 10 frames a second."""

from fractions import Fraction

import pytest

PIXEL_FORMATS = {"mjpeg": "yuvj420p", "ffv1": "bgr0"}  # ffv1 is lossless
OPTIONS = {"libx264": {"x264-params": "scenecut=0"}, "libx265": {"x265-params": "log-level=none:pools=none"}}


def write_video(path, frames, codec="libx264", keyframe_every=10, pixel_aspect=1):
    """Write (H, W, 3) uint8 frames in the container that the name of `path` implies, and return `path`."""
    av = pytest.importorskip("av")
    height, width, _ = frames[0].shape
    with av.open(path, "w", container_options={"movflags": "faststart"} if path.suffix == ".mp4" else {}) as container:
        stream = container.add_stream(
            codec, 10, OPTIONS.get(codec), width=width, height=height, pix_fmt=PIXEL_FORMATS.get(codec, "yuv420p")
        )
        stream.codec_context.gop_size = keyframe_every
        stream.codec_context.sample_aspect_ratio = Fraction(pixel_aspect)
        for pixels in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        container.mux(stream.encode(None))
    return path


def damage_packet(path, index):
    """Overwrite one packet of an MP4 file with zeros, and return `path`."""
    with pytest.importorskip("av").open(path) as container:
        start, size = [(packet.pos, packet.size) for packet in container.demux()][index]
    content = path.read_bytes()
    path.write_bytes(content[:start] + bytes(size) + content[start + size :])
    return path
