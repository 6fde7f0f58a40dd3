"""What `cv`, `groups` and an order in time ask of validation."""

from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral
from typing import Any, Self

import numpy as np

from ridgewise.tables.batch import Batch
from ridgewise.tables.distinct import group_codes
from ridgewise.tuning.splits import Split

_TIME_BLOCKS = 6
_GROUP_FOLDS = 5
# Each fold costs a solve per evaluation, so of many folds an even spread is used: more on a small table.
_MOST_FOLDS, _MOST_SMALL_FOLDS, _SMALL_ROWS = 10, 40, 400


@dataclass(frozen=True)
class Validation:
    """Either `splits` of the user's rows, or a number of random `folds`, or neither for independent rows.

    `moments` are set where validation runs forward in time. `random` says that the splits were
    drawn by chance, so that the rows of one fold have nothing in common.
    """

    splits: list[Split] | None = None
    folds: int | None = None
    moments: np.ndarray | None = None
    random: bool = False

    @classmethod
    def of(cls, cv: Any, batch: Batch, labels: np.ndarray) -> Self:
        """`labels` are what a splitter stratifies by."""
        from sklearn.model_selection import LeaveOneGroupOut, LeaveOneOut

        if batch.order is not None:
            return cls(forward_splits(batch.order), moments=batch.order)
        groups = None if batch.groups is None else group_codes(batch.groups, len(labels))
        if groups is None and (cv is None or isinstance(cv, LeaveOneOut)):
            return cls()
        if isinstance(cv, Integral):
            return cls(folds=int(cv), random=True)
        if groups is not None and not groups.any():
            raise ValueError(
                "groups holds a single group, so none can be held out: give two or more, or none."
            )
        if cv is None:
            return cls(folds=_GROUP_FOLDS, random=True)
        if groups is not None and isinstance(cv, LeaveOneGroupOut | LeaveOneOut):
            # Whole groups are still held out, and all of them instead of only ten.
            return cls(folds=_MOST_FOLDS, random=True)
        splits = _user_splits(cv, batch.X, labels, groups)
        forward = all(len(early) and len(late) and early.max() < late.min() for early, late in splits)
        random = bool(getattr(cv, "shuffle", hasattr(cv, "random_state")))
        return cls(splits, moments=np.arange(len(labels)) if forward else None, random=random)

    @property
    def exchangeable(self) -> bool:
        """Whether any row may validate any other."""
        return self.splits is None and self.folds is None


def _user_splits(cv: Any, X: Any, labels: np.ndarray, groups: np.ndarray | None) -> list[Split]:
    from sklearn.model_selection import check_cv

    splitter = check_cv(cv)
    count = splitter.get_n_splits(X, labels, groups)
    most = _MOST_SMALL_FOLDS if len(labels) <= _SMALL_ROWS else _MOST_FOLDS
    wanted = set(np.linspace(0, count - 1, min(count, most)).round().astype(int))
    rows = np.arange(len(labels))
    try:
        return [
            (rows[np.asarray(pair[0])], rows[np.asarray(pair[1])])
            for number, pair in enumerate(splitter.split(X, labels, groups))
            if number in wanted
        ]
    except IndexError as error:
        raise ValueError(f"cv must give positions among the {len(rows)} rows of X: {error}") from None


def forward_splits(moments: np.ndarray) -> list[Split]:
    """Each block of time validates all earlier ones. Rows of one moment stay in one block."""
    order = np.argsort(moments, kind="stable")
    starts = np.flatnonzero(moments[order[1:]] != moments[order[:-1]]) + 1
    if not len(starts):
        raise ValueError("The time column has only one value, so no row is later than another.")
    even = np.linspace(0, len(order), _TIME_BLOCKS + 1)[1:-1]
    edges = np.unique(starts[np.searchsorted(starts, even).clip(max=len(starts) - 1)])
    return [(order[:start], order[start:end]) for start, end in pairwise([*edges, len(order)])]


def cv_within(cv: Any, positions: np.ndarray) -> Any:
    """Splits that name rows, renumbered for a sample of them. Any other splitter is applied to the sample."""
    from sklearn.model_selection import PredefinedSplit

    if isinstance(cv, PredefinedSplit):
        return PredefinedSplit(cv.test_fold[positions])
    if hasattr(cv, "split") or not np.iterable(cv):
        return cv

    def within(rows: np.ndarray) -> np.ndarray:
        return np.flatnonzero(rows[positions] if rows.dtype == bool else np.isin(positions, rows))

    return [tuple(within(np.asarray(rows)) for rows in pair) for pair in cv]
