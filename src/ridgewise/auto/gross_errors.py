"""Targets that are wrong by far more than any tail explains, such as those that lost their decimal point.

A robust pilot model predicts each row from the others. Its largest residuals are gross errors if a gap
parts them from the rest that the tail of the rest makes implausible, on y's scale and on a logarithmic one.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ridgewise.engines import Engine
from ridgewise.kernels import Kernel, Laplacian, Linear
from ridgewise.tuning.leave_one_out import predicted_from_others

_PILOT_ROWS, _PILOT_RIDGE = 600, 0.1
# A tail cannot be judged on fewer rows, and among more outputs some row is nearly always extreme.
_FEWEST_ROWS, _MOST_OUTPUTS = 30, 10
# More rows than this share are a feature of the data.
_MOST_SUSPECTS = 0.02
# Where this share of the targets has one value, as claims have zero, the others are judged alone.
_MODAL_SHARE = 0.2
# Under a Pareto tail, the k-th log spacing times k is exponential. A gap must be this many of its means,
# summed over both scales, and the residuals across it must differ by these ratios.
_SURPRISE = 10.0
_LEAST_RATIOS = np.array([2.5, 1.4])
_TAIL_SHARE, _FEWEST_TAIL_ROWS = 0.05, 15
# Suspects that predict this much of each other's residuals have a cause in the columns.
_EXPLAINED = 0.15
# What is left of a suspect's weight.
_DISTRUST = 1e-3


@dataclass(frozen=True)
class Screen:
    """One output's pilot model, and the residuals on both scales beyond which a row is a gross error."""

    output: int
    kernel: Kernel
    X: np.ndarray
    coefficients: np.ndarray
    centre: np.ndarray
    unit: float
    mode: float
    limits: np.ndarray

    def flags(self, engine: Engine, X: np.ndarray, Y: np.ndarray) -> np.ndarray:
        """Which of some rows that the pilot has not seen are gross errors."""
        y = Y[:, self.output]
        predicted = engine.operator(self.kernel, X, self.X).product(self.coefficients) + self.centre
        return (np.abs(_both_scales(y, self.unit) - predicted) > self.limits).all(axis=1) & (y != self.mode)


@dataclass(frozen=True)
class GrossErrors:
    """The suspect `rows`, Y with the pilot's guesses in place of theirs, and `screens` for more rows."""

    rows: np.ndarray
    Y: np.ndarray
    screens: list[Screen]

    @classmethod
    def of(cls, engine: Engine, X: np.ndarray, Y: np.ndarray, seed: int) -> Self:
        """Search encoded rows."""
        suspects, screens, mended = np.zeros(len(Y), bool), [], Y
        for output in range(Y.shape[1] if Y.shape[1] <= _MOST_OUTPUTS else 0):
            if found := _search(engine, X, Y[:, output], output, seed):
                screen, rows, guesses = found
                mended = mended.copy()
                mended[rows, output] = guesses
                suspects[rows] = True
                screens.append(screen)
        return cls(np.flatnonzero(suspects), mended, screens)

    def distrusted(self, weights: np.ndarray) -> np.ndarray:
        """The rows' weights, with little left of the suspects'."""
        return weights * np.where(np.isin(np.arange(len(weights)), self.rows), _DISTRUST, 1)


def _both_scales(y: np.ndarray, unit: float) -> np.ndarray:
    with np.errstate(over="ignore"):
        scaled = (y / unit).clip(-1e100, 1e100)
    return np.column_stack([scaled, np.arcsinh(scaled)])


def _search(
    engine: Engine, X: np.ndarray, y: np.ndarray, output: int, seed: int
) -> tuple[Screen, np.ndarray, np.ndarray] | None:
    values, counts = np.unique(y, return_counts=True)
    mode = values[counts.argmax()] if counts.max() >= _MODAL_SHARE * len(y) else np.nan
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(y != mode))
    if len(rows) < _FEWEST_ROWS:
        return None
    unit, most = float(np.median(np.abs(y[rows]))), max(2, int(_MOST_SUSPECTS * len(rows)))
    X, scaled = X[rows], _both_scales(y[rows], unit)
    ordered = np.sort(scaled, axis=0)
    tame = scaled.clip(ordered[most], ordered[-1 - most])
    centre, kernel = tame.mean(axis=0), _pilot_kernel(X)
    coefficients, predicted = predicted_from_others(
        engine, kernel, X, tame - centre, _PILOT_RIDGE, _PILOT_ROWS
    )
    residuals = scaled - centre - predicted
    suspects, limits = _beyond_gap(np.abs(residuals), most)
    if not len(suspects) or _have_a_cause(engine, kernel, X, scaled[:, 0] - centre[0], suspects):
        return None
    screen = Screen(output, kernel, X[:_PILOT_ROWS], coefficients, centre, unit, mode, limits)
    guesses = (predicted[suspects, 0] + centre[0]).clip(ordered[most, 0], ordered[-1 - most, 0])
    return screen, rows[suspects], guesses * unit


def _pilot_kernel(X: np.ndarray) -> Kernel:
    sample = X[:_PILOT_ROWS]
    distance = np.abs(np.diff(sample, axis=0)).sum(axis=1).mean()
    return Laplacian(length_scale=distance + 1e-3) + 1 / (sample.var(axis=0).sum() + 1e-3) * Linear()


def _beyond_gap(sizes: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows beyond the innermost implausible gap, and the middle of that gap on both scales."""
    tail = max(_FEWEST_TAIL_ROWS, int(_TAIL_SHARE * len(sizes)))
    logs = np.log(np.sort(sizes, axis=0)[::-1][: most + tail + 1] + 1e-9)
    gaps = -np.diff(logs, axis=0)
    spacings = gaps * np.arange(1, len(gaps) + 1)[:, None]
    running = np.cumsum(spacings, axis=0)
    # Hill's estimate of the tail's index, from the spacings inside each candidate gap.
    index = (running[tail:] - running[:most]) / tail + 1e-9
    implausible = (spacings[:most] / index).sum(axis=1) > _SURPRISE
    for count in np.flatnonzero(implausible & (gaps[:most] > np.log(_LEAST_RATIOS)).all(axis=1))[::-1]:
        limits = np.exp(logs[count : count + 2].mean(axis=0))
        if len(suspects := np.flatnonzero((sizes > limits).all(axis=1))):
            return suspects, limits
    return np.empty(0, np.intp), np.full(2, np.inf)


def _have_a_cause(engine: Engine, kernel: Kernel, X: np.ndarray, y: np.ndarray, suspects: np.ndarray) -> bool:
    """Whether an unclipped pilot with the suspects among its rows predicts them, as it would a rare kind."""
    shown = suspects[: int(_MOST_SUSPECTS * _PILOT_ROWS)]
    rows = np.concatenate([shown, np.setdiff1d(np.arange(len(y)), suspects)])[:_PILOT_ROWS]
    predicted = predicted_from_others(engine, kernel, X[rows], y[rows, None], _PILOT_RIDGE, _PILOT_ROWS)[1][
        : len(shown), 0
    ]
    return bool(np.median(predicted / y[shown]) > _EXPLAINED)
