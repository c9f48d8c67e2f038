"""The interface between the training loop and a method."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Literal, TypeVar

from torch import Tensor, nn

from common.data.batches import Batch
from common.data.scenes import Frame, Scene
from common.inference.passes import Inference
from common.network.config import NetworkConfig
from common.network.detector import Detector
from common.runtime.streams import Streams
from common.training.recipes import Recipe, Transfer

ConfigT = TypeVar("ConfigT")
Needs = Literal["source", "target images", "target labels"]


@dataclass(frozen=True)
class Epoch:
    """What a method may look at before an epoch."""

    index: int  # from 0
    count: int  # of the run's epochs
    source: list[Scene]  # identities run from 0
    target: list[Frame]  # images and nothing else
    inference: Inference
    streams: Streams


@dataclass(frozen=True)
class PseudoAnnotations:
    """The target's boxes for one epoch. They come back as the target batch's truth."""

    images: Tensor  # (N,) positions in `Epoch.target`, ascending
    boxes: Tensor  # (N, 4) in original pixels
    labels: Tensor  # (N,) the method's own, from 0
    counts: dict[str, int]  # for the log
    clusters: Tensor | None = None  # (N,) equal for boxes taken for one person; for the diagnostics


@dataclass(frozen=True)
class Pretraining:
    """A run's first epochs. On the same data, seed and shared settings, equal warm-ups end in equal states."""

    epochs: int
    description: dict[str, Any]  # all of the method that they depend on, its parameters' layout included


class Method(nn.Module, ABC, Generic[ConfigT]):
    """What a paper adds to the shared detector. The loop owns everything else.

    All state belongs in the `state_dict`: a run resumes from that alone.
    """

    Config: ClassVar[type]  # a frozen dataclass of `setting` fields, each of which becomes a flag
    title: ClassVar[str]  # in tables
    # With "target labels", the target's labelled scenes take the source's place.
    needs: ClassVar[Needs] = "source"

    def __init__(self, config: ConfigT, network: NetworkConfig, streams: Streams) -> None:
        super().__init__()
        self.config = config
        self.detector = self.build_detector(config, network, streams)
        self._updates: list[Callable[[], None]] = []
        self.register_forward_pre_hook(lambda method, _: method._updates.clear())

    @classmethod
    def recipe(cls, recipe: Recipe, transfer: Transfer) -> dict[str, Any]:
        """Settings of any config that differ from the recipe's shared ones."""
        return {}

    @classmethod
    def pretraining(cls, config: ConfigT, epochs: int) -> Pretraining | None:
        """What a run of so many epochs can share with others."""
        return None

    @classmethod
    def build_detector(cls, config: ConfigT, network: NetworkConfig, streams: Streams) -> Detector:
        """Hook 1: all that inference needs."""
        return Detector(network, streams)

    def prepare_epoch(self, epoch: Epoch) -> PseudoAnnotations | None:
        """Hook 2: runs on every rank, and must leave them equal."""
        return None

    @property
    def wants_source(self) -> bool:
        """Whether the epoch just prepared needs source batches."""
        return True

    @property
    def wants_target(self) -> bool:
        """Likewise for target batches, if the method `needs` them at all."""
        return True

    @abstractmethod
    def forward(self, source: Batch | None, target: Batch | None, streams: Streams) -> dict[str, Tensor]:
        """Hook 3: one step's named and weighted losses. Changes to memories go through `after_step`."""

    def after_step(self, update: Callable[[], None]) -> None:
        """Have `commit` call this. If the step is skipped, it is dropped."""
        self._updates.append(update)

    def commit(self) -> None:
        """Hook 4: after a successful step, on every rank."""
        for update in self._updates:
            update()
        self._updates.clear()

    def finish(self, epoch: Epoch) -> None:
        """Hook 5: once after the last epoch, on every rank."""
