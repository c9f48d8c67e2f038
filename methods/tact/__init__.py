"""TACT (target statistics and constrained clustering), this project's own method."""

from methods.tact.method import TACT, TACTConfig

__all__ = ["TACT", "TACTConfig"]
