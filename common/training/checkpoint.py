"""The checkpoint file: tensors and plain data only, so that loading one never runs code."""

import io
import zipfile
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
    state: dict[str, Any]  # the method's state_dict; inference needs only the keys under "detector."
    identity: str | None = None  # of the run that wrote it
    progress: dict[str, Any] | None = None
    trainer: dict[str, Any] | None = None  # dropped once training is over

    def save(self, path: Path) -> None:
        content = io.BytesIO()  # torch would report a full disk as an internal error
        torch.save({"format_version": FORMAT_VERSION, **vars(self)}, content)
        with atomic_write(path) as file:
            file.write(content.getbuffer())

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        content = load_tensors(path)
        if "format_version" not in content:
            raise UserError(f"{path}: not one of our checkpoints. benchmarks.convert imports released ones.")
        with reading(path, "checkpoint"):
            check_format_version(path, content.pop("format_version"), FORMAT_VERSION)
            return TypeAdapter(cls).validate_python(content)


def load_tensors(path: Path) -> dict[str, Any]:
    with reading(path, "checkpoint"):
        try:
            with zipfile.ZipFile(path) as archive:
                if damaged := archive.testzip():  # torch does not check the sums itself
                    raise zipfile.BadZipFile(damaged)
            return dict(torch.load(path, map_location="cpu", weights_only=True))
        except zipfile.BadZipFile as error:
            raise UserError(f"{path}: the checkpoint is truncated or damaged, or it is no checkpoint") from error
        except UnpicklingError as error:
            raise UserError(f"{path}: it holds more than tensors and plain data, so it is not loaded") from error
