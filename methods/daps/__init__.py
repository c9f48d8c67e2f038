"""DAPS: Li et al., "Domain Adaptive Person Search", ECCV 2022."""

from methods.daps.config import DAPSConfig
from methods.daps.method import DAPS

__all__ = ["DAPS", "DAPSConfig"]
