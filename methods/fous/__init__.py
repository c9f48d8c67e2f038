"""FOUS: Cui et al., "Fast One-Stage Unsupervised Domain Adaptive Person Search", IJCAI 2024.

The equations are reconstructed from the paper's prose, its figure and its released code.
"""

from methods.fous.method import FOUS, FOUSConfig

__all__ = ["FOUS", "FOUSConfig"]
