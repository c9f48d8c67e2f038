"""From a method, a recipe and the user's flags to every setting."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from benchmarks.runs.fingerprints import fingerprint
from common.network.config import NetworkConfig
from common.runtime.device import Runtime, choose_runtime
from common.runtime.errors import UserError, reading
from common.runtime.streams import Streams
from common.settings import build, field_names, flag
from common.training.config import ExecutionConfig, TrainingConfig
from common.training.method import Method
from common.training.recipes import Recipe, Transfer, shared_settings
from common.training.trainer import Trainer
from methods import find_method


@dataclass(frozen=True)
class Setup:
    name: str
    method: type[Method]
    recipe: Recipe
    transfer: Transfer
    config: Any  # the method's
    network: NetworkConfig
    training: TrainingConfig
    execution: ExecutionConfig
    runtime: Runtime
    changed: tuple[str, ...]

    def recorded_settings(self) -> dict[str, Any]:
        """All that decides the result, as JSON would return it. A file of weights stands as its name and hash."""
        settings = asdict(self.network) | asdict(self.training) | asdict(self.config)
        if self.network.weights not in ("imagenet", "none"):
            path = Path(self.network.weights)
            with reading(path, "file of weights"):
                settings["weights"] = f"{path.name}@{fingerprint([path.read_bytes()])}"
        return to_jsonable_python(settings)

    def changes(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Those of `settings` that differ from the recipe's."""
        return {name: value for name, value in settings.items() if name in self.changed}

    @property
    def title(self) -> str:
        return vars(self.method).get("title", self.method.__name__)

    def trainer(self, seed: int, pretrained: bool = True) -> Trainer:
        network = self.network if pretrained else replace(self.network, weights="none")
        method = self.method(self.config, network, Streams(seed, "weights"))
        everything = self.execution.activation_checkpointing
        method.detector.checkpoint_activations(3 if everything else self.execution.recomputed_stages, everything)
        return Trainer(method, self.training, self.runtime)


def configs_of(method: type[Method]) -> tuple[Any, ...]:
    return (method.Config, NetworkConfig, TrainingConfig, ExecutionConfig)


def resolve(name: str, recipe: Recipe, transfer: Transfer, overrides: Mapping[str, Any]) -> Setup:
    method = find_method(name)
    configs = configs_of(method)
    names = [field for config in configs for field in field_names(config)]
    if twice := {field for field in names if names.count(field) > 1}:
        raise UserError(f"the config of {name} repeats the shared settings {', '.join(sorted(twice))}")
    if unknown := overrides.keys() - set(names):
        raise UserError(f"{name} has no setting {', '.join(map(flag, sorted(unknown)))}")
    values = shared_settings(recipe) | method.recipe(recipe, transfer)
    config, network, training, execution = (build(kind, values | dict(overrides)) for kind in configs)
    runtime = choose_runtime(training.precision, execution.workers)
    training = replace(training, precision=runtime.precision)
    changed = tuple(
        field
        for part in (config, network, training, execution)
        for field, value in asdict(build(type(part), values)).items()
        if field != "precision" and getattr(part, field) != value
    )
    return Setup(name, method, recipe, transfer, config, network, training, execution, runtime, changed)
