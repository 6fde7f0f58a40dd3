"""Monotone piecewise linear warps of the columns: toward their ranks, then free."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from ridgewise.kernels import Kernel, Warped
from ridgewise.kernels.base import Parameters
from ridgewise.tuning.schedule import Schedule
from ridgewise.tuning.spaces import Blocks, FeatureMap, Prior, Tabular, part_of

_PIECES = 12
# This share of the rows is spread evenly over the pieces, so that an empty piece keeps a slope.
_EVEN_SHARE = 0.1
_LARGEST_LOG_SLOPE = 6
# Knots closer than this would be one knot after rounding.
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Warp(FeatureMap):
    """A piece's log slope is `ranks * to_ranks + bends`, where `to_ranks` would make a column uniform.

    `bends` is optional. All arrays have one row per column. Columns with two values have nothing to
    warp, so they are not `flexible`, and stay straight.
    """

    order: ClassVar[int] = 20

    knots: np.ndarray
    to_ranks: np.ndarray
    flexible: np.ndarray

    @classmethod
    def of(cls, sample: np.ndarray) -> Self:
        """The warp with its knots at the values of these rows."""
        columns = np.sort(sample.T, axis=1)
        knots = np.array([_knots(column) for column in columns])
        ranks = np.array([_mid_ranks(column, at) for column, at in zip(columns, knots, strict=True)])
        shares = np.diff(ranks) + _EVEN_SHARE / _PIECES
        shares /= shares.sum(axis=1, keepdims=True)
        flexible = np.count_nonzero(np.diff(columns), axis=1, keepdims=True) > 1
        # A uniform column of unit variance is sqrt(12) wide.
        to_ranks = np.log(np.sqrt(12) * shares / np.diff(knots)).clip(-_LARGEST_LOG_SLOPE, _LARGEST_LOG_SLOPE)
        return cls(knots, np.where(flexible, to_ranks, 0.0), flexible)

    @property
    def priors(self) -> dict[str, Prior]:
        return {"ranks": Prior(0.5, 0.7).per_column(len(self.knots)), "bends": Prior(0.4, 2.0)}

    def _rises(self, blocks: Blocks) -> np.ndarray:
        bends = np.where(self.flexible, blocks.get("bends", 0.0), 0.0)
        return np.diff(self.knots) * np.exp(blocks["ranks"][:, None] * self.to_ranks + bends)

    def apply(self, kernel: Kernel, blocks: Blocks) -> Kernel:
        values = np.cumsum(np.pad(self._rises(blocks), ((0, 0), (1, 0))), axis=1)
        return Warped(kernel=kernel, knots=self.knots, values=values)

    def pullback(self, kernel: Kernel, blocks: Blocks, gradient: Parameters) -> tuple[Blocks, Parameters]:
        # A piece's rise lifts every later value.
        in_rises = np.cumsum(gradient["values"][:, :0:-1], axis=1)[:, ::-1]
        in_log_slopes = in_rises * self._rises(blocks)
        in_blocks = {
            "ranks": np.vecdot(in_log_slopes, self.to_ranks),
            "bends": np.where(self.flexible, in_log_slopes, 0.0),
        }
        return in_blocks, part_of(gradient, "kernel")


def _mid_ranks(ordered: np.ndarray, at: np.ndarray) -> np.ndarray:
    """The share of the column below each of `at`. Rows at the value itself count half."""
    return (np.searchsorted(ordered, at, "left") + np.searchsorted(ordered, at, "right")) / (2 * len(ordered))


def _knots(ordered: np.ndarray) -> np.ndarray:
    """Knots at values of the column, spread evenly over its rows and its distinct values alike."""
    levels, counts = np.unique(ordered, return_counts=True)
    mass = counts / len(ordered) + 1 / len(levels)
    progress = np.cumsum(mass) - mass / 2
    chosen = np.searchsorted(progress, np.linspace(progress[0], progress[-1], _PIECES + 1) - _ROUNDING)
    knots = levels if len(levels) <= _PIECES + 1 else levels[np.unique(chosen)]
    knots = knots[np.diff(knots, prepend=-np.inf) > _ROUNDING]
    if len(knots) == 1:
        knots = knots[0] + np.arange(2.0)
    while len(knots) <= _PIECES:
        widest = np.diff(knots).argmax()
        knots = np.insert(knots, widest + 1, knots[widest : widest + 2].mean())
    return knots


def _useful_warp(space: Tabular, schedule: Schedule) -> Warp | None:
    if space.features > schedule.wide_features:
        return None
    warp = Warp.of(space.sample)
    return warp if warp.flexible.any() else None


def add_rank_warps(space: Tabular, rows: int, schedule: Schedule) -> Tabular | None:
    """Let each column move from its values toward its ranks."""
    warp = _useful_warp(space, schedule)
    if warp is None:
        return None
    return space.with_map(warp, ranks=np.zeros(space.features))


def add_free_warps(space: Tabular, rows: int, schedule: Schedule) -> Tabular | None:
    """Give each piece of each column a slope of its own."""
    warp = _useful_warp(space, schedule)
    if warp is None or np.count_nonzero(warp.flexible) > schedule.narrow_features:
        return None
    ranks = space.blocks.get("ranks", np.zeros(space.features))
    return space.with_map(warp, ranks=ranks, bends=np.zeros((space.features, _PIECES)))
