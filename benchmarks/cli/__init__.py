"""What the commands share. Only the commands import it."""

from benchmarks.cli.launching import launch, print_json
from benchmarks.cli.parser import Parser, named_methods

__all__ = ["Parser", "launch", "named_methods", "print_json"]
