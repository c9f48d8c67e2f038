"""A method's training and inference on made-up inputs, with the trainer and the predictor that runs use."""

import math

from benchmarks.profiling.workload import Workload
from benchmarks.runs.setup import Setup
from common.data.batches import Batch
from common.inference.complexity import DETECTIONS
from common.inference.predictor import People, Predictor
from common.runtime.errors import UserError
from common.runtime.streams import Streams
from common.training.trainer import Outcome

ATTEMPTS = 20  # float16 skips steps until it has found its loss scale


class Rehearsal:
    """A method that is ready to take steps without a dataset. It starts in the first epoch.

    `image` is the height and width of the images, which by default are the largest that `setup` allows.
    Without `pretrained` the backbone's weights are random, and nothing is downloaded.
    """

    def __init__(self, setup: Setup, image: tuple[int, int] | None = None, pretrained: bool = True) -> None:
        self.setup = setup
        self.trainer = setup.trainer(seed=0, pretrained=pretrained)
        self.method = self.trainer.method
        self.workload = Workload(setup, self.method.detector, image)
        self.has_pseudo_labels = False
        self.prepare_epoch(0)

    def prepare_epoch(self, index: int) -> None:
        self.has_pseudo_labels = self.method.prepare_epoch(self.workload.epoch(index)) is not None

    @property
    def awaits_pseudo_labels(self) -> bool:
        """Whether a later epoch of the run brings the first pseudo-labels."""
        first = self.method.first_labelled_epoch(self.setup.config)
        return not self.has_pseudo_labels and first is not None and first < self.setup.training.epochs

    def skip_to_pseudo_labels(self) -> None:
        """Go to the first epoch with pseudo-labels, if the run has one."""
        for index in range(1, self.setup.training.epochs):
            if self.has_pseudo_labels:
                return
            self.prepare_epoch(index)

    def batches(self) -> tuple[Batch | None, Batch | None]:
        """Return the source's and the target's batch, as the loop would give them in this epoch."""
        method, workload = self.method, self.workload
        wants_target = method.needs in ("target images", "target images alone") and method.wants_target
        return (
            workload.batch(labelled=True) if self.setup.takes_source and method.wants_source else None,
            workload.batch(labelled=self.has_pseudo_labels) if wants_target else None,
        )

    def step(self) -> Outcome:
        """Take a step at a learning rate of 0, so that every step does the same work."""
        for _ in range(ATTEMPTS):
            outcome = self.trainer.step(*self.batches(), Streams(0), rate=0.0)
            if outcome.applied:
                return outcome
        raise UserError(f"{self.setup.title}: no step is finite. The losses are {outcome.losses}.")

    def predictor(self) -> Predictor:
        return Predictor(self.method.detector, self.setup.runtime.dtype)

    def detect(self, predictor: Predictor) -> People:
        """Do one image's whole inference, and return its best detections at any score as they were before NMS."""
        batch = self.workload.test_image()
        people = predictor.candidates(batch, predictor.features(batch), -math.inf, limit=DETECTIONS)[0]
        people.suppressed()
        return people
