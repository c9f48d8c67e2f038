"""The built-in experiments. Each TOML file in this folder holds one paper's tables and claims, each under its name."""

from pathlib import Path

from benchmarks.experiments.files import parse_experiment, read_toml
from common.data.validation import VALIDATION

EXPERIMENTS = {
    name: parse_experiment(content, f"{path} [{name}]")
    for path in sorted(Path(__file__).parent.glob("*.toml"))
    for name, content in read_toml(path).items()
}
STUDY = [name for name, experiment in EXPERIMENTS.items() if experiment.protocol != VALIDATION]
