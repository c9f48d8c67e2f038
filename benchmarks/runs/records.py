"""The format of `record.json`, which is all that the tables know of a finished run."""

import json
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict

from benchmarks.runs.flaws import schedule_flaws
from common.runtime.errors import reading
from common.runtime.files import check_format_version, read_annotation, write_text
from common.training.config import shared_defaults
from methods import METHODS


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Stored(_Part):
    """A JSON file with a format version, validated on reading."""

    kind: ClassVar[str]
    format_version: int = 1  # the default is the newest that this release writes and reads

    def save(self, path: Path) -> None:
        lines = (f" {json.dumps(name)}: {json.dumps(value)}" for name, value in self.model_dump(mode="json").items())
        write_text(path, "{\n" + ",\n".join(lines) + "\n}\n")

    @classmethod
    def load(cls, path: Path) -> Self:
        with reading(path, cls.kind):
            content = json.loads(read_annotation(path))
            check_format_version(path, content["format_version"], cls.model_fields["format_version"].default)
            return cls.model_validate(content)


class Metrics(_Part):
    """The scores of the search (mAP and top-k) and of the detection (AP and recall), in percent."""

    mAP: float  # noqa: N815
    top1: float
    top5: float
    top10: float
    AP: float
    recall: float


class Cost(_Part):
    """The size of the model, and the work that it takes."""

    parameters: int  # all that is trained or loaded, discriminators included
    inference_parameters: int
    gmacs: float  # one image's inference, under the next three conditions
    gmacs_image: tuple[int, int]
    gmacs_proposals: int
    gmacs_detections: int
    step_seconds: float | None  # the last epoch's median, with data loading; None if nothing was trained
    labelling_seconds: float | None  # before the last epoch


class Data(_Part):
    """A fingerprint is a hash of what the run read: names, image files, boxes and identities."""

    source: str | None  # of all sources together; None if the method takes none
    target_images: str
    target_labels: str | None  # only the oracle reads them
    test: str | None
    source_image_count: int
    target_image_count: int
    synthetic: bool
    ignored: str | None = None  # of the people and crowds that scoring ignores, if the test split marks any


class Evaluation(_Part):
    """How the metrics were taken, and the detail that intervals and curves need."""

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


class ProtocolScores(_Part):
    """A run's scores under another protocol than its own."""

    metrics: Metrics
    evaluation: Evaluation
    test: str  # as in `Data`, for that protocol's galleries


class Code(_Part):
    """Fingerprints of the code that decided a result. Runs that differ in either are never averaged."""

    shared: str  # equal for all methods of one version of the package
    method: str  # the method's class and all else that it uses


class ValidationPoint(_Part):
    """The scores on the target's validation split after so many epochs and steps."""

    epoch: int
    step: int
    metrics: Metrics


class Record(Stored):
    """One finished run. Format 1 lacks the fields from `code` on."""

    kind = "run record"
    format_version: int = 2

    identity: str
    method: str
    title: str
    source: str | None  # several are joined by "+"; None if the method takes none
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
    code: Code | None = None
    finished_at: AwareDatetime | None = None
    sources: list[str] = []  # each source's own name
    # Where the datasets lay, as `parent/name@hash of the path`. It tells a changed dataset from a namesake.
    source_place: str | None = None
    target_place: str | None = None
    target_pool: str | None = None  # a fingerprint of the target images from which --target-fraction drew
    flaws: list[str] = []  # why the scores do not stand for the method, each as a clause such as "it ends before ..."
    validation: list[ValidationPoint] = []  # the learning curve of --eval-every
    reference: str | None = None  # why the row lies outside the papers' setting, such as "uses COCO's labels"
    extra_input: str | None = None  # what it used beside the images, such as "uses the frames' cameras and order"
    other_protocols: dict[str, ProtocolScores] = {}  # from the same predictions, by the protocol's name

    def model_post_init(self, _context: Any) -> None:
        """Format 1 lists no flaws, but shows some of them in its counts and settings."""
        if self.format_version == 1:
            epochs, start_epoch = self.config.get("epochs", 1), self.config.get("start_epoch")
            vars(self)["flaws"] = self.flaws or schedule_flaws(self.steps, self.steps_skipped, epochs, start_epoch)

    @property
    def settings(self) -> dict[str, Any]:
        """`config`, with the default of each shared setting that is newer than the record."""
        return shared_defaults() | self.config


class ScoredRecord(Record):
    metrics: Metrics
    evaluation: Evaluation


def table_order(method: str) -> float:
    """Methods from elsewhere stand just above the oracle."""
    return list(METHODS).index(method) if method in METHODS else len(METHODS) - 1.5
