"""Monotone piecewise linear warps of the columns, as functions of unconstrained variables."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

PIECES = 12


@dataclass(frozen=True)
class Knots:
    """A piece's log slope is `ranks * to_ranks + bends`, where `to_ranks` would make a column uniform.

    All arrays have one row per column. Columns with two values have nothing to warp, and stay straight.
    """

    positions: np.ndarray
    to_ranks: np.ndarray
    shares: np.ndarray
    flexible: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray) -> Self:
        columns = np.sort(X.T, axis=1)
        positions = np.array([_positions(column) for column in columns])
        # Mid-ranks, so that a value that many rows share counts half on each side.
        ranks = np.array([
            (np.searchsorted(column, at, "left") + np.searchsorted(column, at, "right")) / (2 * len(column))
            for column, at in zip(columns, positions, strict=True)
        ])  # fmt: skip
        shares = np.diff(ranks) + 0.1 / PIECES
        shares /= shares.sum(axis=1, keepdims=True)
        flexible = (np.diff(columns) > 0).sum(axis=1, keepdims=True) > 1
        # A uniform column of unit variance is sqrt(12) wide.
        to_ranks = np.log(np.sqrt(12) * shares / np.diff(positions)).clip(-6, 6) * flexible
        return cls(positions, to_ranks, shares, flexible)

    def _rises(self, ranks: np.ndarray, bends: Any) -> np.ndarray:
        return np.diff(self.positions) * np.exp(ranks[:, None] * self.to_ranks + bends * self.flexible)

    def values(self, ranks: np.ndarray, bends: Any) -> np.ndarray:
        return np.cumsum(np.pad(self._rises(ranks, bends), ((0, 0), (1, 0))), axis=1)

    def pullback(self, ranks: np.ndarray, bends: Any, in_values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        in_log_rises = np.cumsum(in_values[:, :0:-1], axis=1)[:, ::-1] * self._rises(ranks, bends)
        return np.vecdot(in_log_rises, self.to_ranks), in_log_rises * self.flexible


def _positions(ordered: np.ndarray) -> np.ndarray:
    """Knots at values of the column, spread evenly over its rows and its distinct values alike."""
    levels, counts = np.unique(ordered, return_counts=True)
    mass = counts / len(ordered) + 1 / len(levels)
    progress = np.cumsum(mass) - mass / 2
    chosen = np.searchsorted(progress, np.linspace(progress[0], progress[-1], PIECES + 1) - 1e-9)
    knots = levels if len(levels) <= PIECES + 1 else levels[np.unique(chosen)]
    # Knots closer than this would be one knot after rounding.
    knots = knots[np.diff(knots, prepend=-np.inf) > 1e-9]
    knots = knots if len(knots) > 1 else knots[0] + np.arange(2.0)
    while len(knots) <= PIECES:
        widest = np.diff(knots).argmax()
        knots = np.insert(knots, widest + 1, knots[widest : widest + 2].mean())
    return knots
