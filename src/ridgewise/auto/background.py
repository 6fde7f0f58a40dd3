"""The training rows that an explanation compares a row with, and the columns that matter little."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist

from ridgewise.auto.fitted import AutoFit
from ridgewise.engines import Engine
from ridgewise.engines.tiles import spans
from ridgewise.models import mixture
from ridgewise.models.committee import Committee

POOL_ROWS = 2000
# A model of few rows predicts quickly, so it can afford a larger background.
BACKGROUND_ROWS, _SMALL_BACKGROUND_ROWS, _SMALL_ROWS = 64, 256, 1500
BATCH_CELLS = 2_000_000
# Columns with over this share of all squared effects take steps of their own, up to this many of them.
_MAJOR_SHARE, _MOST_MAJOR = 0.02, 10
# The pairs of background rows between which those effects are measured.
_PROBES = 16
# The other columns move in this many groups. Fewer would take slopes far from any mix of the two rows.
GROUPS = 4
# A group takes this many columns for each output, or it saves too little to be worth its error.
_LEAST_GROUP = 8
# Inner steps are in float32 if that moves predictions by under this share of their std.
_HARMLESS_ROUNDING = 1e-3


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
    count = _SMALL_BACKGROUND_ROWS if len(model.points) <= _SMALL_ROWS else BACKGROUND_ROWS
    if len(rows) <= count:
        return rows
    pool = rows[:: -(-len(rows) // POOL_ROWS)]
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
    least = GROUPS * _LEAST_GROUP * len(base.fit.committee.heaviest.model.offset)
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
    for batch in spans(len(columns), BATCH_CELLS // own.size):
        mixed = np.where(sources == columns[batch, None, None], other, own)
        changes.append(base.predict(mixed.reshape(-1, len(sources))).reshape(-1, *before.shape) - before)
    return (by_largest(np.concatenate(changes), axis=None) ** 2).sum(axis=(1, 2))


def _in_single_precision(base: Background) -> Committee | None:
    """The committee in float32, unless that shows in its predictions for the background."""
    members = base.fit.committee.members
    single = Committee([replace(each, model=each.model.in_single_precision(base.engine)) for each in members])
    exact = base.predict(base.rows)
    with np.errstate(all="ignore"):  # targets may be beyond float32's range
        errors = (base.by(single).predict(base.rows) - exact).std(axis=0)
        return single if (errors / exact.std(axis=0) < _HARMLESS_ROUNDING).all() else None


def by_largest(values: np.ndarray, axis: int | None) -> np.ndarray:
    """In units in which no square overflows."""
    return values / (np.abs(values).max(axis=axis, keepdims=True) + np.finfo(np.float64).tiny)
