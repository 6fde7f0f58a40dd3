"""Points grouped by place, and lower bounds on the distances between the groups."""

from functools import cached_property

import numpy as np

from ridgewise.engines.neighbours import halved


class Leaves:
    """The leaves of a k-d tree, of at most `most` points each. Nothing is computed until it is needed.

    Differences between coordinates count times `scale`, if there is one.
    """

    def __init__(self, coordinates: np.ndarray, scale: np.ndarray | None, most: float) -> None:
        self.coordinates, self.scale = coordinates, scale
        self._levels = max(0, int(np.ceil(np.log2(len(coordinates) / most))))

    def __len__(self) -> int:
        return 2**self._levels

    @cached_property
    def _sizes(self) -> np.ndarray:
        return np.diff(len(self.coordinates) * np.arange(len(self) + 1) // len(self))

    @cached_property
    def _taken(self) -> np.ndarray:
        """(leaves, places): which places hold a point. Leaves have whole groups of four places."""
        return np.arange(-(-self._sizes.max() // 4) * 4) < self._sizes[:, None]

    @cached_property
    def _order(self) -> np.ndarray:
        with np.errstate(over="ignore"):
            scaled = self.coordinates if self.scale is None else self.coordinates * self.scale
        return halved(np.ascontiguousarray(scaled.clip(-1e30, 1e30), np.float64), self._levels)

    @cached_property
    def points(self) -> np.ndarray:
        """(leaves, places, features). Spare places repeat a point of their leaf, which keeps its box."""
        arranged = self.arrange(self.coordinates)
        return np.where(self._taken[:, :, None], arranged, arranged[:, :1])

    def arrange(self, by_point: np.ndarray) -> np.ndarray:
        """From (points, columns) to (leaves, places, columns), with zeros in spare places."""
        arranged = np.zeros((*self._taken.shape, by_point.shape[1]), self.coordinates.dtype)
        arranged[self._taken] = by_point[self._order]
        return arranged

    def restore(self, arranged: np.ndarray) -> np.ndarray:
        """The inverse of `arrange`."""
        by_point = np.empty((len(self.coordinates), arranged.shape[2]), arranged.dtype)
        by_point[self._order] = arranged[self._taken]
        return by_point

    @cached_property
    def _boxes(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest coordinates, each (features, leaves)."""
        by_feature = np.ascontiguousarray(self.points.transpose(2, 0, 1), np.float64)
        return by_feature.min(axis=2), by_feature.max(axis=2)

    def within(self, limit: float, leaf: int, others: "Leaves", squared: bool) -> np.ndarray:
        """Which of the `others` may have a point within a distance statistic of `limit` from this leaf."""
        (low, high), (other_low, other_high) = self._boxes, others._boxes
        with np.errstate(over="ignore"):
            gaps = np.maximum(low[:, leaf, None] - other_high, other_low - high[:, leaf, None]).clip(min=0)
            if self.scale is not None:
                gaps *= self.scale[:, None]
            return np.flatnonzero((gaps * gaps if squared else gaps).sum(axis=0) < limit)
