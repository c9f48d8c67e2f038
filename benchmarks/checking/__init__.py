"""The parts of `benchmarks.check`, which tells whether this machine can train, and how fast."""
