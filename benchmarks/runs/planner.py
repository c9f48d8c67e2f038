"""Turning a method and its datasets into a job. Every fault in the settings or the data is found here."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from benchmarks.runs.code.version import code_of
from benchmarks.runs.initial_weights import InitialWeights
from benchmarks.runs.job import Job
from benchmarks.runs.leaks import images_among
from benchmarks.runs.loggers import find_logger
from benchmarks.runs.scoring import Scoring
from benchmarks.runs.setup import Setup, named_method, resolve, takes_source
from benchmarks.runs.splits import SplitReader, Splits
from common.data.dataset import Dataset
from common.data.validation import VALIDATION
from common.network.classifiers import check_backbone
from common.runtime import distributed
from common.runtime.errors import UserError
from common.runtime.progress import log
from common.training.method import Method
from common.training.recipes import Recipe, Transfer
from common.training.untrained import UntrainedMethod


class Planner:
    """Plans jobs in one direction. The data is read and checked once, however many jobs there are."""

    def __init__(self, source: Dataset | None, target: Dataset) -> None:
        self.source, self.target = source, target
        self._pair = SplitReader(source, target)
        self._target_alone = SplitReader(None, target)
        # One process decides, so that all agree on the run even if their loaded code holds their rank.
        self._code = cache(lambda method: distributed.on_first_rank(lambda: code_of(method)))
        self._initial_weights = cache(InitialWeights.open)

    @property
    def transfer(self) -> Transfer:
        """The sizes of the two domains, which some of a recipe's values depend on."""
        return _sizes(self._pair)

    def setup(self, method: str | type[Method], recipe: Recipe, overrides: Mapping[str, Any]) -> Setup:
        """Resolve the settings. This reads annotations, but no image."""
        name, method_class = named_method(method)
        if takes_source(method_class) and self.source is None:
            raise UserError(f"{name} learns from a labelled source: give both --source and --target")
        untrained = issubclass(method_class, UntrainedMethod)
        return resolve(method, recipe, Transfer(1, 1) if untrained else _sizes(self._reader(method_class)), overrides)

    def plan(
        self, method: str | type[Method], recipe: Recipe, seed: int, overrides: Mapping[str, Any], scoring: Scoring
    ) -> Job:
        """Return the job. `overrides` holds the settings that the user has given, by their names."""
        setup = self.setup(method, recipe, overrides)
        for name in setup.execution.logger:
            find_logger(name)
        return self._plan_training(setup, seed, scoring) if setup.trains else self._plan_scoring(setup, scoring)

    def _reader(self, method: type[Method]) -> SplitReader:
        """A method that takes no source gives the same job whether or not the user has named one."""
        return self._pair if takes_source(method) else self._target_alone

    def _plan_scoring(self, setup: Setup, scoring: Scoring) -> Job:
        """Plan a method that trains nothing. It has one run for a target, whatever the seed and the recipe."""
        if not self.target.scorable and scoring.protocol != VALIDATION:
            raise UserError(
                f"{self.target.location}: it has no labelled test split, and {setup.name} trains nothing, so there "
                "is nothing to run. benchmarks.search can search it as it is."
            )
        return self._job(setup, setup.recorded_settings(), 0, self._target_alone.for_scoring(scoring), scoring, 0)

    def _plan_training(self, setup: Setup, seed: int, scoring: Scoring) -> Job:
        training, oracle, processes = setup.training, setup.method.needs == "target labels", distributed.world_size()
        if training.batch_size % processes:
            raise UserError(f"--batch-size {training.batch_size} cannot be shared by {processes} processes")
        check_backbone(setup.network.backbone, setup.network.weights, setup.network.roi_size)
        settings = setup.recorded_settings()
        drawing_seed = seed if training.target_fraction < 1 else 0
        splits = self._reader(setup.method).for_training(scoring, training.target_fraction, drawing_seed, oracle)
        smaller_domain = min(setup.transfer.source_images, len(splits.target_frames))
        steps_per_epoch = training.steps_per_epoch or max(smaller_domain // training.batch_size, 1)
        job = self._job(setup, settings, seed, splits, scoring, steps_per_epoch)

        if (with_labels := splits.target_frames_with_labels) and not oracle:
            reason = f"its source has the labels of {len(with_labels):,} of the target's training images"
            job = replace(job, reference=reason)
        if training.init is not None:
            job = self._with_initial_weights(job, self._initial_weights(training.init), splits)
        return self._with_validation(job) if setup.execution.eval_every else job

    def _job(
        self, setup: Setup, settings: dict[str, Any], seed: int, splits: Splits, scoring: Scoring, steps_per_epoch: int
    ) -> Job:
        return Job(
            setup=setup,
            seed=seed,
            source=self._reader(setup.method).source,
            target=self.target,
            labelled=splits.labelled,
            unlabelled=splits.target_frames if setup.method.needs in ("target images", "target images alone") else [],
            protocol=splits.protocol,
            scoring=scoring,
            steps_per_epoch=steps_per_epoch,
            data=splits.data,
            settings=settings,
            code=self._code(setup.method),
            labelled_images=splits.labelled_images,
            target_pool=splits.target_pool,
            reference=getattr(setup.method, "reference", None),
        )

    def _with_initial_weights(self, job: Job, init: InitialWeights, splits: Splits) -> Job:
        """Add the weights of --init, unless they have seen the target's labels or do not fit the method."""
        unlabelled = [frame for frame in splits.target_frames if frame not in splits.target_frames_with_labels]
        init.refuse_leaks(self.target, unlabelled, splits.protocol)
        init.detector_state(job.setup, job.seed)
        return replace(
            job,
            init=init,
            settings=job.settings | {"init": init.label},
            labelled_images=job.labelled_images | init.labelled_images,
            reference=job.reference or init.reference,
        )

    def _with_validation(self, job: Job) -> Job:
        """Add the split for --eval-every, unless the job learns from its labels and so could only look too good."""
        if not self.target.labelled:
            raise UserError(f"{self.target.location}: --eval-every needs labels on the target's training images")
        validation = self._pair.protocol(VALIDATION)
        if images_among(validation.frames, job.labelled_images):
            log.warning(
                "%s gets no validation curve, because it trains on the labels of the validation images. "
                "--protocol validation keeps them out of the target's training split.",
                job.setup.title,
            )
            return job
        return replace(job, validation=validation)


def _sizes(reader: SplitReader) -> Transfer:
    """Without a source, the target's size stands for both."""
    return Transfer(len(reader.source_scenes or reader.target_frames), len(reader.target_frames))


def plan_job(
    method: str | type[Method],
    source: Dataset | None,
    target: Dataset,
    recipe: Recipe,
    seed: int = 0,
    overrides: Mapping[str, Any] | None = None,
    scoring: Scoring | None = None,
) -> Job:
    """Plan a single job."""
    return Planner(source, target).plan(method, recipe, seed, overrides or {}, scoring or Scoring())
