"""The encoding of tables as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted

from ridgewise.checks import checked_classes, checked_seed, checked_weights
from ridgewise.tables.distinct import DistinctRows
from ridgewise.tables.encoding import Encoding
from ridgewise.tables.learning import LearnedEncoding
from ridgewise.tables.table import Table
from ridgewise.tables.target_encoding import Training


class TableEncoder(TransformerMixin, BaseEstimator):
    """Turn an array, a sparse matrix or a data frame into a finite float64 matrix of about unit spread.

    The output holds the scaled numbers and time trends first, in input order, then all other features.
    `fit_transform` differs from `fit` then `transform` for free text and for categories with many levels:
    it never encodes a row from its own target, or from that of a copy of it. With `level_codes`, each such
    category also gives a last column with the number of its level, for `kernels.SameLevel`.

    Attributes
    ----------
    columns_ : for each input column, its `name`, its `kind` and a `description` of how it is read.
    sources_ : for each output column, the index of its input column.
    n_features_in_ : the number of input columns.
    feature_names_in_ : their names, if the table had names.
    """

    def __init__(self, random_state: Any = 0, level_codes: bool = False) -> None:
        self.level_codes = level_codes
        self.random_state = random_state

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None, ordered: bool = False
    ) -> Self:
        """Learn how to encode. `y` is labels, or numbers shaped (n,) or (n, outputs).

        `ordered` means that the rows are in the order of time.
        """
        learned, _ = self._learn(Table.of(X), y, sample_weight, groups, ordered)
        return self.adopt(learned.encoding)

    def fit_transform(
        self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None, ordered: bool = False
    ) -> np.ndarray:
        """Fit, and encode the training rows as (n, features)."""
        table = Table.of(X)
        # Parsed once for both uses, unless some rows may have no say in how.
        table = table.parsed() if sample_weight is None else table
        learned, position = self._learn(table, y, sample_weight, groups, ordered)
        encoded = self.adopt(learned.encoding).encoding_.transform(table)
        counted = np.flatnonzero(position >= 0)
        for index, means in learned.means.items():
            encoded[np.ix_(counted, self.encoding_.means_of(index))] = means.cross_fitted[position[counted]]
        return encoded

    def transform(self, X: Any) -> np.ndarray:
        """Encode new rows as (n, features)."""
        check_is_fitted(self)
        return self.encoding_.transform(X)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """A name for each encoded column."""
        check_is_fitted(self)
        return self.encoding_.output_names

    def adopt(self, encoding: Encoding) -> Self:
        """Become the fitted transformer of an encoding."""
        self.__dict__.pop("feature_names_in_", None)
        self.encoding_ = encoding
        self.columns_ = encoding.columns
        self.sources_ = encoding.sources
        self.n_features_in_ = encoding.input_width
        if encoding.named:
            self.feature_names_in_ = encoding.input_names
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags

    def _learn(
        self, table: Table, y: Any, sample_weight: Any, groups: Any, ordered: bool
    ) -> tuple[LearnedEncoding, np.ndarray]:
        """The encoding, and each row's position among those that it learned from, or -1."""
        weights = checked_weights(sample_weight, len(table))
        seed = checked_seed(self.random_state)
        if y is not None:
            moments = np.arange(len(table)) if ordered else None
            rows = DistinctRows.of(table, _target_matrix(y), weights, groups, moments)
            return LearnedEncoding.of_rows(rows, seed, self.level_codes), rows.position
        # Without targets nothing can leak, so there is no need to look for copies.
        counted = np.flatnonzero(weights)
        shares = weights[counted] / weights.max()
        each = np.arange(len(counted))
        training = Training(None, shares / shares.mean(), np.ones_like(each), each, None, seed)
        learned = LearnedEncoding.of(table if weights.all() else table.take(counted), training)
        return learned, np.empty(0, np.intp)


def _target_matrix(y: Any) -> np.ndarray:
    """Numbers as (rows, outputs), and text labels as an indicator for each class."""
    values = np.asarray(y)
    if values.dtype.kind in "UST" or (
        values.dtype == object and any(isinstance(each, str) for each in values.flat)
    ):
        classes, indices = checked_classes(y)
        return np.eye(len(classes))[indices]
    values = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
    return values.reshape(len(values), -1)
