"""Each input column's share of a prediction, and how predictions move with one column."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist

from ridgewise.auto.fitted import AutoFit
from ridgewise.engines import Engine
from ridgewise.engines.tiles import Index, spans
from ridgewise.models import mixture
from ridgewise.models.committee import Committee

_POOL_ROWS = 2000
# A model of few rows predicts quickly, so it can afford a larger background.
_BACKGROUND, _SMALL_BACKGROUND, _SMALL_ROWS = 64, 256, 1500
_BATCH_CELLS = 2_000_000
_GRID_POINTS, _MOST_LEVELS = 40, 12
# Columns with over this share of all squared effects take steps of their own, up to this many of them.
_MAJOR_SHARE, _MOST_MAJOR = 0.02, 10
# The pairs of background rows between which those effects are measured.
_PROBES = 16
# The other columns move in this many groups. Fewer would take slopes far from any mix of the two rows.
_GROUPS = 4
# A group takes this many columns for each output, or it saves too little to be worth its error.
_LEAST_GROUP = 8
# Inner steps are in float32 if that moves predictions by under this share of their std.
_HARMLESS_ROUNDING = 1e-3
_GOLDEN_RATIO = (np.sqrt(5) - 1) / 2

Predictor = Callable[[np.ndarray], np.ndarray]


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
class Background:
    """The encoded `rows` that a row is compared with, and how to walk from them.

    The `minor` input columns, strongest first, are valued by their slopes. If there are any, `fit` may
    predict in float32.
    """

    engine: Engine
    fit: AutoFit
    rows: np.ndarray
    minor: np.ndarray

    def predict(self, X: np.ndarray) -> np.ndarray:
        """(points, outputs)."""
        return self.fit.predict_encoded(self.engine, X)

    def slopes(self, X: np.ndarray) -> np.ndarray:
        """(points, encoded columns, outputs). Predictions are flat beyond the target's range."""
        committee, limits = self.fit.committee, self.fit.target_range
        slopes = mixture.gradient(self.engine, committee, X)
        if limits is None or np.isinf(limits).all():
            return slopes
        predictions = committee.predict(self.engine, X)
        return slopes * (predictions == predictions.clip(*limits))[:, None]

    def each_row(self, job: Callable[[int], None], count: int) -> None:
        """On all threads, unless a device does the work: each thread would take that one's memory."""
        if self.fit.committee.heaviest.model.operator(self.engine).on_device:
            for row in range(count):
                job(row)
        else:
            self.engine.each(job, range(count))

    def by(self, committee: Committee | None) -> Self:
        """With another committee in place of the fit's, if one is given."""
        return self if committee is None else replace(self, fit=replace(self.fit, committee=committee))


def background(engine: Engine, fit: AutoFit) -> Background:
    """It depends on the fit alone, so no row's explanation depends on another row."""
    model = fit.committee.heaviest.model
    rows = model.cached(engine, "background", lambda: _representative_rows(fit))
    plain = Background(engine, fit, rows, minor=np.empty(0, np.intp))
    minor = model.cached(engine, "minor columns", lambda: _minor_columns(plain))
    if not len(minor):
        return plain
    single = model.cached(engine, "single precision", lambda: _in_single_precision(plain))
    return replace(plain, minor=minor).by(single)


