"""The floors and the ceiling. They take the shared schedule, and as many steps as an adaptive method."""

from dataclasses import asdict

from common.adaptation.config import SourceTrainingConfig
from common.adaptation.source_training import SourceTraining
from common.training.method import Epoch, Pretraining


class SourceOnly(SourceTraining[SourceTrainingConfig]):
    """The source's labels, and no target image."""

    title = "Source only"

    @classmethod
    def pretraining(cls, config: SourceTrainingConfig, epochs: int) -> Pretraining | None:
        trains_alike = cls in (SourceOnly, TargetStatistics, Oracle)  # A subclass may train in another way.
        return Pretraining(epochs, asdict(config), sees_target=False) if trains_alike else None


class TargetStatistics(SourceOnly):
    """Then the backbone's BN statistics are estimated again on the target (AdaBN; Li et al., 2018)."""

    title = "Source only + target BN"
    needs = "target images"

    @property
    def wants_target(self) -> bool:
        return False

    def finish(self, epoch: Epoch) -> None:
        epoch.inference.estimate_statistics(epoch.target, epoch.streams)


class Oracle(SourceOnly):
    """The same training on the target's own labels. So its model is the source-only one of the other direction."""

    title = "Oracle (target labels)"
    needs = "target labels"
