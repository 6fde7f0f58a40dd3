"""The tall factor of a partial Cholesky factorisation, and the heavy products with it."""

import numpy as np
from scipy import sparse

from ridgewise.engines.entries import Entries
from ridgewise.engines.tiles import spans


class LowRankFactor:
    """F, with `K ~ F @ F.T`, grown by blocks of columns up to `capacity`. A device can hold it instead."""

    def __init__(self, operator: Entries, capacity: int) -> None:
        self.operator, self.rank = operator, 0
        # Column by column, so that memory past the rank reached is never touched.
        self._columns = np.empty((capacity, operator.shape[0]), operator.dtype)

    @property
    def array(self) -> np.ndarray:
        return self._columns[: self.rank].T

    def leftover(self, rows: np.ndarray) -> np.ndarray:
        """`K - F @ F.T` among some rows, in float64."""
        known = self.array[rows]
        return (self.operator.tile(rows, rows) - known @ known.T).astype(np.float64)

    def extend(self, pivots: np.ndarray, whitener: np.ndarray) -> np.ndarray:
        """Append `(K - F @ F.T)[:, pivots] @ whitener.T`, and return the squared norms of its rows."""
        done, new = self._columns[: self.rank], self._columns[self.rank : self.rank + len(pivots)]
        known, whitener = np.ascontiguousarray(done[:, pivots].T), whitener.astype(done.dtype)

        def fill(columns: slice) -> np.ndarray:
            piece = whitener @ (self.operator.tile(pivots, columns) - known @ done[:, columns])
            new[:, columns] = piece
            return np.einsum("ij,ij->j", piece, piece)

        self.rank += len(pivots)
        return np.concatenate(list(self.operator.engine.map(fill, spans(done.shape[1], 1024))))

    def store_by_rows(self) -> None:
        """Make rows quick to gather, once the factor is complete."""
        F, out = self.array, np.empty(self.array.shape, self.operator.dtype)
        self.operator.engine.each(lambda rows: np.copyto(out[rows], F[rows]), spans(len(out), 512))
        self._columns = out.T

    def subtract_from(self, blocks: np.ndarray, members: np.ndarray) -> None:
        """`blocks[i] -= F[members[i]] @ F[members[i]].T`."""
        F = self.array
        for few in spans(len(members), 4):  # few enough that the gathered rows stay in cache
            gathered = F[members[few]]
            blocks[few] -= gathered @ gathered.mT

    def gram(self, whitener: sparse.csr_array) -> np.ndarray:
        """`(G F)' (G F)` in float64, for a square G with as many entries in each row."""
        F, diagonal = self.array, whitener.nnz == whitener.shape[0]
        whitener = whitener.astype(F.dtype)

        def piece(rows: slice) -> np.ndarray:
            part = whitener[rows]
            whitened = part.data[:, None] * F[rows] if diagonal else part @ F
            return whitened.T @ whitened

        total = np.zeros((self.rank, self.rank))
        for each in self.operator.engine.map(piece, spans(len(F), 2048)):
            total += each
        return total

    def project(self, V: np.ndarray) -> np.ndarray:
        """`F.T @ V` in float64."""
        F, narrow = self.array, V.astype(self.operator.dtype)
        pieces = self.operator.engine.map(lambda rows: narrow[rows].T @ F[rows], spans(len(F), 2048))
        return np.array(list(pieces), np.float64).sum(axis=0).T

    def expand(self, weights: np.ndarray) -> np.ndarray:
        """`F @ weights`."""
        F, narrow = self.array, weights.astype(self.operator.dtype)
        return np.vstack(list(self.operator.engine.map(lambda rows: F[rows] @ narrow, spans(len(F), 2048))))
