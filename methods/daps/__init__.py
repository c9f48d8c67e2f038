"""DAPS: Li et al., "Domain Adaptive Person Search", ECCV 2022."""

from methods.daps.method import DAPS, DAPSConfig

__all__ = ["DAPS", "DAPSConfig"]
