"""DSCA: "Unsupervised Domain Adaptive Person Search via Dual Self-Calibration", AAAI 2025, arXiv 2412.16506."""

from methods.dsca.config import DSCAConfig
from methods.dsca.method import DSCA

__all__ = ["DSCA", "DSCAConfig"]
