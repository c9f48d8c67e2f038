"""The interface between the training loop and a method."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Literal

from torch import Tensor, nn

from common.data.batches import Batch
from common.data.scenes import Frame, Scene
from common.inference.passes import Inference
from common.network.config import NetworkConfig
from common.network.detector import Detector
from common.runtime.streams import Streams
from common.training.recipes import Recipe, Transfer
from common.training.teacher import Teacher

Needs = Literal["source", "target images", "target labels", "target images alone", "nothing"]


@dataclass(frozen=True)
class Epoch:
    """What a method may look at before an epoch. The target's labels are not part of it."""

    index: int  # counting from 0
    count: int  # how many epochs the run has
    source: list[Scene]  # the labelled images, whose identities are numbered from 0
    target: list[Frame]  # the unlabelled images
    inference: Inference  # runs the method's `labelling_detector` over images
    streams: Streams  # this epoch's random numbers


@dataclass(frozen=True)
class PseudoAnnotations:
    """The N boxes that a method takes for the target's people in one epoch.

    The loop hands them back, resized and flipped with their images, as the `truth` of each target batch.
    """

    images: Tensor  # (N,) each box's position in `Epoch.target`, in ascending order
    boxes: Tensor  # (N, 4) left, top, right and bottom, in the original image's pixels
    labels: Tensor  # (N,) numbers from 0, which mean what the method wants them to
    counts: dict[str, int]  # figures for the log, by name
    clusters: Tensor | None = None  # (N,) equal for boxes that are taken for one person; only diagnostics read it
    forced: int = 0  # how many of the boxes are there only because they were their image's best
    # The (M,) images and (M, 4) boxes of what may or may not be people. The detection losses leave them out.
    doubtful: tuple[Tensor, Tensor] | None = None


@dataclass(frozen=True)
class Pretraining:
    """A run's first epochs, which runs with equal descriptions, data, seed and shared settings train only once."""

    epochs: int
    description: dict[str, Any]  # all of the method that those epochs depend on, its parameters' layout included
    sees_target: bool = True  # If those epochs see only labelled images, runs with other targets share them too.


class Method[ConfigT](nn.Module, ABC):
    """What a paper adds to the shared detector. The loop owns the optimiser, precision, logging and saving.

    The loop calls `build_detector` once, `prepare_epoch` before each epoch, `forward` and `commit` in each step,
    and `finish` at the end. All state belongs in the `state_dict`, since a run resumes from that alone.
    """

    # A frozen dataclass of `setting` fields, each of which becomes a flag.
    Config: ClassVar[type]
    # The method's name in tables.
    title: ClassVar[str]
    # For a method outside the papers' setting, the note with which tables set it apart.
    reference: ClassVar[str | None] = None
    # For a method that uses more of the target than its images, a clause that says what, with which tables mark it.
    # It may depend on the settings, so `__init__` can set it.
    extra_input: str | None = None
    # Whether it uses the order of the target's frames. Tables then mark it, if the frames have an order.
    uses_frame_order: bool = False
    # The data that it gets. With "target labels", the target's labelled scenes take the source's place.
    needs: ClassVar[Needs] = "source"
    # Whether each batch also carries its images without colour changes or erasing, as `batch.plain`.
    wants_plain_views: ClassVar[bool] = False
    # Settings under which `benchmarks.cost` measures the method once more, beside its defaults.
    cost_variants: ClassVar[tuple[dict[str, Any], ...]] = ()

    def __init__(self, config: ConfigT, network: NetworkConfig, streams: Streams) -> None:
        super().__init__()
        self.config = config
        self.detector = self.build_detector(config, network, streams)
        self._updates: list[Callable[[], None]] = []
        self.register_forward_pre_hook(lambda method, _: method._updates.clear())

    @classmethod
    def recipe(cls, recipe: Recipe, transfer: Transfer) -> dict[str, Any]:
        """Return the settings, its own or shared ones, in which the method differs from a recipe.

        `recipe` is the recipe's name, and `transfer` holds the sizes of the two domains. The user's flags
        override the result.
        """
        return {}

    @classmethod
    def recorded_settings(cls, config: Any) -> dict[str, Any]:
        """Return the method's settings as a record holds them. One that names a file should hold a hash of it."""
        return asdict(config)

    @classmethod
    def first_labelled_epoch(cls, config: ConfigT) -> int | None:
        """Return the first epoch that trains on pseudo-labels, counting from 0, or None if the method has none."""
        return None

    @classmethod
    def pretraining(cls, config: ConfigT, epochs: int) -> Pretraining | None:
        """Return the part of a run of so many epochs that it can share with other runs, or None."""
        return None

    @classmethod
    def build_detector(cls, config: ConfigT, network: NetworkConfig, streams: Streams) -> Detector:
        """Return the detector, with all that inference needs. A checkpoint is loaded through this alone.

        Build new layers inside `streams.child(name).initialising()`, so that their weights follow from the seed.
        """
        return Detector(network, streams)

    def prepare_epoch(self, epoch: Epoch) -> PseudoAnnotations | None:
        """Return the target's boxes for this epoch, or None to get target batches without a `truth`.

        With several processes it runs in each of them, and must leave them all in the same state.
        """
        return None

    @property
    def wants_source(self) -> bool:
        """Whether the epoch that was just prepared needs source batches."""
        return True

    @property
    def wants_target(self) -> bool:
        """Whether the epoch that was just prepared needs target batches, if the method `needs` the target at all."""
        return True

    @abstractmethod
    def forward(self, source: Batch | None, target: Batch | None, streams: Streams) -> dict[str, Tensor]:
        """Return one step's losses by name, as weighted scalars. The loop minimises their sum and logs each.

        A batch is None if the method does not want it. `streams` holds this step's random numbers.
        Changes to memories must go through `after_step`.
        """

    def after_step(self, update: Callable[[], None]) -> None:
        """Have `commit` call `update`. If the step is skipped, because a loss is not finite, it is never called."""
        self._updates.append(update)

    def commit(self) -> None:
        """Make the updates that `forward` queued. It runs after each successful step, in every process."""
        for update in self._updates:
            update()
        self._updates.clear()
        for teacher in self._teachers():
            teacher.follow(self.detector)

    def finish(self, epoch: Epoch) -> None:
        """Make the last changes to `self.detector`, which is then saved and scored. It runs in every process."""

    def all_detectors(self) -> list[Detector]:
        """Return the detector and every copy of it that the method keeps, such as a teacher's."""
        return [module for module in self.modules() if isinstance(module, Detector)]

    @property
    def labelling_detector(self) -> Detector:
        """The detector that `Epoch.inference` runs: a teacher's if there is one that labels, else the trained one."""
        return next((teacher.detector for teacher in self._teachers() if teacher.labels), self.detector)

    @property
    def scored_detector(self) -> Detector:
        """The detector that would be scored if training ended now. Before `finish`, `self.detector` gets its state."""
        return next((teacher.detector for teacher in self._teachers() if teacher.scored), self.detector)

    def _teachers(self) -> list[Teacher]:
        return [child for child in self.children() if isinstance(child, Teacher)]
