"""The transformer from a table to the matrix that kernels see."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted, check_random_state

from ridgewise.tables.categories import find_levels
from ridgewise.tables.columns import Learned, ignored, learn_column, missing_flag
from ridgewise.tables.numbers import Scaling
from ridgewise.tables.table import Table
from ridgewise.tables.target_encoding import Training

_CACHED_CELLS = 2**15


class TableEncoder(TransformerMixin, BaseEstimator):
    """Turn an array or a pandas, polars or Arrow table into a finite float64 matrix of about unit spread.

    The output holds the scaled numbers and time trends first, in input order, then all other features.
    `fit_transform` differs from `fit` then `transform` for categories with many levels: it never
    encodes a row from that row's own target.

    Attributes
    ----------
    columns_ : for each input column, its `name`, its `kind` and a `description` of how it is read.
    sources_ : for each output column, the index of its input column.
    n_features_in_ : the number of input columns.
    feature_names_in_ : their names, if the table had names.
    """

    def __init__(self, random_state: Any = 0) -> None:
        self.random_state = random_state

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None, ordered: bool = False
    ) -> Self:
        self._learn(Table.of(X), y, sample_weight, groups, ordered)
        return self

    def fit_transform(
        self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None, ordered: bool = False
    ) -> np.ndarray:
        """Fit and encode. `y` is numeric, (n,) or (n, outputs); `ordered` means rows in time order."""
        table = Table.of(X)
        rows, learned = self._learn(table, y, sample_weight, groups, ordered)
        encoded = self._encode(table, list(range(self.n_features_in_)))
        for source, lesson in enumerate(learned):
            if lesson.cross_fitted is not None:
                encoded[np.ix_(rows, self.sources_ == source)] = lesson.cross_fitted
        return encoded

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        table = Table.of(X)
        return self._encode(table, self._locate(table))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        names = [column.name for column in self.columns_ if column.scaled]
        names += [extra for column in self.columns_ for extra in column.extras]
        return np.array(names or ["constant"], dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _learn(
        self, table: Table, y: Any, sample_weight: Any, groups: Any, ordered: bool
    ) -> tuple[np.ndarray, list[Learned]]:
        rows, training = _training_rows(len(table), y, sample_weight, groups, ordered, self.random_state)
        fitted = table if len(rows) == len(table) else table.take(rows)
        names = [table.name(position) for position in range(len(table.labels))]
        flags_seen: set[bytes] = set()
        learned = [learn_column(fitted.column(i), name, training, flags_seen) for i, name in enumerate(names)]
        if any(lesson.column.kind != "ignored" and not lesson.looks_like_identifier for lesson in learned):
            learned = [
                ignored(lesson.column.name, "identifier, by its name and distinct whole numbers")
                if lesson.looks_like_identifier
                else lesson
                for lesson in learned
            ]

        self.n_features_in_ = len(names)
        if table.named:
            self.feature_names_in_ = np.array(names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        self.columns_ = [lesson.column for lesson in learned]
        spreads = [lesson.spread for lesson in learned if lesson.spread]
        self.scaling_ = Scaling(
            centre=np.array([spread.centre for spread in spreads]),
            scale=np.array([spread.scale for spread in spreads]),
            knee=np.array([spread.knee for spread in spreads]),
        )
        sources = [i for i, column in enumerate(self.columns_) if column.scaled]
        sources += [i for i, column in enumerate(self.columns_) for _ in column.extras]
        self.sources_ = np.array(sources or [0])
        return rows, learned

    def _locate(self, table: Table) -> list[int]:
        """Where each training column is in `table`. Ignored columns need not be there."""
        if table.named and hasattr(self, "feature_names_in_"):
            return self._locate_by_name([table.name(position) for position in range(len(table.labels))])
        if len(table.labels) != self.n_features_in_:
            raise ValueError(
                f"X has {len(table.labels)} features, but TableEncoder is expecting "
                f"{self.n_features_in_} features as input."
            )
        if hasattr(self, "feature_names_in_"):
            warnings.warn(
                "X does not have valid feature names, so its columns are taken in the order of training.",
                stacklevel=2,
            )
        return list(range(self.n_features_in_))

    def _locate_by_name(self, names: list[str]) -> list[int]:
        positions = {name: position for position, name in enumerate(names)}
        wanted = [column.name for column in self.columns_ if column.kind != "ignored"]
        absent = [name for name in wanted if name not in positions]
        # A name may differ in case or spaces, if only one column on each side could be meant.
        spare = sorted(set(names) - set(self.feature_names_in_)) if absent else []
        for name in absent:
            candidates = [other for other in spare if _folded(other) == _folded(name)]
            if len(candidates) == 1 and sum(_folded(other) == _folded(name) for other in absent) == 1:
                positions[name] = positions[candidates[0]]
        if absent := [name for name in absent if name not in positions]:
            more = f" and {len(absent) - 10} more" if len(absent) > 10 else ""
            raise ValueError(
                f"The table is missing columns that the model was fitted on: "
                f"{', '.join(map(repr, absent[:10]))}{more}. Add them, or correct their names."
            )
        return [positions.get(column.name, -1) for column in self.columns_]

    def _encode(self, table: Table, positions: list[int]) -> np.ndarray:
        encoded = np.zeros((len(table), len(self.sources_)))
        scaled = encoded[:, : len(self.scaling_.centre)]
        # Plain numbers are copied together: on a few rows, a call per column would dominate.
        simple = [
            position
            for column, position in zip(self.columns_, positions, strict=True)
            if column.scaled and not (column.origin or column.form)
        ]
        plain, matrix = table.numbers(simple)
        if np.isinf(matrix).any():  # reading its column says where
            plain, matrix = [], matrix[:, :0]
        slots, copied = dict(zip(plain, range(len(plain)), strict=True)), []
        value_at, extras_at = 0, scaled.shape[1]
        for column, position in zip(self.columns_, positions, strict=True):
            if column.scaled and position in slots:
                copied.append(value_at)
                if column.flagged:
                    encoded[:, extras_at] = missing_flag(matrix[:, slots[position]])
            elif column.scaled or column.extras:
                values, extras = column.read(table.column(position))
                if column.scaled:
                    scaled[:, value_at] = values
                encoded[:, extras_at : extras_at + len(column.extras)] = extras
            value_at, extras_at = value_at + column.scaled, extras_at + len(column.extras)
        where = slice(None) if len(copied) == value_at else np.array(copied, np.intp)
        step = _CACHED_CELLS // max(value_at, 1) + 1
        for start in range(0, len(table), step):
            piece = scaled[start : start + step].copy()
            piece[:, where] = matrix[start : start + step]
            self.scaling_.apply(piece)
            scaled[start : start + step] = piece
        return encoded


def _folded(name: str) -> str:
    return " ".join(name.casefold().split())


def _training_rows(
    count: int, y: Any, sample_weight: Any, groups: Any, ordered: bool, random_state: Any
) -> tuple[np.ndarray, Training]:
    """The rows of positive weight, and what is known of them."""
    weights = np.ones(count) if sample_weight is None else np.asarray(sample_weight, dtype=np.float64)
    weights = np.full(count, weights) if weights.ndim == 0 else weights
    y = None if y is None else check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
    groups = None if groups is None else np.asarray(groups)
    for name, values in {"y": y, "sample_weight": weights, "groups": groups}.items():
        if values is not None and (values.shape if name != "y" else values.shape[:1]) != (count,):
            raise ValueError(
                f"X has {count} rows, but {name} has shape {values.shape}: give one for each row."
            )
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0):
        raise ValueError("sample_weight must be finite, not negative, and not zero in every row.")
    weights = weights / weights.max()
    rows = np.flatnonzero(weights)
    if groups is not None:
        groups = find_levels(Table.of(groups[rows, None]).column(0))[2].astype(np.int64)
    return rows, Training(
        y=None if y is None else y.reshape(count, -1)[rows],
        weights=weights[rows] / weights[rows].mean(),
        groups=groups,
        ordered=ordered,
        seed=int(check_random_state(random_state).randint(2**31 - 1)),
    )
