"""Choosing the checkpoint that a job continues from, and saving the ones that it leaves."""

import shutil
import uuid
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from benchmarks.runs.folders import is_this_job
from benchmarks.runs.job import Job
from benchmarks.runs.recovery.stopped_runs import stopped_runs
from common.network.weights import load_state
from common.runtime import distributed
from common.runtime.errors import UserError, reading, writing
from common.runtime.progress import log
from common.training.checkpoint import Checkpoint
from common.training.loop import Progress
from common.training.trainer import Trainer


@dataclass(frozen=True)
class Start:
    """A checkpoint to continue from."""

    path: Path
    remark: str = ""  # for the log, if it is not the run's own
    flaws: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Checkpoints:
    """The checkpoints that one job reads and writes."""

    job: Job
    folder: Path
    warm_ups: Path | None  # where runs that begin alike leave their first epochs for each other

    @property
    def path(self) -> Path:
        return self.folder / "checkpoint.pt"

    @property
    def shared_path(self) -> Path | None:
        pretraining = self.job.pretraining
        return self.warm_ups / f"{pretraining[1]}.pt" if self.warm_ups and pretraining else None

    def restore(self) -> tuple[Trainer, Progress]:
        """Build the job's trainer, in the state of the best checkpoint that there is for it."""
        job, start = self.job, distributed.on_first_rank(self._choose)
        trainer = job.setup.trainer(job.seed, pretrained=start is None and job.init is None)
        if start is None:
            return trainer, Progress()
        try:
            saved = Checkpoint.load(start.path)
        except UserError as error:
            raise UserError(f"{error}. Delete it to train from the start.") from error
        if start.path == self.path and not is_this_job(job, saved.identity, saved.config):
            raise UserError(f"{self.path}: this checkpoint belongs to another run. Move it away to start afresh.")
        load_state(trainer.method, saved.state, start.path)
        with reading(start.path, "checkpoint"):
            progress = Progress(**(saved.progress or {}))
            if progress.step < job.steps:
                trainer.load_state_dict(_trainer_state(trainer, saved))
        progress.flaws += start.flaws
        if start.path == self.shared_path:
            progress.log_size = 0
        if not progress.finished:
            log.info("Resuming at step %d%s", progress.step, start.remark)
        if start.path not in (self.path, self.shared_path):  # From now on the same command resumes without the flag.
            self.save(trainer, progress)
        return trainer, progress

    def save(self, trainer: Trainer, progress: Progress) -> None:
        """Write the run's checkpoint and, at the end of its pre-training, a copy for the runs that share that."""
        job, shared = self.job, self.shared_path
        checkpoint = Checkpoint(
            method=job.setup.name,
            config=job.settings,
            state=trainer.method.state_dict(),
            identity=job.identity,
            progress=vars(progress),
            trainer=trainer.state_dict() if progress.step < job.steps else None,
            labelled_images=sorted(job.labelled_images),
        )
        distributed.on_first_rank(lambda: checkpoint.save(self.path))
        steps, identity = job.pretraining or (0, "")
        if shared and progress.step == steps and not progress.finished and not progress.flaws:
            distributed.on_first_rank(lambda: _offer(replace(checkpoint, identity=identity), shared))

    def _choose(self) -> Start | None:
        """Prefer the run's own checkpoint, then a shared pre-training. Another run's is used only on request."""
        job, shared = self.job, self.shared_path
        others = stopped_runs(job, self.folder.parents[1], besides=self.folder)
        if others and (saved := Checkpoint.peek(self.path)):
            others = [run for run in others if run.step > saved.step and not saved.finished]
        if job.setup.execution.resume_anyway and others:
            chosen = next((run for run in others if run.can_continue), None)
            if chosen is None:
                raise UserError(f"--resume-anyway cannot bridge this change. {others[0]}")
            if (journal := chosen.folder / "log.jsonl").exists():
                with writing(self.folder):
                    shutil.copy(journal, self.folder)
            return Start(chosen.folder / "checkpoint.pt", f", from {chosen.folder}", chosen.flaws)
        for run in others[:3]:
            log.warning("%s It is kept as it is, and this is a separate run.", run)
        if self.path.exists():
            return Start(self.path)
        if shared and shared.exists():
            try:
                Checkpoint.verify(shared)
                return Start(shared, ", from a shared pre-training")
            except UserError as error:
                log.warning("%s. This pre-training is trained again.", error)
                shared.unlink(missing_ok=True)
        return None


def _trainer_state(trainer: Trainer, saved: Checkpoint) -> dict[str, Any]:
    """Only float16 scales its losses, so a run that continues in another precision keeps its own scaler."""
    state = dict(saved.trainer or {})
    if saved.config.get("precision") != trainer.runtime.precision:
        state["scaler"] = trainer.scaler.state_dict()
    return state


def _offer(pretraining: Checkpoint, path: Path) -> None:
    """Runs that started together may end their pre-training together, so each writes under a name of its own first."""
    if not path.exists():
        private = path.with_name(f"{uuid.uuid4().hex}.partial")
        pretraining.save(private)
        with writing(path):
            private.replace(path)
