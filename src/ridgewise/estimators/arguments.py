"""Checks of the arguments that only `KernelRidge` and `KernelRidgeCV` take."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array

from ridgewise.kernels.mapped import dense


def landmarks_like(landmarks: Any, X: Any) -> Any:
    """The name of a way to choose landmarks, or the user's points in the layout of X."""
    if isinstance(landmarks, str):
        return landmarks
    points = check_array(landmarks, "csr", dtype=np.float64, copy=True, input_name="landmarks")
    if points.shape[1] != X.shape[1]:
        raise ValueError(f"landmarks has {points.shape[1]} features, but X has {X.shape[1]}.")
    return sparse.csr_array(points) if sparse.issparse(X) else dense(points)


def alpha_by_output(given: Any, outputs: int) -> np.ndarray:
    alpha = np.array(given, np.float64).ravel()
    if len(alpha) not in (1, outputs):
        raise ValueError(
            f"alpha has {len(alpha)} values, but y has {outputs} outputs: give one, or one each."
        )
    if not (np.isfinite(alpha) & (alpha >= 0)).all():
        raise ValueError(f"alpha must be finite and not negative, but it is {given!r}.")
    return np.full(outputs, alpha)


def checked_candidates(given: Any) -> np.ndarray:
    alphas = np.array(given, np.float64, ndmin=1)
    if alphas.ndim != 1 or not len(alphas) or not (np.isfinite(alphas) & (alphas > 0)).all():
        raise ValueError(f"alphas must list one or more finite, positive numbers, but it is {given!r}.")
    return alphas


def checked_diagonal(diagonal: Any, rows: int, precomputed: bool) -> np.ndarray | None:
    if (diagonal is None) == precomputed:
        raise ValueError("diagonal=, each row's k(z, z), is needed with a precomputed kernel, and only then.")
    if diagonal is None:
        return None
    values = np.asarray(diagonal, np.float64)
    if values.shape not in ((), (rows,)) or not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError(f"diagonal must hold {rows} finite values that are not negative.")
    return np.full(rows, values)


def check_gram_matrix(K: Any, approximation: str | None) -> None:
    if approximation is not None:
        raise ValueError("An approximation needs the points themselves, not a precomputed kernel.")
    if K.shape[0] != K.shape[1]:
        raise ValueError(f"A precomputed kernel must be a square matrix, but X has shape {K.shape}.")
    probe = np.cos(np.arange(K.shape[0]) ** 2)
    image = K @ probe
    if np.abs(image - probe @ K).max() > 1e-4 * max(np.abs(image).max(), np.abs(K.diagonal()).max()):
        raise ValueError("A precomputed kernel must be symmetric: pass K(X, X) for the training rows.")
