"""What one committee says about new rows, with their unknown cells and their distance from the data."""

from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np
from scipy.special import log_softmax, logsumexp, ndtri

from ridgewise.auto.background import background
from ridgewise.auto.donors import DONORS
from ridgewise.auto.explaining import shapley_values
from ridgewise.auto.fitted import AutoFit
from ridgewise.auto.unknown import StandIns, UnknownCells, disagreement
from ridgewise.engines import Engine
from ridgewise.models import mixture
from ridgewise.models.committee import Committee
from ridgewise.tables.table import Table

# Beyond the training rows, the error's std is taken as this share of what the target would change by.
_EXTRAPOLATION = 0.5
# A row is novel for its time alone once it lies this many times further ahead than any that was validated.
_TRUSTED_HORIZONS = 2.0
_MOST_KEPT_CELLS = 16_000_000


class Period:
    """The rows of a table that one fit serves. `Answers` documents the results."""

    def __init__(self, engine: Engine, fit: AutoFit, table: Table, times: np.ndarray) -> None:
        self.engine = engine
        self.fit = fit
        self.X, self.unknown = fit.encoding.read(table)
        self.ahead = fit.ahead(times)
        self.cells = fit.unknown_cells if self.unknown.any() else None
        self._kept_stand_ins: list[StandIns] = []

    def _stand_ins(self, cells: UnknownCells, needy: int) -> Iterable[StandIns]:
        """Donors are found once for all questions, unless they would take too much memory."""
        batches = cells.filled(self.engine, self.X, self.unknown)
        if needy * DONORS * self.X.shape[1] > _MOST_KEPT_CELLS:
            return batches
        if not self._kept_stand_ins:
            self._kept_stand_ins = list(batches)
        return self._kept_stand_ins

    def _over_rows(
        self,
        function: Callable[[Committee, np.ndarray], np.ndarray],
        over_donors: Callable[[np.ndarray], np.ndarray],
    ) -> np.ndarray:
        """`function` of each row. A row with donors gets `over_donors` of its (rows, donors, ...) results."""
        committee = self.fit.committee
        if self.cells is None or not (needy := self.cells.needs_donors(self.unknown)).any():
            return function(committee, self.X)
        parts = [(np.flatnonzero(~needy), function(committee, self.X[~needy]))] if not needy.all() else []
        for rows, stand_ins in self._stand_ins(self.cells, int(needy.sum())):
            each = function(committee, stand_ins)
            parts.append((rows, over_donors(each.reshape(len(rows), DONORS, *each.shape[1:]))))
        order, results = (np.concatenate(each) for each in zip(*parts, strict=True))
        return results[np.argsort(order)]

    def _within_range(self, values: np.ndarray) -> np.ndarray:
        assert self.fit.target_range is not None
        return values.clip(*self.fit.target_range)

    @cached_property
    def _centre(self) -> np.ndarray:
        """(rows, 4, outputs): the mean, the donors' disagreement below and above it, and the members'."""

        def alone(committee: Committee, X: np.ndarray) -> np.ndarray:
            mean, apart = committee.predict_with_disagreement(self.engine, X)
            return np.stack([mean, 0 * mean, 0 * mean, apart], axis=1)

        def together(each: np.ndarray) -> np.ndarray:
            means = each.mean(axis=1)
            return np.stack([means[:, 0], *disagreement(each[:, :, 0]), means[:, 3]], axis=1)

        return self._over_rows(alone, together)

    @cached_property
    def points(self) -> np.ndarray:
        """The encoded rows, each with the mean of its donors in its unknown cells."""
        return self._over_rows(
            lambda _, X: X, lambda each: np.where(self.fit.encoding.is_code, each[:, 0], each.mean(axis=1))
        )

    @property
    def doubt(self) -> np.ndarray:
        """(rows, outputs): the std of a regressor's predictions over the donors."""
        return np.hypot(self._centre[:, 1], self._centre[:, 2]) / np.sqrt(2)

    def covariance(self) -> np.ndarray:
        """(rows, rows, outputs). What unknown cells hold is independent between rows."""
        matrix = mixture.covariance(self.engine, self.fit.committee, self.points)
        if self.cells is not None:
            diagonal = np.einsum("iio->io", matrix)
            np.maximum(diagonal, self.moments()[:, 1] ** 2, out=diagonal)
        return matrix

    def slopes(self, of_std: bool) -> np.ndarray:
        """(rows, input columns, outputs), in the user's units: of the mean, or of the std."""
        fit, scaling = self.fit, self.fit.encoding.scaling
        encoded = (mixture.std_gradient if of_std else mixture.gradient)(
            self.engine, fit.committee, self.points
        )
        if not of_std and fit.target_range is not None and np.isfinite(fit.target_range).any():
            encoded *= (self.predictions() == self._centre[:, 0])[:, None]  # flat beyond the target's range
        numbers = self.X[:, : len(scaling.scale)]
        # Past the knee a value is encoded by its logarithm.
        per_unit = np.exp(-np.maximum(np.abs(numbers) - scaling.knee, 0)) / scaling.scale
        slopes = np.zeros((*self.unknown.shape, encoded.shape[2]))
        slopes[:, fit.encoding.sources[: numbers.shape[1]]] = (
            encoded[:, : numbers.shape[1]] * per_unit[:, :, None]
        )
        slopes[:, [column.reading.kind != "number" for column in fit.encoding.columns]] = np.nan
        slopes[self.unknown] = np.nan
        return slopes

    def predictions(self) -> np.ndarray:
        """The mean, or the logits."""
        if self.fit.targets.classes is None:
            return self._within_range(self._centre[:, 0])
        logits = self._over_rows(
            lambda committee, X: committee.predict(self.engine, X),
            lambda each: logsumexp(log_softmax(each, axis=2), axis=1) - np.log(DONORS),
        )
        return logits if self.cells is None else logits / self.cells.temperatures(self.engine, self.unknown)

    def moments(self) -> np.ndarray:
        """(rows, 2, outputs): a regressor's mean and posterior std."""

        def mixed(each: np.ndarray) -> np.ndarray:
            mean = each[:, :, 0].mean(axis=1)
            spread = np.hypot(each[:, :, 1], each[:, :, 0] - mean[:, None])
            return np.stack([mean, np.hypot.reduce(spread, axis=1) / np.sqrt(DONORS)], axis=1)

        both = self._over_rows(
            lambda committee, X: np.stack(committee.moments(self.engine, X), axis=1), mixed
        )
        return np.stack([self._within_range(both[:, 0]), both[:, 1]], axis=1)

    def error_bounds(self) -> np.ndarray:
        """A bound on each prediction's distance from that of the exactly solved committee."""
        if self.fit.approximation is not None:
            return np.full((len(self.X), len(self.fit.certificate)), np.inf)

        def largest(each: np.ndarray) -> np.ndarray:
            if self.fit.targets.classes is None:
                return each.mean(axis=1)
            # A log probability moves by at most its own logit's change plus the largest.
            return (each + each.max(axis=2, keepdims=True)).max(axis=1)

        return self._over_rows(lambda committee, X: committee.error_bound(self.engine, X), largest)

    def interval(self, level: float) -> np.ndarray:
        """A regressor's lower and upper limits, (rows, 2, outputs)."""
        (below, above), mean = self._reaches(level), self._centre[:, 0]
        lower, upper = mean - below, mean + above
        if self.fit.intervals is not None and np.isfinite(below).all():
            # A forecast may leave the range that the targets have kept to so far.
            low, high = np.where(
                (self.ahead > 0)[:, None],
                np.array([-np.inf, np.inf])[:, None, None],
                self.fit.intervals.support[:, None],
            )
            lower, upper = np.maximum(lower, np.minimum(low, mean)), np.minimum(upper, np.maximum(high, mean))
        return self._within_range(np.stack([lower, upper], axis=1))

    def _reaches(self, level: float) -> np.ndarray:
        fit, mean = self.fit, self._centre[:, 0]
        if fit.intervals is None:
            return np.full((2, *mean.shape), 0.0 if fit.constant else np.inf)
        quantile, usual = (fit.intervals.scores.quantile(each) for each in (level, 0.9))
        if not np.isfinite(quantile).all():
            return np.full((2, *mean.shape), np.inf)
        X = self.points
        reaches = fit.intervals.reaches(self.engine, X, mean, self._centre[:, 3], level)
        if fit.horizon is not None:
            reaches *= fit.horizon.growth(self.ahead)
        if self.cells is not None:
            needy = self.cells.needs_donors(self.unknown)[:, None]
            spread = np.where(needy, self._centre[:, 1:3].swapaxes(0, 1), reaches)
            beyond_90 = quantile / (usual + 1e-300)
            reaches = np.hypot(
                reaches, self.cells.widening(self.engine, self.unknown, spread, level, beyond_90)
            )
        if fit.familiar is None:
            return reaches
        outside = np.hypot.reduce(fit.familiar.outside(X), axis=1, keepdims=True)
        return np.hypot(reaches, ndtri((1 + level) / 2) * _EXTRAPOLATION * outside * fit.intervals.scale)

    def shares(self) -> np.ndarray:
        """(rows, 1 + input columns, outputs): the base value, and each column's Shapley value."""
        fit = self.fit
        values, base = shapley_values(
            lambda X: fit.predict_encoded(self.engine, X),
            self.X,
            background(self.engine, fit),
            fit.encoding.sources,
            len(fit.encoding.columns),
        )
        if self.cells is not None:
            # What donors or humility change is owed to the cells that called for them.
            owed = self.unknown / np.maximum(self.unknown.sum(axis=1, keepdims=True), 1)
            values += owed[:, :, None] * (self.predictions() - base - values.sum(axis=1))[:, None]
        return np.concatenate([np.broadcast_to(base, values[:, :1].shape), values], axis=1)

    def novelty(self) -> np.ndarray:
        """(rows,): the share of held-out rows that are less unlike the training rows."""
        if self.fit.familiar is None:
            raise ValueError(
                "This model was saved by ridgewise 0.1.0, which measured no novelty. Fit it again."
            )
        return np.maximum(self.fit.familiar.novelty(self.engine, self.X, self.unknown), self._too_late)

    @property
    def _too_late(self) -> np.ndarray:
        return self.ahead > (
            np.inf if self.fit.horizon is None else _TRUSTED_HORIZONS * self.fit.horizon.longest
        )

    def blame(self, chosen: np.ndarray) -> np.ndarray:
        """(rows, input columns): each column's share of what is novel about a row."""
        assert self.fit.familiar is not None
        odd = self.unknown.copy()
        if self.fit.horizon is not None:
            odd[:, self.fit.horizon.axis] |= self._too_late
        return self.fit.familiar.blame(self.engine, self.fit.encoding, self.X[chosen], odd[chosen])
