"""The names of the floating-point precisions. They stand apart so that `--help` needs no torch."""

from typing import Literal

Precision = Literal["auto", "fp32", "bf16", "fp16"]
