"""The arguments of a fit, as the user holds them."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse


class Batch(NamedTuple):
    """Some rows of each argument."""

    X: Any
    y: Any
    sample_weight: Any = None
    groups: Any = None
    # Times, where the rows are to be validated forward in an order other than their own.
    order: Any = None

    def take(self, rows: np.ndarray | slice) -> "Batch":
        """The same rows of every argument."""
        return Batch(*(None if values is None else take(values, rows) for values in self))


def take(values: Any, rows: np.ndarray | slice) -> Any:
    """Rows by position, of an array, a sparse matrix, or a pandas or Arrow table."""
    if isinstance(values, pa.Table) and not isinstance(rows, slice):
        return values.take(rows)
    return (values.tocsr() if sparse.issparse(values) else getattr(values, "iloc", values))[rows]
