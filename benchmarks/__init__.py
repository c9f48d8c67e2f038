"""The commands, each run as `python -m benchmarks.NAME`. `benchmarks.api` does the same from Python."""

import common  # noqa: F401  It sets how OpenMP's threads wait, which must happen before torch is imported.
