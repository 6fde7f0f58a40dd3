"""From a fit and more rows to the fit of all of them, with nothing tuned again."""

from dataclasses import dataclass, replace

import numpy as np

from ridgewise.auto.fitted import AutoFit, digest_of
from ridgewise.auto.gross_errors import GrossErrors
from ridgewise.auto.intervals import Intervals
from ridgewise.auto.member_solves import Arrays, response_after, solve_again
from ridgewise.auto.period import Period
from ridgewise.auto.seating import shortfall
from ridgewise.auto.views import View
from ridgewise.engines import Engine
from ridgewise.kernels import Kernel, SameLevel
from ridgewise.models.committee import Committee, Member
from ridgewise.models.local import LocalModel
from ridgewise.models.solving import Recipe, Solved
from ridgewise.models.updating import require_updatable, stacked_rows, warm_start
from ridgewise.solvers.exact import Method
from ridgewise.tables.batch import Batch
from ridgewise.tables.distinct import group_codes
from ridgewise.tables.encoding import Encoding
from ridgewise.tables.ranks import input_keys
from ridgewise.tables.table import Table
from ridgewise.uncertainty.bounds import target_scale
from ridgewise.uncertainty.intervals import conformal_scores, independent_rows

# The prior variance of a new level's effect, as a share of the targets' or, under a link, the kernel's.
_NEW_LEVEL_SHARE = 0.25
_SCREENED_ROWS = 5000
# A start near the solution makes iterating pay at fewer rows than in a fit.
_DIRECT_ROWS = 2000
# A model holds its targets less their mean, which rounds them.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class _Lesson:
    """The new rows. `units` are equal within a group, and the committee at hand `served` some of the rows."""

    table: Table
    times: np.ndarray
    Y: np.ndarray
    weights: np.ndarray
    units: np.ndarray
    served: np.ndarray

    def take(self, rows: np.ndarray) -> "_Lesson":
        arrays = self.times, self.Y, self.weights, self.units, self.served
        return _Lesson(self.table.take(rows), *(each[rows] for each in arrays))


def updated(engine: Engine, fit: AutoFit, batch: Batch, tol: float) -> tuple[AutoFit, str | None]:
    """The new fit, and what its user must be told if the solve missed `tol`. The old one is not changed."""
    if fit.approximation in ("nystrom", "subset"):
        raise ValueError(
            f"A {fit.approximation} model does not keep all its training rows, so it cannot be updated. "
            "Fit it on all rows, with approximation='local' or None if you want to update it later."
        )
    table, times = fit.with_times(batch.X)
    Y, weights = fit.targets.weighted(batch, len(table), fit.provenance.class_weights)
    units = np.arange(len(Y)) if batch.groups is None else group_codes(batch.groups, len(Y))
    is_later = fit.is_later(times)
    lesson = _Lesson(table, times, Y, weights, units, served=~is_later)
    new, warning = _learn(engine, fit, lesson, tol)
    if fit.later is None:
        return new, warning
    dated = replace(lesson, weights=weights * ~np.isnan(times), served=is_later)
    later, later_warning = _learn(engine, fit.later, dated, tol)
    return replace(new, later=later), warning or later_warning


def _learn(engine: Engine, fit: AutoFit, lesson: _Lesson, tol: float) -> tuple[AutoFit, str | None]:
    """One committee learns all the rows. Those that it served refresh its intervals first."""
    rows = np.flatnonzero(lesson.weights)
    if not len(rows):
        return fit, None
    lesson = lesson.take(rows)
    before = Period(engine, fit, lesson.table, lesson.times)
    held = require_updatable(fit.committee.heaviest.model).problem
    old = held.X, fit.committee.heaviest.targets, held.weights
    intervals = fit.intervals and _refreshed(fit.intervals, before, lesson, old)

    encoding = fit.encoding.with_levels_of(lesson.table, before.unknown)
    added = len(encoding.sources) - held.X.shape[1]
    old = _padded(held.X, added), *old[1:]
    X, unknown = (before.X, before.unknown) if encoding is fit.encoding else encoding.read(lesson.table)
    Y, weights = lesson.Y, lesson.weights
    if unknown.any():
        X, weights = _filled(before, X, unknown, weights)
    suspects = np.empty(0, np.intp)
    if fit.targets.classes is None and fit.intervals is not None:
        suspects, Y, weights = _screened(engine, encoding, (X, Y, weights), old, fit.provenance.seed)

    arrays = stacked_rows(old, (X, Y, weights))
    scale = target_scale(*arrays[1:])
    solved = [
        _solved(engine, member, arrays, scale, fit.provenance.seed, tol) for member in fit.committee.members
    ]
    committee = Committee([_with_model(*pair) for pair in zip(fit.committee.members, solved, strict=True)])
    is_changed = unknown.any() or len(suspects) or fit.provenance.digest is not None
    new = replace(
        fit,
        encoding=encoding,
        committee=committee,
        target_range=None if fit.target_range is None else _kept_range(fit, Y),
        intervals=intervals and _around(intervals, held.X, arrays),
        constant=fit.constant and not np.ptp(arrays[1], axis=0).any(),
        familiar=fit.familiar and fit.familiar.with_rows(arrays[0]),
        witnesses=fit.witnesses and replace(fit.witnesses, X=_padded(fit.witnesses.X, added)),
        suspect_rows=rows[suspects],
        provenance=replace(fit.provenance, digest=digest_of(arrays[0], arrays[2]) if is_changed else None),
        horizon=fit.horizon and replace(fit.horizon, end=fit.horizon.end + before.ahead.max()),
    )
    if isinstance(committee.heaviest.model, LocalModel):
        return new, None
    return new, shortfall(committee, solved, scale if fit.targets.classes is None else None, tol)


