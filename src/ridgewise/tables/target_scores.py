"""Free text and wide sparse rows as ridge regressions' scores, with no row scored from its own target."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from ridgewise.tables.reduction import Reduction, Terms, main_directions
from ridgewise.tables.target_encoding import UNRELATED, Training, standardised

_FOLDS, _PERIODS = 5, 6
_MOST_OUTPUTS = 24
# Choosing a ridge would use the targets of all rows. So there is a score for a light and for a heavy one,
# and the kernel weighs them. Several outputs give it columns enough.
_RIDGES, _RIDGE_OF_MANY = (0.4, 4.0), (1.0,)
# Beside the scores, the main directions of the terms let the kernel find what is not a sum of them.
_DIRECTIONS, _DIRECTIONS_VARIANCE = 12, 0.25
_DIRECTIONS_WITHOUT_TARGETS = 16
# The rows that teach have about this many bytes at most, which bounds time and memory.
_MOST_BYTES = {"words and pieces": 1e7, "words": 4e7, "sparse": 3e8}
_MOST_OTHER_COLUMNS = 200


def _teaching_rows(cells: pa.Array, source: str) -> np.ndarray:
    count = int(len(cells) * min(1, _MOST_BYTES[source] / cells.nbytes))
    return np.linspace(0, len(cells) - 1, max(count, min(len(cells), 100))).round().astype(np.intp)


def unsupervised(cells: pa.Array, source: str) -> Reduction | None:
    """The main directions alone, or None if no two rows share a term."""
    terms, matrix = Terms.of(cells.take(_teaching_rows(cells, source)), source)
    if not matrix.nnz:
        return None
    directions = main_directions(matrix, _DIRECTIONS_WITHOUT_TARGETS, 2.0)
    return Reduction(terms, directions, matrix.mean(axis=0) @ directions) if directions.size else None


@dataclass(frozen=True, eq=False)
class TargetScores:
    """The scores of one column, which predict what a linear fit on the `others` leaves of the targets `y`.

    `matrix` holds the terms of the training rows `taught`. A row whose entry in `weights` is zero teaches
    nothing.
    """

    training: Training
    cells: pa.Array
    terms: Terms
    taught: np.ndarray
    matrix: csr_array
    directions: np.ndarray
    others: np.ndarray
    y: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, cells: pa.Array, source: str, training: Training, others: np.ndarray) -> Self | None:
        """None if the targets are constant or no two rows share a term. `others` are encoded columns."""
        assert training.y is not None
        taught = _teaching_rows(cells, source)
        terms, matrix = Terms.of(cells.take(taught), source)
        y = _main_outputs(standardised(training.y, training.weights))
        if not (matrix.nnz and y.size):
            return None
        others = others if others.shape[1] <= min(_MOST_OTHER_COLUMNS, len(taught) / 5) else others[:, :0]
        others = np.column_stack([others, np.ones(len(y))])
        directions = main_directions(matrix, _DIRECTIONS, _DIRECTIONS_VARIANCE)
        return cls(training, cells, terms, taught, matrix, directions, others, y, training.weights)

    def taught_by(self, rows: np.ndarray) -> Self:
        """The same columns, with no trace of the targets of any other rows."""
        weights = np.zeros(len(self.y))
        weights[rows] = self.training.weights[rows] / self.training.weights[rows].mean()
        return replace(self, weights=weights)

    @property
    def reduction(self) -> Reduction:
        """What new rows get."""
        return self._reduction(self._slopes(np.ones(len(self.taught), bool)))

    @property
    def evidence(self) -> float:
        """By how many standard errors the best score follows the targets of rows that it did not see."""
        rows = self.taught
        left = self._unexplained(rows)
        scores = self._unscaled[:, -left.shape[1] :]
        products = self.weights[rows, None] * left * scores
        # Each pair of rows counts twice, since each helps to score the other.
        errors = np.sqrt(2) * np.linalg.norm(products, axis=0)
        return float(np.max(products.sum(axis=0) / (errors + 1e-300)))

    @cached_property
    def cross_fitted(self) -> np.ndarray:
        """(rows, width): what the training rows get. One that does not teach is treated as new."""
        units = np.where(self.weights > 0, self.training.units, UNRELATED)
        if len(self.taught) < len(self.y):
            return self.encode(self.cells, units, self.training.moments)
        return self._encode(self.matrix, self._models_for(units, self.training.moments))

    def encode(self, cells: pa.Array, units: np.ndarray, moments: np.ndarray | None) -> np.ndarray:
        """Any rows, each from training rows of other units and earlier moments."""
        models = self._models_for(units, moments)
        return np.vstack([self._encode(matrix, models[rows]) for rows, matrix in self.terms.batches(cells)])

    def _encode(self, matrix: csr_array, models: np.ndarray) -> np.ndarray:
        encoded = np.empty((len(models), len(self._scale) + self.directions.shape[1]))
        for model in np.unique(models):
            rows = np.flatnonzero(models == model)
            encoded[rows] = self._reduction(self._model(model)).project(matrix[rows])
        return encoded

    def _reduction(self, slopes: np.ndarray) -> Reduction:
        directions = np.hstack([slopes / self._scale, self.directions])
        return Reduction(self.terms, directions, self._mean_row @ directions)

    @cached_property
    def _mean_row(self) -> np.ndarray:
        return self.matrix.mean(axis=0)

    @cached_property
    def _own_models(self) -> np.ndarray:
        moments = self.training.moments
        return self._models_for(self.training.units, moments)[self.taught]

    @cached_property
    def _unscaled(self) -> np.ndarray:
        """The scores of the rows `taught`, each from the model that did not see it."""
        scores = np.empty((len(self.taught), len(self._ridges) * self.y.shape[1]))
        for model in np.unique(self._own_models):
            rows, slopes = np.flatnonzero(self._own_models == model), self._model(model)
            scores[rows] = self.matrix[rows] @ slopes - self._mean_row @ slopes
        return scores

    @cached_property
    def _scale(self) -> np.ndarray:
        weights = self.weights[self.taught]
        return np.maximum(np.sqrt(weights @ self._unscaled**2 / (weights.sum() + 1e-300)), 1e-8)

    @property
    def _ridges(self) -> tuple[float, ...]:
        return _RIDGES if self.y.shape[1] <= 2 else _RIDGE_OF_MANY

    def _models_for(self, units: np.ndarray, moments: np.ndarray | None) -> np.ndarray:
        """Each row's period and fold, as one number. The fold `_FOLDS` has no training rows."""
        training = self.training
        folds = np.where(units == UNRELATED, _FOLDS, training.fold_of_unit[units] % _FOLDS)
        if moments is None:
            return folds
        distinct = training.distinct_moments
        periods = np.searchsorted(
            distinct[len(distinct) * np.arange(1, _PERIODS) // _PERIODS], moments, "right"
        )
        # Where each row is a unit of its own, the earlier periods cannot hold it.
        folds = folds if training.units.max() + 1 < len(training.units) else np.full(len(units), _FOLDS)
        return periods * (_FOLDS + 1) + folds

    def _model(self, model: int) -> np.ndarray:
        """The slopes for the rows of one period and fold."""
        period, fold = divmod(model, _FOLDS + 1)
        periods, folds = np.divmod(self._own_models, _FOLDS + 1)
        teaches = (folds != fold) | (fold == _FOLDS)
        return self._slopes(teaches if self.training.moments is None else teaches & (periods < period))

    @cached_property
    def _solved(self) -> dict[bytes, np.ndarray]:
        return {}

    def _slopes(self, teaches: np.ndarray) -> np.ndarray:
        """(terms, scores), from some of the rows `taught`."""
        from sklearn.linear_model import ridge_regression

        chosen = teaches & (self.weights[self.taught] > 0)
        if (key := np.packbits(chosen).tobytes()) not in self._solved:
            rows, matrix = self.taught[chosen], self.matrix[np.flatnonzero(chosen)]
            slopes = np.zeros((len(self._ridges), self.y.shape[1], matrix.shape[1]))
            if len(rows) > 1:
                left, options = self._unexplained(rows), {"solver": "sparse_cg", "tol": 3e-3}
                for own, ridge in zip(slopes, self._ridges, strict=True):
                    own[:] = ridge_regression(
                        matrix, left, ridge, sample_weight=self.weights[rows], **options
                    )
            self._solved[key] = slopes.reshape(-1, matrix.shape[1]).T.copy()
        return self._solved[key]

    def _unexplained(self, rows: np.ndarray) -> np.ndarray:
        """What a linear fit on the other columns leaves of these rows' targets."""
        others, y = self.others[rows], self.y[rows]
        weighted = others.T * self.weights[rows]
        # The last column is the intercept, which is not shrunk.
        ridge = np.diag(np.append(np.ones(others.shape[1] - 1), 0))
        return y - others @ np.linalg.solve(weighted @ others + ridge, weighted @ y)


def _main_outputs(y: np.ndarray) -> np.ndarray:
    """The outputs or, if there are very many, their main directions. Of two classes, one is enough."""
    if y.shape[1] == 2 and np.allclose(y[:, 0], -y[:, 1]):
        return y[:, 1:]
    if y.shape[1] <= _MOST_OUTPUTS:
        return y
    return y @ np.linalg.eigh(y.T @ y)[1][:, -_MOST_OUTPUTS:]
