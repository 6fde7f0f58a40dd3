"""How unlike the training rows a new row is."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ridgewise.auto.intervals import ANCHORS
from ridgewise.auto.sample import Sample
from ridgewise.auto.trials import Trial
from ridgewise.engines import Engine
from ridgewise.engines.neighbours import NeighbourSearch
from ridgewise.models.base import Transient
from ridgewise.tables.encoding import Encoding

_NEIGHBOURS = 5
# All columns together count this much beside their importances, since a row may be odd in any.
_EVEN_SHARE = 0.3
_MOST_HELD_OUT = 1000


@dataclass(frozen=True, eq=False, kw_only=True)
class Familiar:
    """Encoded training rows `X`, with each column's `low` and `high` end and its weight in a distance.

    Moving by one over a column's weight changes the target by about its std. `distances` are those of
    held-out rows from the others, sorted. `new_levels` is, by input column, the share of held-out rows
    whose level the others lacked.
    """

    X: np.ndarray
    low: np.ndarray
    high: np.ndarray
    weights: np.ndarray
    distances: np.ndarray
    new_levels: np.ndarray
    _cache: Transient = field(default_factory=Transient, init=False, repr=False)

    @classmethod
    def of(
        cls, engine: Engine, sample: Sample, trials: list[Trial], worth: np.ndarray, holds_rows: bool
    ) -> Self:
        """`worth` is by encoded column; NaN leaves one out. All rows are kept if a model `holds_rows`."""
        encoding, X = sample.learned.encoding, sample.of_leaders(sample.X)
        even = _EVEN_SHARE / len(np.unique(encoding.sources))
        weights = np.nan_to_num(np.sqrt(worth + even)) * ~encoding.is_code
        kept = np.arange(len(X)) if holds_rows else trials[0].plan.training[-ANCHORS:]
        plan = next((trial.plan for trial in trials if len(trial.plan.calibration)), trials[0].plan)
        if plan.exchangeable and holds_rows:
            held, others, skipped = (
                np.concatenate([plan.calibration, plan.training])[:_MOST_HELD_OUT],
                kept,
                1,
            )
        else:
            held = (plan.calibration if len(plan.calibration) else plan.training)[:_MOST_HELD_OUT]
            others, skipped = plan.training[-len(kept) :], 0
        new_levels = np.zeros(len(encoding.columns))
        for column in np.flatnonzero(encoding.is_code):
            counts = np.bincount(X[others, column].astype(np.intp), minlength=int(X[:, column].max()) + 1)
            new_levels[encoding.sources[column]] = np.mean(counts[X[held, column].astype(np.intp)] <= skipped)
        search = NeighbourSearch(X[others] * weights)
        return cls(
            X=sample.X if holds_rows else X[kept],
            low=X.min(axis=0),
            high=X.max(axis=0),
            weights=weights,
            distances=np.sort(_distances(engine, search, X[held] * weights, skipped)),
            new_levels=new_levels,
        )

    def with_rows(self, X: np.ndarray) -> Self:
        """For the rows after an update, which may have more columns of codes."""
        weights = np.pad(self.weights, (0, X.shape[1] - len(self.weights)))
        return replace(self, X=X, low=X.min(axis=0), high=X.max(axis=0), weights=weights)

    def outside(self, X: np.ndarray) -> np.ndarray:
        """By encoded column, how far each row lies beyond the training rows, in stds of the target."""
        return np.maximum(np.maximum(X - self.high, self.low - X), 0) * self.weights

    def novelty(self, engine: Engine, X: np.ndarray, unknown: np.ndarray) -> np.ndarray:
        """The share of held-out rows that are less unlike the training rows."""
        distances = _distances(engine, self._search(), X * self.weights)
        # Rounding must not put a row above others that are just as far.
        by_distance = np.searchsorted(self.distances, distances * (1 - 1e-9)) / len(self.distances)
        return np.maximum(by_distance, (unknown * (1 - self.new_levels)).max(axis=1))

    def blame(self, engine: Engine, encoding: Encoding, X: np.ndarray, unknown: np.ndarray) -> np.ndarray:
        """(rows, input columns): each column's share of what is odd about a row."""
        search, points = self._search(), X * self.weights
        squares = (points - search.points[search.nearest(engine, points, 1)[:, 0]]) ** 2
        by_input = squares @ (encoding.sources[:, None] == np.arange(unknown.shape[1]))
        by_input = np.where(unknown.any(axis=1, keepdims=True), unknown, by_input)
        return by_input / np.maximum(by_input.sum(axis=1, keepdims=True), 1e-300)

    def _search(self) -> NeighbourSearch:
        if "search" not in self._cache:
            self._cache["search"] = NeighbourSearch(self.X * self.weights)
        return self._cache["search"]


def _distances(engine: Engine, search: NeighbourSearch, points: np.ndarray, skipped: int = 0) -> np.ndarray:
    """The mean distance to the nearest few, after the very nearest are `skipped`."""
    count = min(_NEIGHBOURS + skipped, len(search.points))
    nearest = search.nearest(engine, points, count)[:, min(skipped, count - 1) :]
    return np.mean([np.linalg.norm(points - search.points[each], axis=1) for each in nearest.T], axis=0)
