"""Exact nearest neighbours."""

from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from ridgewise.engines.distances import WIDE, expanded_squared_distances
from ridgewise.engines.resources import Resources
from ridgewise.engines.tiles import spans

NONE = -1


class NeighbourSearch:
    """Finds nearest points. Distances that agree to float32 are ties, which go to the lower index.

    That makes the answer the same whether a batch is searched by the tree or by brute force.
    """

    def __init__(self, points: np.ndarray) -> None:
        self.points = np.ascontiguousarray(points)

    def nearest(
        self, engine: Resources, queries: np.ndarray, count: int, before: np.ndarray | None = None
    ) -> np.ndarray:
        """(queries, count) indices, nearest first.

        With `before`, query i looks only at indices below `before[i]`; `NONE` fills what is missing.
        """
        size, features = self.points.shape
        queries = np.ascontiguousarray(queries, self.points.dtype)
        limits = np.full(len(queries), size) if before is None else before
        found = np.empty((len(queries), count), np.int64)
        if features < 2 * WIDE and engine.compiles(len(queries) * size * (features + 20.0)):
            self._search_tree(engine, queries, limits, found)
        else:
            compiled = engine.compiles(len(queries) * size * 20.0)

            def scan(rows: slice) -> None:
                found[rows] = self._scan(queries[rows], limits[rows], count, compiled)

            engine.each(scan, spans(len(queries), max(1, min(256, 2_000_000 // size))))
        found[found >= limits[:, None]] = NONE
        return found

    def _scan(self, queries: np.ndarray, limits: np.ndarray, count: int, compiled: bool) -> np.ndarray:
        points = self.points[: max(limits.max(), count)]
        wide = points.shape[1] >= WIDE
        squared = (expanded_squared_distances if wide else _squared_distances)(queries, points)
        if compiled:
            from ridgewise.engines.compiled import tree

            found = np.empty((len(queries), count), np.int64)
            tree.select(squared, limits, found)
            return found
        with np.errstate(over="ignore"):
            # Floats that are not negative sort like their bits, so one integer holds distance and index.
            keys = squared.astype(np.float32).view(np.int32).astype(np.int64) << 32
        indices = np.arange(len(points))
        keys[indices >= limits[:, None]] = np.iinfo(np.int32).max << 32
        keys |= indices
        keys.partition(count - 1, axis=1)
        return np.sort(keys[:, :count], axis=1) & 0xFFFFFFFF

    @cached_property
    def _tree(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        size, features = self.points.shape
        levels = max(0, int(np.ceil(np.log2(size / (64 if features < 6 else 256)))))
        order = halved(self.points, levels)
        edges = size * np.arange(2**levels + 1) // 2**levels
        places = edges[:-1, None] + np.arange(_whole_vectors(np.diff(edges).max(), 32))
        members = np.sort(np.where(places < edges[1:, None], order.take(places, mode="clip"), size), axis=1)
        # Spare places repeat a member of their leaf, which leaves its box as it is.
        gathered = self.points[np.where(members < size, members, members[:, :1])]
        panels = np.ascontiguousarray(gathered.transpose(0, 2, 1))
        boxes = np.zeros(
            (2 ** (levels + 1), 2, _whole_vectors(features, 64 // panels.itemsize)), panels.dtype
        )
        for side, extreme in enumerate((np.min, np.max)):
            bounds = extreme(panels, axis=2)
            for level in range(levels, -1, -1):
                bounds = extreme(bounds.reshape(2**level, -1, features), axis=1)
                boxes[2**level : 2 ** (level + 1), side, :features] = bounds
        return panels, members, boxes

    def _search_tree(
        self, engine: Resources, queries: np.ndarray, limits: np.ndarray, found: np.ndarray
    ) -> None:
        from ridgewise.engines.compiled import tree

        panels, members, boxes = self._tree
        order = spatial_order(queries)

        def search(part: slice) -> None:
            rows = order[part]
            padded = np.zeros((len(rows), boxes.shape[2]), queries.dtype)
            padded[:, : queries.shape[1]] = queries[rows]
            out = np.empty((len(rows), found.shape[1]), np.int64)
            tree.search(panels, members, boxes, padded, limits[rows], out)
            found[rows] = out

        engine.each(search, spans(len(queries), 256))


def spatial_order(points: np.ndarray) -> np.ndarray:
    """An order in which consecutive points are close, so that work on them reuses the cache."""
    return halved(points, int(np.log2(max(len(points) / 16, 1))))


def halved(points: np.ndarray, levels: int) -> np.ndarray:
    """The order of the points after halving them, and then each half, `levels` times."""
    from ridgewise.engines.compiled import tree

    order, keys = np.arange(len(points)), np.empty(len(points))
    for first in range(0, levels, 6):
        # Gathering the points now and then keeps each node's together, and so in the cache.
        gathered, moves = points.take(order, axis=0) if first else points, np.arange(len(points))
        for level in range(first, min(first + 6, levels)):
            tree.split_level(gathered, moves, 2**level, keys)
        order = order[moves]
    return order


def _squared_distances(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    return cdist(A, B, "sqeuclidean")


def _whole_vectors(count: int, lanes: int) -> int:
    return -(-count // lanes) * lanes
