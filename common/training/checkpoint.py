"""The checkpoint file: tensors and plain data only, so that loading one never runs code."""

import io
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
from pydantic import TypeAdapter

from common.runtime.errors import UserError, reading
from common.runtime.files import atomic_write, check_format_version

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Checkpoint:
    method: str
    config: dict[str, Any]  # every setting of the network, the loop and the method
    state: dict[str, Any]  # the method's state_dict
    identity: str | None = None  # that of the run that wrote it
    progress: dict[str, Any] | None = None  # the loop's `Progress`
    trainer: dict[str, Any] | None = None  # the optimiser's state, which is dropped once training is over
    labelled_images: list[str] | None = None  # hashes of the images whose labels it has learnt from

    @property
    def step(self) -> int:
        return (self.progress or {}).get("step", 0)

    @property
    def finished(self) -> bool:
        return (self.progress or {}).get("finished", False)

    def detector_state(self) -> dict[str, Any]:
        """Return the detector's part of the state, which is all that inference needs."""
        prefix = "detector."
        return {key.removeprefix(prefix): value for key, value in self.state.items() if key.startswith(prefix)}

    def save(self, path: Path) -> None:
        content = io.BytesIO()  # torch would report a full disk as an internal error
        torch.save({"format_version": FORMAT_VERSION, **vars(self)}, content)
        with atomic_write(path) as file:
            file.write(content.getbuffer())

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        return cls._validated(load_tensors(path), path)

    @classmethod
    def peek(cls, path: Path) -> "Checkpoint | None":
        """Return a checkpoint without reading or checking its tensors, or None if it is missing or unreadable."""
        with suppress(UserError), reading(path, "checkpoint"):
            return cls._validated(torch.load(path, map_location="meta", weights_only=True), path)
        return None

    @staticmethod
    def verify(path: Path) -> None:
        """Refuse a file whose content does not match its checksums. torch does not check them itself."""
        with reading(path, "checkpoint"):
            try:
                with zipfile.ZipFile(path) as archive:
                    if damaged := archive.testzip():
                        raise zipfile.BadZipFile(damaged)
            except zipfile.BadZipFile as error:
                raise UserError(f"{path}: the checkpoint is truncated or damaged, or it is no checkpoint") from error

    @classmethod
    def _validated(cls, content: dict[str, Any], path: Path) -> "Checkpoint":
        if "format_version" not in content:
            raise UserError(f"{path}: not one of our checkpoints. benchmarks.convert imports released ones.")
        with reading(path, "checkpoint"):
            check_format_version(path, content.pop("format_version"), FORMAT_VERSION)
            return TypeAdapter(cls).validate_python(content)


def load_tensors(path: Path) -> dict[str, Any]:
    """Read any file that `torch.save` wrote, as long as it holds only tensors and plain data."""
    Checkpoint.verify(path)
    with reading(path, "checkpoint"):
        try:
            return dict(torch.load(path, map_location="cpu", weights_only=True))
        except UnpicklingError as error:
            raise UserError(f"{path}: it holds more than tensors and plain data, so it is not loaded") from error
