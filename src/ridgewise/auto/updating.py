"""From a fit and more rows to the fit of all of them, with nothing tuned again."""

from dataclasses import replace

import numpy as np

from ridgewise.auto.answers import Answers
from ridgewise.auto.fitted import AutoFit, digest_of
from ridgewise.auto.gross_errors import GrossErrors
from ridgewise.auto.intervals import Intervals
from ridgewise.auto.member_solves import Arrays, solve_again
from ridgewise.auto.period import Period
from ridgewise.auto.seating import shortfall
from ridgewise.auto.study import response_of
from ridgewise.auto.views import View
from ridgewise.checks import checked_weights
from ridgewise.engines import Engine
from ridgewise.kernels import Kernel, SameLevel
from ridgewise.models.committee import Committee, Member
from ridgewise.models.exact import ExactModel
from ridgewise.models.linked import LinkedModel
from ridgewise.models.local import LocalModel
from ridgewise.models.solving import Recipe, Solved
from ridgewise.models.updating import require_updatable
from ridgewise.solvers.exact import Method
from ridgewise.tables.batch import Batch
from ridgewise.tables.distinct import group_codes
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


def updated(engine: Engine, fit: AutoFit, batch: Batch, tol: float) -> tuple[AutoFit, str | None]:
    """The new fit, and what its user must be told if the solve missed `tol`. The old one is not changed."""
    if fit.approximation in ("nystrom", "subset"):
        raise ValueError(
            f"A {fit.approximation} model does not keep all its training rows, so it cannot be updated. "
            "Fit it on all rows, with approximation='local' or None if you want to update it later."
        )
    table = Table.of(batch.X)
    Y = fit.targets.matrix(batch.y)
    if len(Y) != len(table) or Y.shape[1] != len(fit.certificate):
        raise ValueError(
            f"y must have {len(table):,} rows and {len(fit.certificate)} outputs, but has {Y.shape}."
        )
    weights = checked_weights(batch.sample_weight, len(Y))
    if fit.provenance.class_weights is not None:
        weights = weights * (Y @ fit.provenance.class_weights)
    units = np.arange(len(Y)) if batch.groups is None else group_codes(batch.groups, len(Y))
    is_later = Answers(engine, fit, table).is_later
    new, warning = _learn(engine, fit, table, Y, weights, units, ~is_later, tol)
    if fit.later is None or fit.axis is None:
        return new, warning
    dated = ~np.isnan(fit.encoding.raw_values(table, fit.axis))
    later, later_warning = _learn(engine, fit.later, table, Y, weights * dated, units, is_later, tol)
    return replace(new, later=later), warning or later_warning


def _learn(
    engine: Engine,
    fit: AutoFit,
    table: Table,
    Y: np.ndarray,
    weights: np.ndarray,
    units: np.ndarray,
    served: np.ndarray,
    tol: float,
) -> tuple[AutoFit, str | None]:
    """One committee learns all the rows. Those that it `served` refresh its intervals first."""
    rows = np.flatnonzero(weights)
    if not len(rows):
        return fit, None
    table, Y, weights = table.take(rows), Y[rows], weights[rows]
    before, old = Period(engine, fit, table), require_updatable(fit.committee.heaviest.model).problem
    old_Y = fit.committee.heaviest.targets
    intervals = fit.intervals and _refreshed(
        fit.intervals, before, Y, units[rows], served[rows], (old.X, old_Y, old.weights)
    )
    encoding = fit.encoding.with_levels_of(table)
    added = len(encoding.sources) - old.X.shape[1]
    X, unknown = encoding.read(table)
    if unknown.any():
        X, weights = _filled(before, X, unknown, weights)
    suspects = np.empty(0, np.intp)
    if fit.targets.classes is None and fit.intervals is not None:
        view, few = View.of(encoding), slice(None, None, len(old_Y) // _SCREENED_ROWS + 1)
        both = view.points(np.vstack([X, _padded(old.X[few], added)])), np.vstack([Y, old_Y[few]])
        errors = GrossErrors.of(engine, *both, fit.provenance.seed)
        suspects = errors.rows[errors.rows < len(Y)]
        Y, weights = errors.Y[: len(Y)], errors.distrusted(np.pad(weights, (0, len(old_Y[few]))))[: len(Y)]
    arrays = (
        np.vstack([_padded(old.X, added), X]),
        np.vstack([old_Y, Y]),
        np.concatenate([old.weights, weights]),
    )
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
        intervals=intervals and _around(intervals, old.X, arrays),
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


def _padded(X: np.ndarray, added: int) -> np.ndarray:
    """Earlier rows, which have none of the new levels."""
    return np.pad(X, ((0, 0), (0, added)), constant_values=-1) if added else X


def _kept_range(fit: AutoFit, Y: np.ndarray) -> np.ndarray:
    """A floor that was inferred falls with the first target below it."""
    assert fit.target_range is not None
    low, high = fit.target_range
    return np.array([np.where(fit.provenance.inferred_range & (Y.min(axis=0) < low), -np.inf, low), high])


def _refreshed(
    intervals: Intervals, before: Period, Y: np.ndarray, units: np.ndarray, served: np.ndarray, old: Arrays
) -> Intervals:
    # Unknown cells are allowed for separately, and a row that is sent again would flatter the model.
    sent_before = np.isin(
        input_keys(np.hstack([before.X, Y.astype(np.float32)])),
        input_keys(np.hstack([old[0], old[1].astype(np.float32)])),
    )
    rows = np.flatnonzero(served & ~before.unknown.any(axis=1) & ~sent_before)
    if not len(rows):
        return intervals
    predicted, apart = before.fit.committee.predict_with_disagreement(before.engine, before.X[rows])
    spreads, horizon = (
        intervals.spreads(before.engine, before.X[rows], predicted, apart)[0],
        before.fit.horizon,
    )
    scores = conformal_scores(
        Y[rows] - predicted, spreads * (1 if horizon is None else horizon.growth(before.ahead[rows]))
    )
    return replace(
        intervals, scores=intervals.scores.refreshed(scores, independent_rows(scores, units[rows]))
    )


def _filled(
    before: Period, X: np.ndarray, unknown: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A gap takes its donors' mean, and its row counts for as much less as they disagree."""
    fit, width = before.fit, before.X.shape[1]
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
    model, variance = member.model, _NEW_LEVEL_SHARE
    if member.link == "identity" and member.amplitude is not None and member.amplitude.all():
        variance *= float(np.median(scale / member.amplitude) ** 2)
    kernel = _widened(member.kernel, model.points.shape[1], arrays[0], variance)
    recipe, start = (
        Recipe(
            kernel=kernel, alpha=member.alpha, tol=tol, method=Method(seed=seed, direct_rows=_DIRECT_ROWS)
        ),
        None,
    )
    if isinstance(model, LocalModel):
        recipe = replace(recipe, approximation="local", n_neighbors=model.n_neighbors)
    elif isinstance(model, ExactModel | LinkedModel):
        start = np.pad(model.coefficients, ((0, len(arrays[0]) - len(model.coefficients)), (0, 0)))
    return solve_again(engine, member, arrays, recipe, start)


def _with_model(member: Member, solved: Solved) -> Member:
    model = solved.model
    response = response_of(model.link, model.fitted) if isinstance(model, LinkedModel) else member.response
    return replace(member, model=model, response=response)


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
