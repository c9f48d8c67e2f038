"""DSCA: "Unsupervised Domain Adaptive Person Search via Dual Self-Calibration", AAAI 2025, arXiv 2412.16506."""

from methods.dsca.method import DSCA, DSCAConfig

__all__ = ["DSCA", "DSCAConfig"]
