"""Lazy predictions: an array for a Dask array, and a series or frame with the same index for a frame."""

from copy import copy
from functools import partial
from math import prod
from typing import Any

import dask
import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from ridgewise.engines.cluster.workers import on_worker, with_tiles_reused
from ridgewise.engines.threads import thread_count


def lazy_result(estimator: Any, method: str, X: Any, options: dict[str, Any]) -> Any:
    """The result of a fitted estimator's method, with the partitions of X."""
    check_is_fitted(estimator)
    if X.ndim != 2:
        raise ValueError(f"X must have two dimensions, rows and columns, but it has {X.ndim}.")
    if np.ndim(options.get("diagonal", 0)):
        raise ValueError("With a Dask collection, diagonal= must be one number for all rows.")
    # A copy, so that fitting the estimator again does not change a result that is still to be computed.
    model, empty = dask.delayed(copy(estimator), traverse=False), _empty_result(estimator, method)
    spread = _over_array if hasattr(X, "rechunk") else _over_frame

    def result(options: dict[str, Any]) -> Any:
        return spread(
            partial(with_tiles_reused, _call, method, options, empty, X.npartitions), X, model, empty
        )

    if options.get("return_std"):
        return result({}), result(options)
    return result(options)


def _empty_result(estimator: Any, method: str) -> np.ndarray:
    """The method's result for no rows."""
    if method == "novelty":
        return np.empty(0)
    if not is_classifier(estimator):
        return np.empty((0, *estimator.fit_.output_shape, *[2] * (method == "predict_interval")))
    if method == "predict":
        return estimator.classes_[:0]
    classes = len(estimator.classes_)
    return np.empty(0 if classes == 2 and method != "predict_proba" else (0, classes))


def _call(method: str, options: dict[str, Any], empty: np.ndarray, parts: int, X: Any, model: Any) -> Any:
    if not X.shape[0]:
        return empty
    # Dask already runs a partition on each of its threads.
    model = copy(model)
    model.n_jobs = 1 if on_worker() else max(1, thread_count(model.n_jobs) // parts)
    values = getattr(model, method)(X, **options)
    return values[1] if options.get("return_std") else values


def _over_array(call: Any, X: Any, model: Any, empty: np.ndarray) -> Any:
    from dask.array import blockwise

    added = dict(enumerate(empty.shape[1:], start=2))
    return blockwise(
        call,
        (0, *added),
        X.rechunk({1: -1}),
        (0, 1),
        model,
        None,
        new_axes=added,
        concatenate=True,
        meta=empty,
    )


def _over_frame(call: Any, X: Any, model: Any, empty: np.ndarray) -> Any:
    return X.map_partitions(partial(_call_on_frame, call), model, meta=_indexed(empty, X._meta.index))


def _call_on_frame(call: Any, X: Any, model: Any) -> Any:
    return _indexed(call(X, model), X.index)


def _indexed(values: np.ndarray, index: Any) -> Any:
    import pandas as pd

    if values.ndim == 1:
        return pd.Series(values, index, dtype=object if values.dtype.kind in "UO" else None)
    return pd.DataFrame(values.reshape(len(values), prod(values.shape[1:])), index)
