"""The training loop: epochs, pseudo-annotations, logging, and checkpoints to resume from."""

import itertools
import math
import statistics
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch

from common.data.batches import Batch, load_batches
from common.data.scenes import DOUBTFUL, Frame, Scene
from common.inference.passes import Inference
from common.network.detector import Detector
from common.runtime import distributed
from common.runtime.errors import UserError
from common.runtime.progress import log, track
from common.runtime.stopping import deferred_stop
from common.runtime.streams import Streams
from common.training.batch_plan import plan_epoch
from common.training.journal import Journal, Listener
from common.training.method import Epoch, PseudoAnnotations
from common.training.trainer import Outcome, Trainer, learning_rate

LOG_EVERY = 10
MAX_SKIPPED_IN_A_ROW = 25  # float16's loss scale may need 16 to come down


@dataclass
class Progress:
    """Where training stands. With the method's and the trainer's state, it is all that resuming needs."""

    step: int = 0
    prepared_epoch: int = -1
    annotations: dict[str, Any] | None = None  # the PseudoAnnotations of that epoch
    skipped: int = 0
    skipped_in_a_row: int = 0
    log_size: int = 0
    step_seconds: list[float] = field(default_factory=list)  # of the latest epoch
    prepare_seconds: float = 0.0  # the time that preparing the latest epoch took
    diagnostics: list[dict[str, float]] = field(default_factory=list)  # of each epoch so far
    finished: bool = False
    pseudo_boxes: list[int] = field(default_factory=list)  # how many each labelling gave
    forced_boxes: list[int] = field(default_factory=list)  # how many of those were only their image's best
    validation: list[dict[str, Any]] = field(default_factory=list)  # the epoch, step and metrics of each validation
    flaws: list[str] = field(default_factory=list)  # what changed between two parts of the run


class Observer(Protocol):
    """Looks on from outside the method, which never sees what it returns."""

    def labelled(self, annotations: PseudoAnnotations) -> dict[str, float]:
        """Return figures about an epoch's pseudo-annotations."""

    def trained(self) -> dict[str, float]:
        """Return figures about the steps since the last call."""


@dataclass(frozen=True)
class Validation:
    """Scoring the model as it trains. The method never sees the scores, so they change no weight."""

    every: int  # epochs
    measure: Callable[[bool], dict[str, float]]  # is told whether training has finished


