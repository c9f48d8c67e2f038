"""What the commands share. Only the commands import it."""

from benchmarks.cli.launching import is_first_rank, launch, print_json
from benchmarks.cli.parser import Parser, named_methods

__all__ = ["Parser", "is_first_rank", "launch", "named_methods", "print_json"]