def _screened(
    engine: Engine, encoding: Encoding, new: Arrays, old: Arrays, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which new rows have gross errors beside some old ones, and the targets and weights that they get."""
    step = len(old[1]) // _SCREENED_ROWS + 1
    old_X, old_Y = old[0][::step], old[1][::step]
    X, Y, weights = stacked_rows(new, (old_X, old_Y, np.zeros(len(old_Y))))
    errors = GrossErrors.of(engine, View.of(encoding).points(X), Y, seed)
    count = len(new[1])
    return errors.rows[errors.rows < count], errors.Y[:count], errors.distrusted(weights)[:count]


def _padded(X: np.ndarray, added: int) -> np.ndarray:
    """Earlier rows, which have none of the new levels."""
    return np.pad(X, ((0, 0), (0, added)), constant_values=-1) if added else X


def _kept_range(fit: AutoFit, Y: np.ndarray) -> np.ndarray:
    """A floor that was inferred falls with the first target below it."""
    assert fit.target_range is not None
    low, high = fit.target_range
    return np.array([np.where(fit.provenance.inferred_range & (Y.min(axis=0) < low), -np.inf, low), high])


def _refreshed(intervals: Intervals, before: Period, lesson: _Lesson, old: Arrays) -> Intervals:
    # Unknown cells are allowed for separately, and a row that is sent again would flatter the model.
    sent_before = np.isin(
        input_keys(np.hstack([before.X, lesson.Y.astype(np.float32)])),
        input_keys(np.hstack([old[0], old[1].astype(np.float32)])),
    )
    rows = np.flatnonzero(lesson.served & ~before.unknown.any(axis=1) & ~sent_before)
    if not len(rows):
        return intervals
    predicted, apart = before.fit.committee.predict_with_disagreement(before.engine, before.X[rows])
    spreads = intervals.spreads(before.engine, before.X[rows], predicted, apart)[0]
    if before.fit.horizon is not None:
        spreads = spreads * before.fit.horizon.growth(before.ahead[rows])
    scores = conformal_scores(lesson.Y[rows] - predicted, spreads)
    independent = independent_rows(scores, lesson.units[rows])
    return replace(intervals, scores=intervals.scores.refreshed(scores, independent))


def _filled(
    before: Period, X: np.ndarray, unknown: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A gap takes its donors' mean, and its row counts for as much less as they disagree."""
    fit = before.fit
    width = before.X.shape[1]
    X = X.copy()  # it may be the period's own
    X[:, :width] = np.where(unknown[:, fit.encoding.sources], before.points, X[:, :width])
    if fit.targets.classes is not None or fit.held_out is None:
        return X, weights
    doubt = np.mean((before.doubt / (fit.held_out.errors["model"] + 1e-300)).clip(max=1e4) ** 2, axis=1)
    return X, weights / (1 + doubt * unknown.any(axis=1))


def _widened(kernel: Kernel, width: int, X: np.ndarray, variance: float = 0.0) -> Kernel:
    """A kernel of the first `width` columns, with an intercept of this variance for each new level."""
    if X.shape[1] == width:
        return kernel
    intercepts = [variance * SameLevel().on([column]) for column in range(width, X.shape[1]) if variance]
    return sum(intercepts, kernel.on(range(width)))


def _solved(
    engine: Engine, member: Member, arrays: Arrays, scale: np.ndarray, seed: int, tol: float
) -> Solved:
    model = member.model
    variance = _NEW_LEVEL_SHARE
    if member.link == "identity" and member.amplitude is not None and member.amplitude.all():
        variance *= float(np.median(scale / member.amplitude) ** 2)
    kernel = _widened(member.kernel, model.points.shape[1], arrays[0], variance)
    method = Method(seed=seed, direct_rows=_DIRECT_ROWS)
    recipe = Recipe(kernel=kernel, alpha=member.alpha, tol=tol, method=method)
    if isinstance(model, LocalModel):
        recipe = replace(recipe, approximation="local", n_neighbors=model.n_neighbors)
    return solve_again(engine, member, arrays, recipe, warm_start(model, len(arrays[0])))


def _with_model(member: Member, solved: Solved) -> Member:
    model = solved.model
    return replace(member, model=model, response=response_after(model, member.response))


def _around(intervals: Intervals, old_X: np.ndarray, arrays: Arrays) -> Intervals:
    """The intervals for the wider encoding, with the new rows among the anchors if the old ones all were."""
    X, Y, weights = arrays
    width, anchors, noise = old_X.shape[1], intervals.anchors.problem, intervals.noise
    assert anchors.kernel is not None
    unit, kernel = intervals.unit, _widened(anchors.kernel, width, X)
    if len(anchors) == len(old_X):
        anchors, unit = replace(anchors, kernel=kernel, X=X, Y=Y - Y[0], weights=weights), intervals.scale
    else:
        anchors = replace(anchors, kernel=kernel, X=_padded(anchors.X, X.shape[1] - width))
    if noise is not None:
        noise = replace(
            noise,
            kernel=_widened(noise.kernel, width, X),
            landmarks=_padded(noise.landmarks, X.shape[1] - width),
        )
    holds = np.array(
        [
            Y.min(axis=0) >= intervals.support[0] - _ROUNDING * intervals.scale,
            Y.max(axis=0) <= intervals.support[1] + _ROUNDING * intervals.scale,
        ]
    )
    support = np.where(holds, intervals.support, [[-np.inf], [np.inf]])
    return replace(
        intervals,
        anchors=replace(intervals.anchors, problem=anchors),
        unit=unit,
        noise=noise,
        support=support,
    )