@dataclass
class Loop:
    """Trains a method from `progress` to its last epoch, and calls `save` wherever it could be resumed."""

    trainer: Trainer
    source: list[Scene]  # empty for a method that takes no source
    target: list[Frame]  # empty for a method that needs no target images
    steps_per_epoch: int
    streams: Streams
    folder: Path
    save: Callable[[Progress], None]
    progress: Progress
    observer: Observer
    validation: Validation | None = None
    listeners: Sequence[Listener] = ()

    def run(self) -> None:
        """Train to the end. If asked to stop, save and raise KeyboardInterrupt."""
        progress = self.progress
        with closing(Journal(self.folder, progress.step, progress.log_size, self.listeners)) as journal:
            for epoch in range(progress.step // self.steps_per_epoch, self.trainer.config.epochs):
                if progress.prepared_epoch < epoch:
                    self._validate(epoch, journal)
                    self._prepare(epoch, journal)
                with deferred_stop() as asked:
                    stopped = self._train(epoch, journal, asked)
                    distributed.average_statistics(self.trainer.method)
                    self._diagnose(epoch, self.observer.trained())
                    if progress.step % self.steps_per_epoch == 0:
                        journal.write("diagnostics", epoch, progress.step, progress.diagnostics[epoch])
                    progress.log_size = journal.size
                    self.save(progress)
                if stopped or any(distributed.gather(asked.is_set())):
                    log.info("Saved at step %d. The same command resumes.", progress.step)
                    raise KeyboardInterrupt
            if not progress.finished:
                self._finish(journal)

    def _finish(self, journal: Journal) -> None:
        """Make `method.detector` the model that is scored, and save it."""
        method, epochs = self.trainer.method, self.trainer.config.epochs
        method.detector.load_state_dict(method.scored_detector.state_dict())  # a teacher becomes the saved model
        method.finish(self._epoch(epochs, method.detector))
        self.progress.finished = True
        self._validate(epochs, journal)
        self.progress.log_size = journal.size
        self.save(self.progress)

    def _epoch(self, index: int, detector: Detector) -> Epoch:
        inference = Inference(detector, self.trainer.runtime)
        streams = self.streams.child("prepare", index)
        torch.manual_seed(streams.seed)  # for a method that draws from the global stream
        return Epoch(index, self.trainer.config.epochs, self.source, self.target, inference, streams)

    def _validate(self, epochs_done: int, journal: Journal) -> None:
        progress = self.progress
        if self.validation and epochs_done and (epochs_done % self.validation.every == 0 or progress.finished):
            metrics = self.validation.measure(progress.finished)
            progress.validation.append({"epoch": epochs_done, "step": progress.step, "metrics": metrics})
            journal.write("validation", epochs_done - 1, progress.step, metrics)
            log.info(
                "Validation after epoch %d: mAP %.1f, detection AP %.1f", epochs_done, metrics["mAP"], metrics["AP"]
            )

    def _diagnose(self, epoch: int, values: dict[str, float]) -> None:
        diagnostics = self.progress.diagnostics
        diagnostics += [{} for _ in range(len(diagnostics), epoch + 1)]
        diagnostics[epoch] |= values

    def _prepare(self, epoch: int, journal: Journal) -> None:
        """Let the method label the target for this epoch, and keep the result in `progress`."""
        method, progress = self.trainer.method, self.progress
        started = time.perf_counter()
        annotations = method.prepare_epoch(self._epoch(epoch, method.labelling_detector))
        progress.annotations = None if annotations is None else vars(annotations)
        progress.prepared_epoch = epoch
        progress.prepare_seconds = time.perf_counter() - started
        progress.step_seconds = []
        if annotations is not None:
            progress.pseudo_boxes.append(len(annotations.boxes))
            progress.forced_boxes.append(int(annotations.forced))
            values = {**annotations.counts, "seconds": progress.prepare_seconds}
            journal.write("labelling", epoch, progress.step + 1, values)
            log.info("Labelled the target: %s", ", ".join(f"{n} {k}" for k, n in annotations.counts.items()))
            self._diagnose(epoch, self.observer.labelled(annotations))

    def _batches(
        self, domain: str, items: Sequence[Frame | Scene], epoch: int, stack: ExitStack
    ) -> Iterator[Batch | None]:
        if not items:
            return itertools.repeat(None)
        trainer, runtime = self.trainer, self.trainer.runtime
        plan = plan_epoch(items, self.steps_per_epoch, trainer.config, self.streams.child("data", domain, epoch))
        plan = plan[self.progress.step % self.steps_per_epoch :]
        method = trainer.method
        batches = load_batches(plan, method.detector.config, runtime.device, runtime.workers, method.wants_plain_views)
        return stack.enter_context(closing(batches))

    def _train(self, epoch: int, journal: Journal, asked: threading.Event) -> bool:
        """Take the remaining steps of this epoch. Return whether it was stopped before their end."""
        trainer, progress = self.trainer, self.progress
        steps = range(progress.step, (epoch + 1) * self.steps_per_epoch)
        label = f"Epoch {epoch + 1}/{trainer.config.epochs}"
        target: Sequence[Frame | Scene] = self.target
        if progress.annotations is not None:
            target = annotate(self.target, PseudoAnnotations(**progress.annotations))
        totals = []
        with ExitStack() as stack:
            sources = self._batches("source", self.source if trainer.method.wants_source else [], epoch, stack)
            targets = self._batches("target", target if trainer.method.wants_target else [], epoch, stack)
            for step in track(steps, len(steps), label):
                started = time.perf_counter()
                rate = learning_rate(trainer.config, step, self.steps_per_epoch)
                streams = self.streams.child("step", step, distributed.rank())
                outcome = trainer.step(next(sources), next(targets), streams, rate, asked.is_set())
                progress.step = step + 1
                progress.step_seconds.append(time.perf_counter() - started)
                self._count_skips(outcome)
                if outcome.applied:
                    totals.append(sum(outcome.losses.values()))
                if progress.step % LOG_EVERY == 0 or step == steps[-1] or not outcome.applied:
                    values = {**outcome.losses, "learning_rate": rate, "seconds": progress.step_seconds[-1]}
                    journal.write("step" if outcome.applied else "skipped", epoch, progress.step, values)
                if outcome.stop:
                    return True
        loss = statistics.fmean(totals) if totals else math.nan
        log.info("%s: loss %.3f, %.2f s a step", label, loss, statistics.median(progress.step_seconds))
        return False

    def _count_skips(self, outcome: Outcome) -> None:
        progress = self.progress
        progress.skipped += not outcome.applied
        progress.skipped_in_a_row = 0 if outcome.applied else progress.skipped_in_a_row + 1
        if progress.skipped_in_a_row >= min(MAX_SKIPPED_IN_A_ROW, self.trainer.config.epochs * self.steps_per_epoch):
            culprits = [name for name, value in outcome.losses.items() if not math.isfinite(value)]
            largest = max(outcome.losses, key=lambda name: abs(outcome.losses[name]))
            cause = ", ".join(culprits) or f"the gradient (the largest loss is {largest})"
            raise UserError(
                f"{self.folder}: training diverged. {progress.skipped_in_a_row} steps in a row were skipped, "
                f"up to step {progress.step}. Not finite: {cause}. Try a lower --learning-rate or --precision fp32."
            )


def annotate(frames: list[Frame], annotations: PseudoAnnotations) -> list[Scene]:
    """Return the frames as scenes, with the pseudo-annotations in the place of true boxes and identities."""
    images, boxes, labels = (part.cpu().numpy() for part in (annotations.images, annotations.boxes, annotations.labels))
    if annotations.doubtful is not None:
        doubtful_images, doubtful_boxes = (part.cpu().numpy() for part in annotations.doubtful)
        images, boxes = np.concatenate([images, doubtful_images]), np.concatenate([boxes, doubtful_boxes])
        labels = np.concatenate([labels, np.full(len(doubtful_boxes), DOUBTFUL)])
    order = np.argsort(images, kind="stable")
    rows_by_image = np.split(order, np.searchsorted(images[order], np.arange(1, len(frames))))
    return [Scene(frame, boxes[rows], labels[rows]) for frame, rows in zip(frames, rows_by_image, strict=True)]