def _representative_rows(fit: AutoFit) -> np.ndarray:
    """Encoded training rows, each in turn the one that best matches the columns' distributions."""
    model = fit.committee.heaviest.model
    rows = model.points if fit.familiar is None else fit.familiar.X
    count = _SMALL_BACKGROUND if len(model.points) <= _SMALL_ROWS else _BACKGROUND
    if len(rows) <= count:
        return rows
    pool = rows[:: -(-len(rows) // _POOL_ROWS)]
    weighted = pool * (~fit.encoding.is_code if fit.familiar is None else fit.familiar.weights**2)
    distances = cdist(weighted, weighted, "cityblock")
    # Greedy descent on the energy distance: near the whole pool, and far from those already chosen.
    to_pool, to_chosen, chosen = distances.mean(axis=1), np.zeros(len(pool)), []
    for number in range(1, count + 1):
        chosen.append(np.argmin(to_pool - to_chosen / number))
        to_chosen += distances[chosen[-1]]
        to_pool[chosen[-1]] = np.inf
    return pool[chosen]


def _minor_columns(base: Background) -> np.ndarray:
    """The input columns that have slopes and small effects, strongest first. Empty unless they are many."""
    encoding, nothing = base.fit.encoding, np.empty(0, np.intp)
    smooth = np.setdiff1d(encoding.sources, encoding.sources[encoding.is_code])
    least = _GROUPS * _LEAST_GROUP * len(base.fit.committee.heaviest.model.offset)
    if len(smooth) < least:
        return nothing
    effects = _squared_effects(base, smooth)
    # A user's kernel may take any column for a code.
    is_sloped = np.isin(smooth, encoding.sources[base.slopes(base.rows).any(axis=(0, 2))]) | (effects == 0)
    smooth, effects = smooth[is_sloped], effects[is_sloped]
    major = min(np.count_nonzero(effects > _MAJOR_SHARE * effects.sum()), _MOST_MAJOR)
    minor = smooth[np.argsort(-effects, kind="stable")[major:]]
    return minor if len(minor) >= least else nothing


def _squared_effects(base: Background, columns: np.ndarray) -> np.ndarray:
    """How much predictions change as each input column alone takes another row's value, on any scale."""
    sources, own, other = base.fit.encoding.sources, base.rows[:_PROBES], base.rows[::-1][:_PROBES]
    before, changes = base.predict(own), []
    for batch in spans(len(columns), _BATCH_CELLS // own.size):
        mixed = np.where(sources == columns[batch, None, None], other, own)
        changes.append(base.predict(mixed.reshape(-1, len(sources))).reshape(-1, *before.shape) - before)
    return (_by_largest(np.concatenate(changes), axis=None) ** 2).sum(axis=(1, 2))


def _in_single_precision(base: Background) -> Committee | None:
    """The committee in float32, unless that shows in its predictions for the background."""
    members = base.fit.committee.members
    single = Committee([replace(each, model=each.model.in_single_precision(base.engine)) for each in members])
    exact = base.predict(base.rows)
    with np.errstate(all="ignore"):  # targets may be beyond float32's range
        errors = (base.by(single).predict(base.rows) - exact).std(axis=0)
        return single if (errors / exact.std(axis=0) < _HARMLESS_ROUNDING).all() else None


def _by_largest(values: np.ndarray, axis: int | None) -> np.ndarray:
    """In units in which no square overflows."""
    return values / (np.abs(values).max(axis=axis, keepdims=True) + np.finfo(np.float64).tiny)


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
        starts = np.tile(base.rows, (-(-_BACKGROUND // len(base.rows)), 1))
        major = np.setdiff1d(sources, base.minor)
        groups = _GROUPS if len(base.minor) else 0
        length = len(major) + groups
        order = rng.permuted(np.tile(np.arange(length), (len(starts), 1)), axis=1)
        turns = np.zeros((len(starts), sources.max() + 1), np.intp)
        turns[:, major], group_turns = np.hsplit(order, [len(major)])
        # They are dealt out like cards, so that the strongest never share a group.
        for hand in spans(len(base.minor), _GROUPS):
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
        return _BATCH_CELLS // (self.length * self.starts.shape[1])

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
    variances = _by_largest(sizes[base.minor], axis=0) ** 2 + np.finfo(np.float64).tiny
    lacking = last - first.mean(axis=0) - values.sum(axis=0)
    values[base.minor] += variances / variances.sum(axis=0) * lacking


def effect(predict: Predictor, fit: AutoFit, base: Background, index: int) -> tuple[np.ndarray, np.ndarray]:
    """Values of one input column, and the mean prediction for the background with each of them.

    The values are numbers in the column's units, dates, or the names of its commonest levels.
    """
    encoding, column = fit.encoding, fit.encoding.columns[index]
    own = np.flatnonzero(encoding.sources == index)
    rows = (fit.committee.heaviest.model.points if fit.familiar is None else fit.familiar.X)[:, own]
    if column.scaled:
        present = rows[rows[:, -1] == 0] if column.flagged else rows
        ordered = present[np.argsort(present[:, 0], kind="stable")]
        cells = np.unique(ordered[(np.linspace(0.02, 0.98, _GRID_POINTS) * len(ordered)).astype(int)], axis=0)
        values = (
            cells[:, 0] * encoding.scaling.scale[own[0]] + encoding.scaling.centre[own[0]] + column.origin
        )
        values = values.round().astype("datetime64[s]") if column.form == "dates" else values
    else:
        assert column.vectors is not None
        codes = np.arange(len(column.levels))
        cells = np.column_stack([column.vectors[:-1], *[codes] * np.count_nonzero(encoding.is_code[own])])
        coded = encoding.is_code[own].any()
        of_rows = (
            rows[:, len(column.extras)].astype(np.intp)
            if coded
            else cdist(rows[:_POOL_ROWS], cells).argmin(axis=1)
        )
        counts = np.bincount(of_rows, minlength=len(codes))[: len(codes)]
        common = np.sort(np.argsort(-counts, kind="stable")[: min(_MOST_LEVELS, np.count_nonzero(counts))])
        cells, values = cells[common], np.array([column.levels[code] or "(missing)" for code in common])
    grid = np.repeat(base.rows[None], len(cells), axis=0)
    grid[:, :, own] = cells[:, None]
    predictions = predict(grid.reshape(-1, grid.shape[2]))
    return values, predictions.reshape(*grid.shape[:2], -1).mean(axis=1)
