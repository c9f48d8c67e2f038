"""TACT (target statistics and constrained clustering), this project's own method."""

from methods.tact.config import TACTConfig
from methods.tact.method import TACT

__all__ = ["TACT", "TACTConfig"]
