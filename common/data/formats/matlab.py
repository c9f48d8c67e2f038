"""MATLAB files, in which both benchmarks keep their annotations."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from scipy.io import loadmat

from common.runtime.errors import reading
from common.runtime.files import read_annotation


@contextmanager
def matlab_variable(path: Path, *names: str) -> Iterator[np.ndarray]:
    """Yield the first of `names` in the file. A fault in taking it apart is blamed on the file too."""
    with reading(path, "MATLAB annotation file"):
        variables = loadmat(io.BytesIO(read_annotation(path)))
        yield variables[next((name for name in names if name in variables), " or ".join(names))]
