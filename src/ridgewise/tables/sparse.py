"""Wide sparse matrices: a few dense columns, and all other entries as the cells of one column."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

# A matrix this narrow is simply made dense.
MOST_DENSE_COLUMNS = 128


@dataclass(frozen=True, eq=False)
class SparseLayout:
    """Of a matrix of `width` columns, those at the sorted positions `dense` are ordinary numbers."""

    width: int
    dense: np.ndarray

    @classmethod
    def of(cls, matrix: Any) -> Self:
        """Columns that most rows fill are measurements, such as those beside one-hot codes."""
        columns, counts = np.unique(matrix.indices[matrix.data != 0], return_counts=True)
        fullest = np.argsort(-counts, kind="stable")[:MOST_DENSE_COLUMNS]
        dense = columns[fullest[2 * counts[fullest] > matrix.shape[0]]]
        return cls(int(matrix.shape[1]), np.sort(dense).astype(np.int64))

    def split(self, matrix: csr_array) -> tuple[np.ndarray, pa.Array]:
        """The dense columns (n, dense), and each row's other entries. Among those, NaN counts as zero."""
        matrix = matrix.copy()
        matrix.sum_duplicates()
        if np.isinf(matrix.data).any():
            column = matrix.indices[np.isinf(matrix.data).argmax()]
            raise ValueError(f"Column 'x{column}' contains infinity. Replace it with a finite number.")
        dense = columns_of(matrix, self.dense).toarray()
        matrix.data[np.isin(matrix.indices, self.dense) | np.isnan(matrix.data)] = 0
        matrix.eliminate_zeros()
        entries = pa.StructArray.from_arrays([matrix.indices, matrix.data], ["column", "value"])
        return dense, pa.LargeListArray.from_arrays(matrix.indptr.astype(np.int64), entries)


def matrix_of(cells: pa.Array) -> csr_array:
    """The rows that `SparseLayout.split` made cells of."""
    columns, values = (part.to_numpy() for part in cells.flatten().flatten())
    starts = cells.offsets.to_numpy()
    return csr_array((values, columns, starts - starts[0]), (len(cells), int(columns.max(initial=0)) + 1))


def columns_of(matrix: csr_array, columns: np.ndarray) -> csr_array:
    """The columns at sorted positions, at a cost that does not grow with the width of the matrix."""
    slots = np.searchsorted(columns, matrix.indices)
    kept = np.append(columns, -1)[slots] == matrix.indices
    starts = np.append(0, np.cumsum(kept))[matrix.indptr]
    return csr_array((matrix.data[kept], slots[kept], starts), (matrix.shape[0], len(columns)))
