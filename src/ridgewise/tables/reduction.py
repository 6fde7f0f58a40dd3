"""Free text and wide sparse rows, as weighted terms and as a few dense columns."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from ridgewise.tables import words
from ridgewise.tables.sparse import columns_of, matrix_of

_MOST_TERMS = 200_000
_BATCH_ROWS = 10_000
# A sparse column whose entries are this many times the usual size is in other units, and is scaled down.
_MOST_SIZE = 10


@dataclass(frozen=True, eq=False)
class Terms:
    """The terms at the sorted positions `kept`, each with its weight.

    `source` is "words", "words and pieces", or "sparse" for the columns of a sparse matrix.
    """

    source: str
    kept: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, cells: pa.Array, source: str) -> tuple[Self, csr_array]:
        """The terms that two or more rows have, and the `matrix` of those rows."""
        counts = _counts(cells, source)
        terms, rows = np.unique(counts.indices, return_counts=True)
        commonest = np.argsort(-rows, kind="stable")[:_MOST_TERMS]
        chosen = np.sort(commonest[rows[commonest] > 1])
        kept = terms[chosen].astype(np.int64)
        counts = columns_of(counts, kept)
        weights = _inverse_sizes(counts) if source == "sparse" else 1 + np.log(len(cells) / rows[chosen])
        learned = cls(source, kept, weights)
        return learned, learned._weighted(counts)

    def matrix(self, cells: pa.Array) -> csr_array:
        """(n, terms), with rows of about unit length: TF-IDF, for text."""
        return self._weighted(columns_of(_counts(cells, self.source), self.kept))

    def batches(self, cells: pa.Array) -> Iterator[tuple[slice, csr_array]]:
        """The `matrix` of a few rows at a time, and where they are."""
        for start in range(0, len(cells), _BATCH_ROWS):
            rows = slice(start, start + _BATCH_ROWS)
            yield rows, self.matrix(cells[rows])

    def _weighted(self, counts: csr_array) -> csr_array:
        values = counts.data if self.source == "sparse" else 1 + np.log(counts.data)
        values = values * self.weights[counts.indices]
        if self.source != "sparse":
            # Words and pieces get equal say, although there are many more pieces.
            rows = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
            parts = 2 * rows + (self.kept[counts.indices] >= words.WORD_TERMS)
            values /= np.sqrt(np.bincount(parts, values**2) * (1 if self.source == "words" else 2))[parts]
        return csr_array((values, counts.indices, counts.indptr), counts.shape)


def _counts(cells: pa.Array, source: str) -> csr_array:
    return matrix_of(cells) if source == "sparse" else words.count_terms(cells, source != "words")


def _inverse_sizes(matrix: csr_array) -> np.ndarray:
    """One factor that gives the rows unit length on average, and a smaller one for outsized columns."""
    if not matrix.nnz:
        return np.ones(0)
    largest = abs(matrix).max(axis=0).toarray().ravel()
    weights = 1 / np.maximum(largest / _MOST_SIZE, np.median(largest))
    return weights / np.sqrt(np.sum((matrix.data * weights[matrix.indices]) ** 2) / matrix.shape[0])


@dataclass(frozen=True, eq=False)
class Reduction:
    """A row's weighted terms times `directions` (terms, width), less `centre`."""

    terms: Terms
    directions: np.ndarray
    centre: np.ndarray

    def apply(self, cells: pa.Array) -> np.ndarray:
        """(n, width)."""
        return np.vstack([self.project(matrix) for _, matrix in self.terms.batches(cells)])

    def project(self, matrix: csr_array) -> np.ndarray:
        """The same from the terms' matrix. Text without any known term is the average row."""
        reduced = matrix @ self.directions - self.centre
        if self.terms.source != "sparse":
            reduced[np.diff(matrix.indptr) == 0] = 0
        return reduced


def main_directions(matrix: csr_array, count: int, variance: float) -> np.ndarray:
    """(terms, up to count): the directions in which the rows differ most, scaled to `variance` in all."""
    from sklearn.utils.extmath import randomized_svd

    # One more is found because the first mostly points at the mean row.
    basis = randomized_svd(matrix, min(count + 1, *matrix.shape), n_iter=3, random_state=0)[2].T
    scores = matrix @ basis
    _, spreads, turn = np.linalg.svd(scores - scores.mean(axis=0), full_matrices=False)
    kept = np.flatnonzero(spreads > 1e-6 * np.linalg.norm(scores))[:count]
    directions = basis @ turn[kept].T
    # A fixed sign, so that rounding cannot flip a column.
    directions *= np.sign(directions[np.abs(directions).argmax(axis=0), np.arange(len(kept))])
    return directions * np.sqrt(variance * len(scores) / max(np.sum(spreads[kept] ** 2), 1e-300))
