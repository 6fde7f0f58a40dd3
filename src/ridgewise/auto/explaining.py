"""Each input column's share of a prediction."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ridgewise.auto.background import BACKGROUND_ROWS, BATCH_CELLS, GROUPS, Background, by_largest
from ridgewise.auto.study import Predictor
from ridgewise.engines.tiles import Index, spans

_GOLDEN_RATIO = (np.sqrt(5) - 1) / 2


@dataclass(frozen=True)
class Explanation:
    """Each input column's share of n predictions: the result of `explain`.

    `base_values + values.sum(axis=1)` is each row's prediction, or a classifier's decision function.

    Attributes
    ----------
    values : ndarray of shape (n, input columns)
        The shares. Several outputs, or more than two classes, add a last axis.
    base_values : ndarray of shape (n,)
        The mean prediction for a sample of training rows, with the same last axis.
    feature_names : list of str
        The name of each input column.
    """

    values: np.ndarray
    base_values: np.ndarray
    feature_names: list[str]


@dataclass(frozen=True)
class _Walks:
    """Ways from the background to a row. All arrays are by walk.

    Each encoded column takes the row's value at one of the `length` `turns`: with its input column alone,
    or in a group at one of the `group_turns`. A group's slopes are taken `partway` along each column.
    """

    starts: np.ndarray
    turns: np.ndarray
    group_turns: np.ndarray
    partway: np.ndarray
    length: int

    @classmethod
    def of(cls, base: Background, sources: np.ndarray) -> Self:
        """Random orders, and then the reverse of each."""
        rng = np.random.default_rng(0)
        starts = np.tile(base.rows, (-(-BACKGROUND_ROWS // len(base.rows)), 1))
        major = np.setdiff1d(sources, base.minor)
        groups = GROUPS if len(base.minor) else 0
        length = len(major) + groups
        order = rng.permuted(np.tile(np.arange(length), (len(starts), 1)), axis=1)
        turns = np.zeros((len(starts), sources.max() + 1), np.intp)
        turns[:, major], group_turns = np.hsplit(order, [len(major)])
        # They are dealt out like cards, so that the strongest never share a group.
        for hand in spans(len(base.minor), GROUPS):
            turns[:, base.minor[hand]] = rng.permuted(group_turns, axis=1)[:, : hand.stop - hand.start]
        # A lattice spreads the points evenly over both where a column starts and how far it has come.
        columns, leading = np.unique(sources, return_index=True)
        ranks = starts[:, leading].argsort(axis=0, kind="stable").argsort(axis=0)
        partway = np.zeros(turns.shape)
        partway[:, columns] = (ranks * _GOLDEN_RATIO + rng.random(len(columns))) % 1
        return cls(
            starts=np.vstack([starts, starts]),
            turns=np.vstack([turns, length - 1 - turns])[:, sources],
            group_turns=np.vstack([group_turns, length - 1 - group_turns]),
            partway=np.vstack([partway, 1 - partway])[:, sources],
            length=length,
        )

    @property
    def per_batch(self) -> int:
        """How many walks are predicted together."""
        return BATCH_CELLS // (self.length * self.starts.shape[1])

    def take(self, walks: Index) -> Self:
        arrays = self.starts, self.turns, self.group_turns, self.partway
        starts, turns, group_turns, partway = (each[walks] for each in arrays)
        return type(self)(starts, turns, group_turns, partway, self.length)

    def steps(self, predict: Predictor, ends: np.ndarray, first: np.ndarray, last: np.ndarray) -> np.ndarray:
        """(walks, encoded columns, outputs): the change at each one's turn, from `first` to `last`."""
        walks, columns = np.nonzero(self.starts != ends)
        moves = np.zeros((len(ends), self.length), bool)
        moves[walks, self.turns[walks, columns]] = True
        has_arrived = moves.cumsum(axis=1) == moves.sum(axis=1, keepdims=True)
        path = np.where(has_arrived[:, :, None], last[:, None], first[:, None])
        walks, turns = np.nonzero(moves & ~has_arrived)
        if len(walks):
            taken = self.turns[walks] <= turns[:, None]
            path[walks, turns] = predict(np.where(taken, ends[walks], self.starts[walks]))
        # A turn that changes no cell stays at the prediction before it.
        latest = np.maximum.accumulate((moves | has_arrived) * np.arange(self.length), axis=1)
        path = np.take_along_axis(path, latest[:, :, None], axis=1)
        changes = np.diff(path, axis=1, prepend=first[:, None])
        return np.take_along_axis(changes, self.turns[:, :, None], axis=1)

    def changes_by_slope(self, slopes: Predictor, ends: np.ndarray) -> np.ndarray:
        """(walks, encoded columns, outputs): a grouped column's slope, times how far it moves."""
        turns = self.group_turns.T[:, :, None]
        distances = (self.turns == turns) * (ends - self.starts)
        points = np.where(self.turns < turns, ends, self.starts) + self.partway * distances
        found = slopes(points.reshape(-1, points.shape[2])).reshape(*points.shape, -1)
        return np.einsum("gwc,gwco->wco", distances, found)


def shapley_values(
    predict: Predictor, X: np.ndarray, base: Background, sources: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """(rows, `count` input columns, outputs), and the mean prediction for the background.

    From each background row, columns take the row's values one at a time, in a random order and then in the
    reverse one. The steps of a walk add up exactly, and the pair is exact for interactions of two columns.
    """
    walks = _Walks.of(base, sources)
    first, last = predict(walks.starts), predict(X)
    values = np.zeros((len(X), count, last.shape[1]))
    if len(base.minor):
        # Each row is a job of its own, or rounding in float32 would depend on the other rows.
        base.each_row(lambda row: _add_grouped(values[row], base, walks, X[row], first, last[row]), len(X))
        return values, first.mean(axis=0)
    columns, leading = np.unique(sources, return_index=True)
    # One task is one walk of one row.
    for tasks in spans(len(X) * len(first), walks.per_batch):
        rows, numbers = np.divmod(np.arange(tasks.start, tasks.stop), len(first))
        steps = walks.take(numbers).steps(predict, X[rows], first[numbers], last[rows])
        np.add.at(values, (rows[:, None], columns), steps[:, leading] / len(first))
    return values, first.mean(axis=0)


def _add_grouped(
    values: np.ndarray, base: Background, walks: _Walks, row: np.ndarray, first: np.ndarray, last: np.ndarray
) -> None:
    """Add one row's shares to `values`, where minor columns move a group at a time.

    They are valued by their slopes on the way, which is exact for a quadratic. Otherwise they also share
    what the values then lack.
    """
    sources, sizes = base.fit.encoding.sources, np.zeros(values.shape)
    columns, leading = np.unique(sources, return_index=True)
    is_major = ~np.isin(columns, base.minor)
    for numbers in spans(len(first), walks.per_batch):
        own = walks.take(numbers)
        ends = np.broadcast_to(row, own.starts.shape)
        steps = own.steps(base.predict, ends, first[numbers], last[None])
        values[columns[is_major]] += steps[:, leading[is_major]].sum(axis=0) / len(first)
        changes = own.changes_by_slope(base.slopes, ends) / len(first)
        np.add.at(values, sources, changes.sum(axis=0))
        np.add.at(sizes, sources, np.abs(changes).sum(axis=0))
    # An estimate's variance goes with its squared size.
    variances = by_largest(sizes[base.minor], axis=0) ** 2 + np.finfo(np.float64).tiny
    lacking = last - first.mean(axis=0) - values.sum(axis=0)
    values[base.minor] += variances / variances.sum(axis=0) * lacking
