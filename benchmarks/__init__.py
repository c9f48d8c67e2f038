"""The commands, each run as `python -m benchmarks.NAME`."""
