"""A video as image files, which are written to the user's cache once."""

import hashlib
from pathlib import Path

from PIL import Image

from common.data.cache import FileCache, built_once
from common.data.listing import files
from common.data.scenes import Frame
from common.data.video import Video
from common.runtime.errors import reading
from common.runtime.progress import log, track

# A walker moves about their own width in this time, so frames differ and can still be linked into tracks.
SECONDS_BETWEEN_FRAMES = 0.5
JPEG_QUALITY = 95
EDITION = 2  # of the cached frames; it goes up whenever the same video would give other frames


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


_hashes = FileCache("video-hashes-1", _hash)


def video_frames(path: Path, prefix: str = "", camera: str | None = None) -> list[Frame]:
    """Return the sampled frames of a video, as one sequence. Each is named `prefix` and its time in milliseconds."""

    def extract(folder: Path) -> None:
        log.info("%s: taking a frame every %g s", path, SECONDS_BETWEEN_FRAMES)
        folder.mkdir()
        video = Video(path)
        for frame in track(video.sample(SECONDS_BETWEEN_FRAMES), None, "decoding"):
            Image.fromarray(frame.pixels).save(folder / f"{round(1000 * frame.seconds):09d}.jpg", quality=JPEG_QUALITY)
        if video.faults:
            log.warning("%s: %s", path, "; ".join(video.faults))

    with reading(path, "video"):
        content = _hashes.of(path)
    _hashes.save()
    images = files(built_once(f"video-frames-{EDITION}/{content[:32]}", extract), ".jpg")
    sequence = prefix.rstrip("/") or "video"
    return [
        Frame(prefix + image.name, image, camera or sequence, sequence, number, int(image.stem) / 1000)
        for number, image in enumerate(images)
    ]
