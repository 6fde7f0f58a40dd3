"""The least that a kernel matrix offers: what the values that operators take and return may ask of it."""

from abc import ABC, abstractmethod

import numpy as np

from ridgewise.engines.resources import Resources
from ridgewise.engines.tiles import Index


class Entries(ABC):
    """A matrix whose entries are computed on demand, in the precision `dtype`."""

    engine: Resources
    shape: tuple[int, int]
    dtype: np.dtype

    @abstractmethod
    def tile(self, rows: Index, columns: Index) -> np.ndarray:
        """A new array of entries, computed on the calling thread."""

    def local_blocks(self, rows: Index, neighbours: np.ndarray) -> np.ndarray:
        """For each row point, the (m + 1, m + 1) Gram matrix of its m given columns and, last, itself."""
        raise TypeError("Local models need a kernel from ridgewise.kernels, or a kernel name.")
