"""From a user's rows, weights, groups and `cv` to merged rows and a plan for them."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from ridgewise.tuning.repeats import find_units
from ridgewise.tuning.splits import Plan

Splits = list[tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class MergedRows:
    """Copies of a row are one row with their total weight, which is the same ridge problem.

    `origin` is each one's position in the user's table, and `copies` how many rows it stands for.
    """

    X: np.ndarray
    Y: np.ndarray
    weights: np.ndarray
    origin: np.ndarray
    copies: np.ndarray
    # For each of the user's rows, its merged row, or -1 if its weight is zero.
    position: np.ndarray
    # Whether new rows will often be copies too: some rows have copies and others none, and not by chance.
    recur: bool

    @classmethod
    def of(cls, X: np.ndarray, Y: np.ndarray, weights: np.ndarray) -> "MergedRows":
        counted = np.flatnonzero(weights)
        units = find_units(X, Y) if len(counted) == len(X) else find_units(X[counted], Y[counted])
        origin, position = counted[units.first], np.full(len(X), -1)
        position[counted] = units.of_row
        totals, copies = np.bincount(units.of_row, weights[counted]), np.bincount(units.of_row)
        recur = len(origin) >= 200 and 0.05 < np.mean(copies > 1) < 0.9 and units.disagreement < 0.25
        return cls(X[origin], Y[origin], totals, origin, copies, position, bool(recur))

    @property
    def usual_weight(self) -> float:
        """The mean weight, unless a few huge ones would make it far larger than the rest."""
        middle = np.median(self.weights)
        return float(middle * np.minimum(self.weights / middle, 1000).mean())

    def plan(self, splits: Splits | None, rng: np.random.Generator) -> Plan:
        if splits is None:
            return Plan.shuffled(len(self.Y), rng)
        merged = []
        for training, validation in splits:
            role = np.zeros(len(self.Y) + 1, np.int8)  # the last entry takes the rows without weight
            role[self.position[training]] = 1
            # A row with a copy on each side only validates.
            role[self.position[validation]] = 2
            merged.append((np.flatnonzero(role[:-1] == 1), np.flatnonzero(role[:-1] == 2)))
        merged = [split for split in merged if len(split[0]) and len(split[1])]
        if not merged:
            raise ValueError(
                "No split of cv has both training rows and other validation rows, once copies of a row "
                "are merged and rows of zero weight left out. Use other splits, or cv=None."
            )
        return Plan.following(merged, len(self.Y), rng)


def user_splits(cv: Any, X: Any, y: np.ndarray, groups: Any, seed: int) -> Splits | None:
    """The (training, validation) pairs that `cv` and `groups` ask for, or None if rows are exchangeable."""
    if cv is None and groups is None:
        return None
    from sklearn.model_selection import GroupKFold, KFold, LeaveOneGroupOut, check_cv

    if groups is not None:
        if np.shape(groups) != (len(y),):
            raise ValueError(f"X has {len(y)} rows, but groups has shape {np.shape(groups)}: give one each.")
        groups = np.unique(np.asarray(groups).astype(str), return_inverse=True)[1]
    if cv is None:
        if not groups.any():
            raise ValueError(
                "groups holds a single group, so none can be held out: give two or more, or none."
            )
        cv = int(min(5, groups.max() + 1))
    if isinstance(cv, LeaveOneGroupOut) and groups is not None and groups.max() >= 10:
        cv = 10  # whole groups are still held out, and all of them instead of only ten
    if isinstance(cv, Integral):
        cv = (KFold if groups is None else GroupKFold)(cv, shuffle=True, random_state=seed)
    splitter = check_cv(cv)
    count = splitter.get_n_splits(X, y, groups)
    # Each fold costs a solve per evaluation, so of many folds an even spread is used.
    wanted = set(np.linspace(0, count - 1, min(count, 40 if len(y) <= 400 else 10)).round().astype(int))
    rows = np.arange(len(y))
    try:
        splits = enumerate(splitter.split(X, y, groups))
        return [
            (rows[np.asarray(pair[0])], rows[np.asarray(pair[1])])
            for number, pair in splits
            if number in wanted
        ]
    except IndexError as error:
        raise ValueError(f"cv must give positions among the {len(y)} rows of X: {error}") from None


def runs_forward(splits: Splits | None) -> bool:
    """Whether validation rows always come after the training rows, as in a time series."""
    return splits is not None and all(len(a) and len(b) and a.max() < b.min() for a, b in splits)
