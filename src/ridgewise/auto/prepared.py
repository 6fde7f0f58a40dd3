"""From a table and its targets to the rows that models are solved on."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ridgewise.auto.gross_errors import GrossErrors
from ridgewise.auto.views import View
from ridgewise.engines import Engine
from ridgewise.tables.distinct import DistinctRows
from ridgewise.tables.learning import LearnedEncoding


@dataclass(frozen=True)
class Prepared:
    """`X` is `rows`, encoded. Those with gross `errors` have a guess for their target, and little weight."""

    rows: DistinctRows
    learned: LearnedEncoding
    X: np.ndarray
    errors: GrossErrors

    @classmethod
    def of(cls, engine: Engine, rows: DistinctRows, seed: int, level_codes: bool, screens: bool) -> Self:
        """Encode, and if it `screens` the targets and finds gross errors, encode again without them."""

        def encoded(rows: DistinctRows) -> tuple[LearnedEncoding, np.ndarray]:
            learned = LearnedEncoding.of_rows(rows, seed, level_codes)
            return learned, learned.cross_fitted(learned.encoding.transform(rows.table))

        learned, X = encoded(rows)
        errors = GrossErrors(np.empty(0, np.intp), rows.Y, [])
        if screens:
            errors = GrossErrors.of(engine, View.of(learned.encoding).points(X), rows.Y, seed)
        if len(errors.rows):
            rows = replace(rows, Y=errors.Y, weights=errors.distrusted(rows.weights))
            learned, X = encoded(rows)
        return cls(rows, learned, X, errors)


def class_weights(class_weight: Any, classes: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """A weight for each class, from scikit-learn's `class_weight` and the classes' total row weights."""
    if class_weight == "balanced":
        return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
    given, labels = class_weight or {}, classes.tolist()
    unknown = [label for label in given if label not in labels]
    # A fold of a cross-validation may lack a class, which scikit-learn allows if all others are named.
    if unknown and not all(label in given for label in labels):
        raise ValueError(f"class_weight names {unknown}, but the classes are {labels}. Correct its keys.")
    weights = np.array([given.get(label, 1.0) for label in labels], np.float64)
    if not (np.isfinite(weights) & (weights >= 0)).all() or not weights @ totals:
        raise ValueError(f"class_weight must be finite, not negative and not all zero, but is {given}.")
    return weights
