"""From the KEY=VALUE words of `--slurm` to submitit's parameters."""

import json
import shlex
from collections.abc import Iterable
from typing import Any

from common.runtime.errors import UserError

# Slurm refuses some requests together, so each default gives way to any other way of asking for that resource.
DEFAULTS: dict[str, tuple[int, set[str]]] = {
    "gpus_per_node": (1, {"gres", "gpus", "gpus_per_task", "num_gpus"}),
    "cpus_per_task": (8, {"cpus_per_gpu"}),
    "mem_gb": (48, {"mem", "mem_per_cpu", "mem_per_gpu"}),
    "timeout_min": (24 * 60, {"time"}),
}
SWITCHES = {"use_srun", "stderr_to_stdout"}
WHOLE_NUMBERS = {"time", "timeout_min", "signal_delay_s", "array_parallelism", "gpus_per_node", "cpus_per_task"}
TASK_COUNTS = {"nodes", "tasks_per_node", "ntasks_per_node"}
TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def parse_options(words: Iterable[str]) -> dict[str, Any]:
    """Return submitit's parameters, each with its proper type. A key that takes a list may be repeated."""
    options: dict[str, Any] = {}
    for word in words:
        key, equals, text = word.partition("=")
        if not equals:
            raise UserError(f"--slurm: expected KEY=VALUE, got '{word}'")
        try:
            value = _value(key.removeprefix("slurm_"), text)
        except ValueError as error:
            raise UserError(f"--slurm {word}: {error}") from error
        if isinstance(value, list):
            value = options.get(key, []) + value
        elif isinstance(value, dict):
            value = options.get(key, {}) | value
        options[key] = value
    return options


def _value(name: str, text: str) -> Any:
    """Convert the text of the parameter `name`, or raise ValueError."""
    if text == "None":
        return None
    if name in ("setup", "teardown", "srun_args"):
        if text.startswith('["'):
            return [str(item) for item in json.loads(text)]
        return shlex.split(text) if name == "srun_args" else [text]
    if name == "additional_parameters":
        flag, equals, value = text.removeprefix("--").partition("=")
        return json.loads(text) if text.startswith("{") else {flag: value if equals else True}
    if name == "exclusive":  # sbatch has no way to say "not exclusive" but to leave the flag out
        return TRUTH.get(text.lower(), text) or None
    if name in SWITCHES:
        if text.lower() not in TRUTH:
            raise ValueError("expected True or False")
        return TRUTH[text.lower()]
    if name in TASK_COUNTS and text != "1":
        raise ValueError("a run is one task on one node")
    if name in WHOLE_NUMBERS | TASK_COUNTS:
        if not text.isdecimal():
            raise ValueError("expected a whole number" + (" of minutes" if name.startswith("time") else ""))
        return int(text)
    return float(text) if name == "mem_gb" else text


def _given(options: dict[str, Any]) -> dict[str, Any]:
    """Return all that the user asked of Slurm, under plain names."""
    flags = (options.get("slurm_additional_parameters") or {}) | options
    return {key.removeprefix("slurm_").replace("-", "_"): value for key, value in flags.items()}


def with_defaults(options: dict[str, Any]) -> dict[str, Any]:
    """Return `options`, with our default for each resource that they do not ask for."""
    given = _given(options).keys()
    defaults = {name: value for name, (value, rivals) in DEFAULTS.items() if not given & (rivals | {name})}
    return {"name": "person-search"} | defaults | options


def asks_for_gpu(options: dict[str, Any] | None) -> bool:
    """Return whether jobs with these options get a GPU from Slurm. None stands for a sweep without Slurm."""
    if options is None:
        return False
    requests = _given(with_defaults(options))
    counts = (requests.get(name) for name in ("gpus_per_node", "gpus", "gpus_per_task", "num_gpus"))
    return any(count not in (None, 0, "0") for count in counts) or "gpu" in (requests.get("gres") or "")
