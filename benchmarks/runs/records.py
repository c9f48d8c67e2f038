"""The run record: what a finished run leaves for the tables."""

import json
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict

from common.runtime.errors import UserError, reading
from common.runtime.files import read_annotation, write_text
from methods import METHODS

FORMAT_VERSION = 1


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Stored(_Part):
    """A JSON file with a format version, validated on reading."""

    kind: ClassVar[str]
    format_version: int = FORMAT_VERSION

    def save(self, path: Path) -> None:
        lines = (f" {json.dumps(name)}: {json.dumps(value)}" for name, value in self.model_dump(mode="json").items())
        write_text(path, "{\n" + ",\n".join(lines) + "\n}\n")

    @classmethod
    def load(cls, path: Path) -> Self:
        with reading(path, cls.kind):
            content = json.loads(read_annotation(path))
            if (version := content["format_version"]) > FORMAT_VERSION:
                raise UserError(f"{path}: format version {version} needs a newer release of this package")
            return cls.model_validate(content)


class Metrics(_Part):
    """In percent."""

    mAP: float  # noqa: N815
    top1: float
    top5: float
    top10: float
    AP: float
    recall: float


class Cost(_Part):
    parameters: int  # all that is trained or loaded, discriminators included
    inference_parameters: int
    gmacs: float  # one image's inference, under the next three conditions
    gmacs_image: tuple[int, int]
    gmacs_proposals: int
    gmacs_detections: int
    step_seconds: float  # the last epoch's median, with data loading
    labelling_seconds: float | None  # before the last epoch


class Data(_Part):
    """A fingerprint is a hash of what the run read: names, image files, boxes and identities."""

    source: str
    target_images: str
    target_labels: str | None  # only the oracle reads them
    test: str | None
    source_image_count: int
    target_image_count: int
    synthetic: bool


class Evaluation(_Part):
    protocol: str
    queries: int
    queries_left_out: int
    true_boxes: bool
    cbgm: bool
    precision: str
    bn_branch: str
    # For each identity with a scored query, in ascending order: its queries, and their mean AP.
    identity_queries: list[int] = []
    identity_ap: list[float] = []
    gallery_map: dict[int, float] = {}  # mAP in drawn galleries of so many images


class Record(Stored):
    kind = "run record"

    identity: str
    method: str
    title: str
    source: str
    target: str
    seed: int
    recipe: str
    recipe_column: str
    changes: dict[str, Any]  # the settings that differ from the recipe's
    config: dict[str, Any]  # every setting
    steps: int
    steps_skipped: int
    world_size: int
    batch_per_device: int
    metrics: Metrics | None  # both None if the target has nothing to score on
    evaluation: Evaluation | None
    diagnostics: list[dict[str, float]] = []  # of each epoch
    cost: Cost
    data: Data
    versions: dict[str, str]
    hardware: str
    commit: str | None


class ScoredRecord(Record):
    metrics: Metrics
    evaluation: Evaluation


def table_order(method: str) -> float:
    """Methods from elsewhere stand just above the oracle."""
    return list(METHODS).index(method) if method in METHODS else len(METHODS) - 1.5
