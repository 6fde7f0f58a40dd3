"""Checks of a fit's targets, labels, weights and seed."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_random_state, column_or_1d

# Each class is an output of the solver, and more than this is nearly always a column of identifiers.
MOST_CLASSES = 1000


def require_targets(y: Any) -> None:
    """Refuse a missing y, in the words that scikit-learn's checks look for."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")


def checked_targets(y: Any, rows: int | None = None) -> np.ndarray:
    """Finite float64 targets, (n,) or (n, outputs), in an array of their own."""
    require_targets(y)
    if np.asarray(y).dtype.kind in "mM":
        raise ValueError("y holds times or durations: convert it to numbers, such as seconds.")
    try:
        y = check_array(y, ensure_2d=False, dtype=np.float64, ensure_all_finite=False, copy=True)
    except ValueError as error:
        if "could not convert" not in str(error):
            raise
        raise ValueError(
            f"y must be numeric ({error}). For classes, use AutoKernelRidgeClassifier."
        ) from None
    bad = np.flatnonzero(~np.isfinite(y).reshape(len(y), -1).all(axis=1))
    if len(bad):
        raise ValueError(
            f"Input y contains NaN or infinity in {len(bad)} of its rows, first at position {bad[0]}. "
            "Leave those rows out, or correct their targets."
        )
    if np.abs(y).max() > 1e290:
        raise ValueError("y has values beyond 1e290, whose sums would overflow: rescale it.")
    if rows is not None and len(y) != rows:
        raise ValueError(f"Found inconsistent numbers of samples: X has {rows} rows, but y has {len(y)}.")
    return y


def checked_labels(y: Any) -> np.ndarray:
    """Class labels of one type, none of them missing, as a vector."""
    require_targets(y)
    try:
        labels = column_or_1d(_in_own_type(y), warn=True)
        missing = np.flatnonzero((labels != labels) | (labels == None))  # noqa: E711 (elementwise)
    except TypeError:  # pandas' NA has no truth value
        raise ValueError("y has missing labels: leave those rows out, or label them.") from None
    if len(missing) or (labels.dtype.kind == "f" and np.isinf(labels).any()):
        raise ValueError(
            "Input y contains NaN, infinity or missing labels: leave those rows out, or label them."
        )
    if labels.dtype.kind in "fc":
        check_classification_targets(labels)
    elif labels.dtype == object and len({isinstance(label, str) for label in set(labels)}) > 1:
        raise ValueError("y mixes text with other labels: make them all text, or all numbers.")
    return labels


def _in_own_type(y: Any) -> Any:
    """scikit-learn would make floats of pandas' nullable integers and booleans."""
    if not hasattr(y, "iloc") or y.isna().to_numpy().any():
        return y
    if y.ndim == 2:
        return _in_own_type(y.iloc[:, 0])[:, None] if y.shape[1] == 1 else y
    dtype = getattr(y.dtype, "categories", y).dtype
    own = getattr(dtype, "numpy_dtype", None)
    return y.to_numpy(own) if own is not None and own.kind in "biuf" else y.to_numpy()


def checked_classes(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each row's index into them."""
    classes, indices = np.unique(checked_labels(y), return_inverse=True)
    if len(classes) > MOST_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} classes, and the limit is {MOST_CLASSES:,}. "
            "If it holds quantities, use AutoKernelRidge."
        )
    return classes, indices


def checked_weights(sample_weight: Any, rows: int, all_zero: bool = False) -> np.ndarray:
    """One finite weight of zero or more for each row. Only one block among others may be `all_zero`."""
    if sample_weight is None:
        return np.ones(rows)
    if np.isscalar(sample_weight) or getattr(sample_weight, "ndim", 1) == 0:
        sample_weight = np.full(rows, sample_weight)
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, copy=True, input_name="sample_weight"
    )
    require_one_each("sample_weight", weights, rows)
    if weights.min() < 0:
        raise ValueError(
            f"Negative values in sample_weight, first at position {np.argmax(weights < 0)}. "
            "Weights say how much each row counts, so they must be zero or more."
        )
    if not (all_zero or weights.any()):
        raise ValueError("sample_weight is zero in every row: at least one weight must be positive.")
    return weights


def require_one_each(name: str, values: Any, rows: int) -> None:
    """Refuse an argument that is not a vector with one entry for each row."""
    if np.shape(values) != (rows,):
        raise ValueError(
            f"X has {rows} rows, but {name} has shape {np.shape(values)}: give one for each row."
        )


def checked_seed(random_state: Any) -> int:
    """One integer that stands for a `random_state` of any kind."""
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31))
