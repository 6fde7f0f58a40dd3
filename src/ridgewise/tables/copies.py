"""Telling copies of a row from rows that coincide by chance.

A row that is validated against its own copy flatters the model. But where rows coincide because the
table has few possible rows, fresh ones will too, and holding them out together would hide a whole point.
"""

from functools import reduce

import numpy as np

from ridgewise.tables.ranks import Ranked, dense_codes, row_hashes

# A point at which chance would put this many other rows is crowded.
_CROWDED = 1.0
# A column that is nearly constant has few near misses, and each must not stand for many hits.
_LIKELIEST_HIT = 0.6
# Dependent columns make coincidences this much commoner than independent ones would.
_DEPENDENCE = 2.5
# This many rows that dispute a point's commonest target are repeated measurements, not clerical errors.
_DISSENT = 5
# With this many rows at each point, equal targets say that the target is a function of the point.
_LOOKUP_ROWS = 4
# So few points, with so many rows at each, are all the points that there are.
_FEW_POINTS, _MANY_ROWS = 20, 8
# Equal targets are no evidence among so few values as classes have.
_FEW_TARGETS = 30


def find_copies(columns: list[Ranked], target: Ranked, values: np.ndarray) -> np.ndarray:
    """Codes from 0 that are equal for copies of one row. `values` are the numbers that `target` ranks.

    Rows are copies if chance does not explain why their inputs agree, whatever their targets; or why
    their inputs and targets both agree. Columns that could identify the rows need not agree.
    """
    rows = len(values)
    copy_of = np.arange(rows)
    inputs = [column for column in columns if not column.counter]
    if inputs:
        points = dense_codes(*(column.codes for column in inputs))
        if points.max() + 1 < rows:
            copy_of = np.where(_same_point(points, inputs, target)[points], rows + points, copy_of)

    inputs = [column for column in columns if not column.serial]
    if inputs and target.codes.max() >= min(_FEW_TARGETS, rows / 4) and target.codes.max() + 1 < rows:
        points = dense_codes(*(column.codes for column in inputs))
        observations = dense_codes(points, target.codes)
        if observations.max() + 1 < rows:
            copied = _same_observation(points, observations, inputs, target, values)
            copy_of = np.where(copied[observations] & (copy_of < rows), 2 * rows + observations, copy_of)
    return np.unique(copy_of, return_inverse=True)[1]


def _examples(points: np.ndarray) -> np.ndarray:
    """A row of each point."""
    examples = np.empty(points.max() + 1, np.intp)
    examples[points] = np.arange(len(points))
    return examples


def _shares(points: np.ndarray, column: Ranked) -> np.ndarray:
    """For each point, the chance that another row has its value in the column.

    The point's own rows are what is to be explained, so they count only as far as values recur anyway.
    """
    sizes = np.bincount(points)
    elsewhere = np.bincount(column.codes)[column.codes[_examples(points)]] - sizes
    return (elsewhere + (sizes - 1) * column.recurrence) / (len(points) - 1)


def _chance_company(points: np.ndarray, columns: list[Ranked]) -> np.ndarray:
    """How many other rows independent columns would put at each point."""
    company = np.full(points.max() + 1, len(points) - 1.0)
    for column in columns:
        company *= _shares(points, column)
    return company


def _near_misses(points: np.ndarray, columns: list[Ranked], judged: np.ndarray) -> float:
    """The coincidences to expect at the points `judged`, from those that differ in one column alone.

    Chance makes near misses along with hits, however much the columns depend on each other. Copying does not.
    """
    examples = _examples(points)

    def term(index: int) -> np.ndarray:
        return row_hashes([np.array(index), columns[index].codes[examples]], len(examples))

    total = reduce(np.add, map(term, range(len(columns))))
    expected = 0.0
    for index, column in enumerate(columns):
        counts = np.bincount(column.codes[examples])
        pairs = max(len(examples) * (len(examples) - 1), 1)
        hit = min(float(counts @ (counts - 1.0)) / pairs, _LIKELIEST_HIT)
        _, others, sizes = np.unique(total - term(index), return_inverse=True, return_counts=True)
        expected = max(expected, (sizes[others[judged]] - 1).sum() / 2 * hit / (1 - hit))
    return expected


def _too_many(extra: np.ndarray, expected: float) -> bool:
    return bool(extra.sum() > _DEPENDENCE * expected + 3 * np.sqrt(expected))


def _same_point(points: np.ndarray, inputs: list[Ranked], target: Ranked) -> np.ndarray:
    """Which points hold copies. One pair proves little, so the uncrowded points are judged as a whole."""
    extra = np.bincount(points) - 1
    company = _chance_company(points, inputs)
    judged = (company < _CROWDED) & ~_measured_again(points, target)
    # A Poisson count that is at least one exceeds one by about half its rate.
    expected = max(company[judged].sum() / 2, _near_misses(points, inputs, judged))
    return judged & (extra > 0) & _too_many(extra[judged], expected)


def _few_points(sizes: np.ndarray) -> bool:
    return bool(len(sizes) < _FEW_POINTS and sizes.mean() >= _MANY_ROWS)


def _measured_again(points: np.ndarray, target: Ranked) -> np.ndarray:
    """Which points recur by design, such as a shop with its fixed attributes, whose columns are dependent."""
    sizes = np.bincount(points)
    if _few_points(sizes):
        return np.ones(len(sizes), bool)
    observations = dense_codes(points, target.codes)
    # Each observation counts at most twice, or a label that was oversampled would look like many.
    votes = np.minimum(np.bincount(observations), 2 if target.codes.max() >= _FEW_TARGETS else len(points))
    at_point = points[_examples(observations)]
    majority = np.zeros(len(sizes), np.intp)
    np.maximum.at(majority, at_point, votes)
    return np.bincount(at_point, votes) - majority >= _DISSENT


def _same_observation(
    points: np.ndarray, observations: np.ndarray, inputs: list[Ranked], target: Ranked, values: np.ndarray
) -> np.ndarray:
    """Which observations hold copies, although their inputs alone may well coincide."""
    sizes = np.bincount(points)
    at_point = points[_examples(observations)]
    values = values / np.abs(values).max()
    deviations = values - (np.bincount(points, values) / sizes)[points]
    noise = np.sqrt(deviations @ deviations / (len(points) - len(sizes)))
    # Targets agree more often at one point than across the table, by as much as they vary less there.
    narrowing = max(noise / (values.std() + 1e-300), 0.01)
    agreement = np.minimum(_shares(observations, target) / narrowing, 1)
    company = _chance_company(points, inputs)
    looked_up = (np.bincount(at_point) == 1) & ((company >= _LOOKUP_ROWS - 1) | _few_points(sizes))
    company = np.maximum(company, sizes - 1)[at_point] * agreement
    judged = (company < _CROWDED) & ~looked_up[at_point]
    extra = np.bincount(observations) - 1
    return judged & (extra > 0) & _too_many(extra[judged], company[judged].sum() / 2)
