"""DDAM-PS: Almansoori et al., "Diligent Domain Adaptive Mixer for Person Search", WACV 2024."""

from methods.ddam.method import DDAM, DDAMConfig

__all__ = ["DDAM", "DDAMConfig"]
