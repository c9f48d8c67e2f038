"""The value of every setting and where it came from, given a method, a recipe and the user's flags."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from difflib import get_close_matches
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
from common.training.hardware import plan_recomputation
from common.training.method import Method
from common.training.recipes import Recipe, Transfer, shared_settings
from common.training.trainer import Trainer
from common.training.untrained import Pipeline, UntrainedMethod
from methods import METHODS, REFERENCE_METHODS, find_method


@dataclass(frozen=True)
class Setup:
    """A method with all its settings. It knows nothing of the data but the sizes of the two domains."""

    name: str
    method: type[Method]
    recipe: Recipe
    transfer: Transfer
    config: Any  # the method's own settings
    network: NetworkConfig
    training: TrainingConfig
    execution: ExecutionConfig
    runtime: Runtime
    changed: tuple[str, ...]  # the settings whose values differ from the recipe's
    origins: dict[str, str]  # for each setting, the layer that gave its value

    @property
    def trains(self) -> bool:
        return not issubclass(self.method, UntrainedMethod)

    @property
    def takes_source(self) -> bool:
        return takes_source(self.method)

    @property
    def title(self) -> str:
        return vars(self.method).get("title", self.method.__name__)

    def values(self) -> dict[str, Any]:
        """Return every setting that applies, as plain data."""
        configs = [self.config, self.network, self.training, self.execution] if self.trains else [self.config]
        return to_jsonable_python({name: value for config in configs for name, value in asdict(config).items()})

    def recorded_settings(self) -> dict[str, Any]:
        """Return the settings that decide the result, as plain data. A file of weights stands as its name and hash."""
        if not self.trains:
            return self.pipeline().settings()
        settings = asdict(self.network) | asdict(self.training) | self.method.recorded_settings(self.config)
        if self.network.weights not in ("imagenet", "none"):
            path = Path(self.network.weights)
            with reading(path, "file of weights"):
                settings["weights"] = f"{path.name}@{fingerprint([path.read_bytes()])}"
        return to_jsonable_python(settings)

    def changes(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Return those of `settings` that differ from the recipe's."""
        return {name: value for name, value in settings.items() if name in self.changed}

    def trainer(self, seed: int, pretrained: bool = True) -> Trainer:
        """Build the method and its optimiser. Without `pretrained`, the backbone's initial weights are not read."""
        network = self.network if pretrained else replace(self.network, weights="none")
        streams = Streams(seed, "weights")
        with streams.initialising():  # for layers that a method builds without a stream of their own
            method = self.method(self.config, network, streams)
        trainer = Trainer(method, self.training, self.runtime)
        plan_recomputation(method.detector, self.training, self.execution, self.runtime)
        return trainer

    def pipeline(self) -> Pipeline:
        assert issubclass(self.method, UntrainedMethod)
        return self.method.pipeline(self.config, self.runtime.device)


def takes_source(method: type[Method]) -> bool:
    """Say whether the method's runs depend on a labelled source. The oracle's do, through their length."""
    return method.needs not in ("target images alone", "nothing")


def named_method(method: str | type[Method]) -> tuple[str, type[Method]]:
    """Return a method's name and class, given either. A class gets the name that the command line would use."""
    if isinstance(method, str):
        return method, find_method(method)
    if not (isinstance(method, type) and issubclass(method, Method)):
        raise UserError(f"{method!r} is neither a method's name nor a subclass of common.training.method.Method")
    for name, place in (METHODS | REFERENCE_METHODS).items():
        if place.endswith(f":{method.__name__}") and find_method(name) is method:
            return name, method
    return f"{method.__module__}:{method.__name__}", method


def resolve(method: str | type[Method], recipe: Recipe, transfer: Transfer, overrides: Mapping[str, Any]) -> Setup:
    """Lay the recipe over the defaults, the method's own version of the recipe over that, and `overrides` on top."""
    name, method = named_method(method)
    configs: tuple[Any, ...] = (method.Config, NetworkConfig, TrainingConfig, ExecutionConfig)
    names = [field for config in configs for field in field_names(config)]
    if twice := {field for field in names if names.count(field) > 1}:
        raise UserError(f"the config of {name} repeats the shared settings {', '.join(sorted(twice))}")
    layers = {
        f"recipe {recipe}": shared_settings(recipe),
        f"recipe {recipe} of {name}": method.recipe(recipe, transfer),
    }
    for origin, layer in layers.items():
        if key := min(layer.keys() - names, default=None):
            raise UserError(f"the {origin} sets '{key}', which is no setting of {name}{_suggestion(key, names)}")
    if key := min(overrides.keys() - names, default=None):
        raise UserError(f"{name} has no setting {flag(key)}{_suggestion(flag(key), [*map(flag, names)])}")

    by_recipe = {key: value for layer in layers.values() for key, value in layer.items()}
    config, network, training, execution = (build(kind, by_recipe | dict(overrides)) for kind in configs)
    origins = dict.fromkeys(names, "default")
    for origin, keys in (*layers.items(), ("command line", overrides)):
        origins |= dict.fromkeys(keys, origin)
    if training.precision == "auto":
        origins["precision"] = "chosen for this device"
    runtime = choose_runtime("fp32" if issubclass(method, UntrainedMethod) else training.precision, execution.workers)
    training = replace(training, precision=runtime.precision)
    changed = tuple(
        field
        for part in (config, network, training, execution)
        for field, value in asdict(build(type(part), by_recipe)).items()
        if field != "precision" and getattr(part, field) != value
    )
    return Setup(name, method, recipe, transfer, config, network, training, execution, runtime, changed, origins)


def _suggestion(misspelt: str, names: list[str]) -> str:
    return "".join(f". Did you mean {name}?" for name in get_close_matches(misspelt, names, 1))
