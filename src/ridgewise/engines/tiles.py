"""Cutting a matrix into tiles."""

import numpy as np

Index = slice | np.ndarray
ALL = slice(None)
# A float64 tile of this shape stays in the second-level cache.
TILE_ROWS, TILE_COLUMNS = 256, 512


def spans(count: int, size: int) -> list[slice]:
    """Consecutive slices of at most `size` that cover `range(count)`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, max(1, size))]
