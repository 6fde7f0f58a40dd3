"""The column along which rows follow each other, and the kernels that carry a series on."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ridgewise.auto.sample import Sample
from ridgewise.kernels import Kernel, Laplacian, Linear, Periodic, Projected
from ridgewise.tables.encoding import Encoding
from ridgewise.tables.times import PERIODS

# With fewer rows or moments than these, none can be held out as later ones.
_FEWEST_ROWS, _FEWEST_MOMENTS = 20, 3
_SAME_CLOCK = 0.9
# A random walk: its memory, in stds of the time, is several times the table's span. Offered one near
# the horizon, the likelihood takes it, and the forecast then falls back to the mean of long ago.
_WALK = Laplacian(length_scale=12.0)
# Departures that are over within a fiftieth of the span, which the walk would otherwise carry on.
_SPELL = Laplacian(length_scale=0.03)
# A cycle must repeat this often, and stand this far above its neighbours in the periodogram.
_FEWEST_CYCLES, _PROMINENCE = 3, 15.0
_PART_OF_YEAR = 0.4
# Length scales of a periodic kernel.
_ONE_WAVE, _ANY_SHAPE = 6.0, 0.4
# So smooth a kernel is mostly a constant. At this weight its wave is as large as a standardised one.
_WAVE_WEIGHT = _ONE_WAVE**2 / 2
_HARMONICS = 6
_MOST_STEPS, _PADDING = 100_000, 16


@dataclass(frozen=True)
class Timeline:
    """The input column `axis`, and its `column` among the encoded ones.

    `clocks` are the encoded columns that only run on with time, such as the year beside a date.
    """

    axis: int
    column: int
    clocks: np.ndarray

    @classmethod
    def of(cls, sample: Sample) -> Self | None:
        """Where validation runs in an order, the column that follows it. Otherwise the time that ends latest.

        Dates win a tie with years, and then the most distinct values. A counter is the last resort.
        """
        encoding, moments = sample.learned.encoding, sample.rows.moments
        numbers = sample.X[:, : len(encoding.scaling.scale)]
        columns = [encoding.columns[source] for source in encoding.sources[: numbers.shape[1]]]
        if moments is None:
            eligible = [index for index, column in enumerate(columns) if column.axis]
        else:
            eligible = np.flatnonzero(_follow(numbers, moments) > 0).tolist()
        distinct = {index: len(np.unique(numbers[:, index])) for index in eligible}

        def rank(index: int) -> tuple[bool, float, bool, int]:
            column, last = (
                columns[index],
                np.nanmax(encoding.raw_values(sample.rows.table, encoding.sources[index])),
            )
            year = 1970 + last / PERIODS["year"] if column.form else last if 1500 <= last <= 2200 else 0
            return column.axis == "time", np.floor(year), bool(column.form), distinct[index]

        eligible = [index for index in eligible if distinct[index] >= _FEWEST_MOMENTS]
        if not eligible or len(sample) < _FEWEST_ROWS:
            return None
        chosen = max(eligible, key=rank)
        clocks = _follow(numbers, numbers[:, chosen]) != 0
        for index, column in enumerate(columns):
            clocks[index] |= (
                bool(column.axis) and np.corrcoef(numbers[:, [index, chosen]].T)[0, 1] > _SAME_CLOCK
            )
        return cls(int(encoding.sources[chosen]), chosen, np.flatnonzero(clocks))

    def kernels(self, encoding: Encoding, t: np.ndarray, y: np.ndarray) -> list[Kernel]:
        """Of the encoded time alone: the trend first, then departures from it, then any cycle in y."""
        column = encoding.columns[self.axis]
        kernels: list[Kernel] = [Linear(), _WALK, _SPELL]
        year = PERIODS["year"] / encoding.scaling.scale[self.column]
        if column.form == "dates" and "year" not in column.cycles and np.ptp(t) > _PART_OF_YEAR * year:
            # Too short to show the seasons' shape, but one wave is a better guess than a trend.
            kernels.append(_WAVE_WEIGHT * Periodic(period=year, length_scale=_ONE_WAVE))
        elif column.form is None and (period := _period(t, y)):
            kernels.append(Periodic(period=period, length_scale=_ANY_SHAPE))
        return kernels

    def drifting(self, X: np.ndarray, columns: np.ndarray, intercepts: list[Kernel]) -> list[Kernel]:
        """Random walks of the slopes in some `columns` of rows like `X`, and of each of the `intercepts`."""
        effects = list(intercepts)
        if norm := np.linalg.norm(X[:, columns]) / np.sqrt(len(X)):
            slopes = Projected(kernel=Linear(), matrix=np.full(len(columns), 1 / norm))
            effects.append(slopes.on(columns.tolist()))
        return [_WALK.on([self.column]) * effect for effect in effects]


def _follow(numbers: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """For each column: 1 if it never falls as the moments go on, -1 if it never rises, and otherwise 0."""
    steps = np.diff(numbers[np.argsort(moments, kind="stable")], axis=0)
    return (steps >= 0).all(axis=0).astype(int) - (steps <= 0).all(axis=0)


def _period(t: np.ndarray, y: np.ndarray) -> float | None:
    """The period of a clear cycle in a series at about even steps."""
    from scipy.ndimage import median_filter

    step = np.median(np.diff(np.unique(t))) if np.ptp(t) else np.inf
    slots = (
        np.round((t - t.min()) / step).astype(np.intp)
        if np.ptp(t) < _MOST_STEPS * step
        else np.zeros(1, np.intp)
    )
    if (steps := slots.max() + 1) < 4 * _FEWEST_CYCLES:
        return None
    series = np.bincount(slots, y - np.polynomial.Polynomial.fit(t, y, 2)(t)) / np.maximum(
        np.bincount(slots), 1
    )
    power = np.abs(np.fft.rfft(series, _PADDING * steps)) ** 2
    # A drifting series has its power at low frequencies, so a peak counts only beside its neighbours.
    around = np.repeat(median_filter(power[::_PADDING], 15, mode="mirror"), _PADDING)[: len(power)]
    clear = (power > _PROMINENCE * around) & (np.arange(len(power)) >= _FEWEST_CYCLES * _PADDING)
    if not clear.any():
        return None
    period = _PADDING * steps / np.argmax(power * clear)
    # Most cycles take a whole number of steps, and the peak may be one of their harmonics.
    multiples = period * np.arange(1, _HARMONICS + 1)
    is_whole = np.abs(multiples.round() - multiples) < multiples * period / steps / 4
    whole = multiples.round()[is_whole & (multiples * _FEWEST_CYCLES <= steps)].astype(int)
    return float(step * min(whole, key=lambda each: _misfit(series, each), default=period))


def _misfit(series: np.ndarray, period: int) -> float:
    """Schwarz's criterion for a mean at each phase."""
    phases = np.arange(len(series)) % period
    errors = series - (np.bincount(phases, series) / np.bincount(phases))[phases]
    return float(len(series) * np.log(errors.var() + 1e-12 * series.var()) + period * np.log(len(series)))
