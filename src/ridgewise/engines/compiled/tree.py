"""A k-d tree with large SIMD leaves, which degrades to a fast scan as the dimension grows.

The tree is complete: node i has children 2i and 2i + 1, and with `leaves` leaves over n points,
leaf j holds the points `order[n * j // leaves : n * (j + 1) // leaves]`.
"""

import numpy as np

from ridgewise.engines.compiled.building import routine, step
from ridgewise.engines.compiled.simd import lanes, load, minimum, scratch, smallest, splat, store
from ridgewise.engines.compiled.simd import total as sum_lanes
from ridgewise.engines.compiled.simd import zeros as zero_vector

_ABSENT = 2**62


@step
def _select(keys: np.ndarray, order: np.ndarray, low: int, high: int, middle: int) -> None:
    """Quickselect: rearrange positions low to high, inclusive, around the one that belongs at `middle`."""
    while low < high:
        pivot, i, j = keys[middle], low, high
        while i <= j:
            while keys[i] < pivot:
                i += 1
            while keys[j] > pivot:
                j -= 1
            if i <= j:
                keys[i], keys[j], order[i], order[j] = keys[j], keys[i], order[j], order[i]
                i, j = i + 1, j - 1
        low, high = (i if j < middle else low), (j if middle < i else high)


@routine
def split_level(points: np.ndarray, order: np.ndarray, nodes: int, keys: np.ndarray) -> None:
    """Halve each of a level's nodes along its feature of greatest spread."""
    n = len(points)
    for node in range(nodes):
        start, stop = n * node // nodes, n * (node + 1) // nodes
        sample = range(start, stop, (stop - start) // 64 + 1)
        best, best_spread = 0, -1.0
        for f in range(points.shape[1]):
            first, second = 0.0, 0.0
            for i in sample:
                value = points[order[i], f] - points[order[start], f]
                first, second = first + value, second + value * value
            if second - first * first / len(sample) > best_spread:
                best, best_spread = f, second - first * first / len(sample)
        for i in range(start, stop):
            keys[i] = points[order[i], best]
        _select(keys, order, start, stop - 1, n * (2 * node + 1) // (2 * nodes))


@step
def _box_distance(queries: np.ndarray, query: int, boxes: np.ndarray, node: int) -> float:
    width = queries.shape[1]
    squared = zero_vector(queries)
    for f in range(0, width, lanes(queries)):
        x, at = load(queries, query * width + f), 2 * node * width + f
        gap = minimum(minimum(x - load(boxes, at), load(boxes, at + width) - x), 0.0)
        squared = squared + gap * gap
    return sum_lanes(squared)


@step
def _insert(distance: float, index: int, distances: np.ndarray, found: np.ndarray) -> None:
    """Keep the lists sorted by distance, and by index among equals."""
    at = len(found)
    while at and (distance < distances[at - 1] or (distance == distances[at - 1] and index < found[at - 1])):
        at -= 1
        if at + 1 < len(found):
            distances[at + 1], found[at + 1] = distances[at], found[at]
    if at < len(found):
        distances[at], found[at] = distance, index


@routine
def select(squared: np.ndarray, before: np.ndarray, out: np.ndarray) -> None:
    """Fill `out[i]` with the columns of the least `squared[i, :before[i]]`."""
    distances = scratch(np.float32, (out.shape[1],))
    for query in range(len(squared)):
        found = out[query]
        for k in range(len(found)):
            distances[k], found[k] = np.inf, _ABSENT
        for index in range(min(before[query], squared.shape[1])):
            if np.float32(squared[query, index]) <= distances[-1]:
                _insert(np.float32(squared[query, index]), index, distances, found)


@routine
def search(
    panels: np.ndarray,
    members: np.ndarray,
    boxes: np.ndarray,
    queries: np.ndarray,
    before: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out[i]` with the nearest points to `queries[i]` among the indices below `before[i]`.

    `panels` is (leaves, features, leaf size) and `members` (leaves, leaf size); spare places have
    the largest index. `boxes` is (nodes, 2, width); it and `queries` are padded to whole vectors.
    """
    leaves, features, leaf_size = panels.shape
    size, width = lanes(panels), queries.shape[1]
    stack, stack_distance = scratch(np.int64, (64,)), scratch(np.float64, (64,))
    distances, scanned = scratch(np.float32, (out.shape[1],)), scratch(panels, (2 * size,))
    for query in range(len(queries)):
        found = out[query]
        for k in range(len(found)):
            distances[k], found[k] = np.inf, _ABSENT
        stack[0], stack_distance[0], depth = 1, 0.0, 1
        while depth:
            depth -= 1
            node = stack[depth]
            # Distances are ranked in float32; the margin keeps every point that could round to a tie.
            if stack_distance[depth] > distances[-1] * 1.000001:
                continue
            if node < leaves:
                left = _box_distance(queries, query, boxes, 2 * node)
                right = _box_distance(queries, query, boxes, 2 * node + 1)
                stack[depth], stack[depth + 1] = 2 * node + (left <= right), 2 * node + (left > right)
                stack_distance[depth], stack_distance[depth + 1] = max(left, right), min(left, right)
                depth += 2
                continue
            leaf = node - leaves
            for j in range(0, leaf_size, 2 * size):
                if members[leaf, j] >= before[query]:  # a leaf's members are in increasing order
                    break
                first = second = zero_vector(panels)
                for f in range(features):
                    x, at = splat(queries, query * width + f), (leaf * features + f) * leaf_size + j
                    a, b = x - load(panels, at), x - load(panels, at + size)
                    first, second = first + a * a, second + b * b
                if smallest(minimum(first, second)) <= distances[-1] * 1.000001:
                    store(scanned, 0, first)
                    store(scanned, size, second)
                    for lane in range(2 * size):
                        distance, index = np.float32(scanned[lane]), members[leaf, j + lane]
                        if distance <= distances[-1] and index < before[query]:
                            _insert(distance, index, distances, found)
