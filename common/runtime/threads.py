"""How torch's threads wait for work. OpenMP reads this once, as torch is imported."""

import os

# By default an idle thread spins 300,000 times, for milliseconds, before it sleeps. On a shared machine it thereby
# takes the core from the thread that it waits for, at each of a step's thousands of operations.
SPINS_BEFORE_SLEEP = 3000


def wait_without_hogging() -> None:
    """Let idle threads spin only long enough to bridge the gap between two operations, unless the user chose."""
    if not {"OMP_WAIT_POLICY", "GOMP_SPINCOUNT"} & os.environ.keys():
        os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
        os.environ["GOMP_SPINCOUNT"] = str(SPINS_BEFORE_SLEEP)  # only GNU's OpenMP, on Linux, has this middle way
