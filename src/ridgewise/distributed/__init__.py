"""Rows that stay in Dask's partitions. Only the modules in here import Dask, and this one does not."""

from typing import Any


def is_lazy(X: Any) -> bool:
    """Whether X is a Dask array or data frame, or a `LazyData`."""
    return type(X).__module__.startswith(("dask.array", "dask.dataframe", f"{__name__}.data"))
