"""Many-level categories as shrunken target means, with no row encoded from its own target.

scikit-learn's TargetEncoder takes neither weights, several numeric outputs nor an order in time.
"""

from dataclasses import dataclass

import numpy as np

_FOLDS = 10
_MAX_WIDTH = 4


@dataclass(frozen=True)
class Training:
    """The rows being fitted: `weights` are positive with mean 1, and `groups` are codes from 0."""

    y: np.ndarray | None
    weights: np.ndarray
    groups: np.ndarray | None
    ordered: bool
    seed: int


def encode_by_target(codes: np.ndarray, training: Training) -> tuple[np.ndarray, np.ndarray]:
    """Vectors for new rows (levels, width) and for the training rows (n, width); width may be 0."""
    assert training.y is not None
    weights = training.weights
    y = _main_directions(_standardised(training.y, weights), codes, weights)
    # With the weight as last column, one sum gives a mean's numerator and denominator.
    terms = np.column_stack([y * weights[:, None], weights])
    totals = _sum_by(codes, terms)
    prior_rows = _prior_rows(y, codes, weights, totals)

    def effect(level: np.ndarray, overall: np.ndarray) -> np.ndarray:
        mean = overall[..., :-1] / np.maximum(overall[..., -1:], 1e-12)
        return (level[:, :-1] - level[:, -1:] * mean) / (level[:, -1:] + prior_rows)

    vectors = effect(totals, totals.sum(axis=0))
    honest = effect(*(_earlier_rows if training.ordered else _other_folds)(codes, terms, training))
    # Nothing is left when, for one, each level belongs to a single group.
    useful = np.abs(honest).max(axis=0) > 1e-8
    scale = np.sqrt(np.maximum(totals[:, -1] @ vectors**2, weights @ honest**2) / weights.sum())[useful]
    return vectors[:, useful] / scale, honest[:, useful] / scale


def _standardised(y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    y = y[:, y.max(axis=0) > y.min(axis=0)]
    y = y / np.abs(y).max(axis=0)
    y = y - np.average(y, axis=0, weights=weights) if y.size else y
    return y / np.sqrt(weights @ y**2 / weights.sum())


def _main_directions(y: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Project many outputs on the few directions in which the levels differ most."""
    if y.shape[1] < 2:
        return y
    sums = _sum_by(codes, y * weights[:, None]) / np.sqrt(np.bincount(codes, weights) + 1)[:, None]
    _, strengths, directions = np.linalg.svd(sums, full_matrices=False)
    directions = directions[strengths > 1e-6 * strengths[0]][:_MAX_WIDTH]
    # A fixed sign, so that rounding cannot flip a column.
    return y @ (directions.T * np.where(directions[:, 0] < 0, -1, 1))


def _prior_rows(y: np.ndarray, codes: np.ndarray, weights: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Variance within levels over variance between them: the rows' worth of shrinkage that is best."""
    sizes = totals[:, -1]
    means = totals[:, :-1] / sizes[:, None]
    within = weights @ (y - means[codes]) ** 2 / max(len(y) - len(sizes), 1)
    between = (sizes @ means**2 - (len(sizes) - 1) * within) / len(y)
    return np.clip(within / np.maximum(between, 1e-12), 0.1, 100.0)


def _sum_by(codes: np.ndarray, terms: np.ndarray, size: int = 0) -> np.ndarray:
    return np.column_stack([np.bincount(codes, column, minlength=size) for column in terms.T])


def _other_folds(codes: np.ndarray, terms: np.ndarray, training: Training) -> tuple[np.ndarray, np.ndarray]:
    """For each row, sums over the other folds: of its level, and of all levels."""
    units = np.arange(len(codes)) if training.groups is None else training.groups
    folds = (np.random.default_rng(training.seed).permutation(units.max() + 1) % _FOLDS)[units]
    levels = int(codes.max()) + 1
    sums = _sum_by(folds * levels + codes, terms, _FOLDS * levels).reshape(_FOLDS, levels, -1)
    others = sums.sum(axis=0) - sums
    return others[folds, codes], others.sum(axis=1)[folds]


def _earlier_rows(codes: np.ndarray, terms: np.ndarray, training: Training) -> tuple[np.ndarray, np.ndarray]:
    """For each row, sums over the earlier rows of other groups: of its level, and of all levels."""
    level, overall = _sum_before(codes, terms), np.cumsum(terms, axis=0) - terms
    if training.groups is not None:
        level -= _sum_before(training.groups * (int(codes.max()) + 1) + codes, terms)
        overall -= _sum_before(training.groups, terms)
    # What the subtractions leave of an empty sum is rounding.
    level[level[:, -1] < 1e-6] = 0
    return level, overall


def _sum_before(keys: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """For each row, the sum of `terms` over the earlier rows with the same key."""
    order = np.argsort(keys, kind="stable")
    running = np.cumsum(terms[order], axis=0) - terms[order]
    sums = np.empty_like(terms)
    sums[order] = running - running[np.searchsorted(keys[order], keys[order])]
    return sums
