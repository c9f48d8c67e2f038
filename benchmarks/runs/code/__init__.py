"""Fingerprints of the code that decides a run's result."""
