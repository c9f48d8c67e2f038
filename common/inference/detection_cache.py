"""A public detector's results on disk, so that it looks at each image only once."""

import hashlib
import uuid
from pathlib import Path

import numpy as np

from common.runtime.errors import writing


class DetectionCache:
    """A folder with one small file for each image, which several processes may fill at once.

    An image is known by its pixels, so a renamed copy is found again, and a changed file is not.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def entry(self, pixels: np.ndarray) -> Path:
        """Return the file that holds, or will hold, the detections of this image."""
        digest = hashlib.sha256(repr(pixels.shape).encode())
        digest.update(np.ascontiguousarray(pixels).data)
        name = digest.hexdigest()[:32]
        return self.folder / name[:2] / f"{name}.npy"

    @staticmethod
    def read(entry: Path) -> np.ndarray | None:
        """Return the stored detections, or None if the entry is missing or damaged."""
        try:
            return np.load(entry)
        except (OSError, ValueError, EOFError):
            return None

    @staticmethod
    def write(entry: Path, detections: np.ndarray) -> None:
        partial = entry.with_name(f"{uuid.uuid4().hex}.partial.npy")
        with writing(entry):
            entry.parent.mkdir(parents=True, exist_ok=True)
            np.save(partial, detections)
            partial.replace(entry)
