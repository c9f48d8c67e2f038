"""Making many runs: planning them, estimating their time, and launching them locally or on Slurm."""
