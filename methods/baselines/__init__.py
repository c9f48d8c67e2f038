"""The floor and the ceiling. Both take the shared schedule, and as many steps as an adaptive method."""

from common.adaptation.config import SourceTrainingConfig
from common.adaptation.source_training import SourceTraining


class SourceOnly(SourceTraining[SourceTrainingConfig]):
    """The source's labels, and no target image."""

    title = "Source only"


class Oracle(SourceOnly):
    """The same training on the target's own labels."""

    title = "Oracle (target labels)"
    needs = "target labels"
