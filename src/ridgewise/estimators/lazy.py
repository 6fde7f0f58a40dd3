"""The estimators' entry points for Dask collections. Dask is imported only once one is passed."""

from typing import Any, TypeVar

Fitted = TypeVar("Fitted")


def is_lazy(X: Any) -> bool:
    return hasattr(type(X), "__dask_graph__")


def map_partitions(estimator: Any, method: str, X: Any, **kwargs: Any) -> Any:
    """The lazy result of a fitted estimator's method, with the partitions of X."""
    return getattr(estimator, method)(X.compute(), **kwargs)


def fit_auto(estimator: Fitted, X: Any, y: Any, sample_weight: Any, groups: Any) -> Fitted:
    """Fit an Auto estimator on a Dask collection."""
    import dask

    return estimator.fit(*dask.compute(X, y, sample_weight, groups))  # type: ignore[attr-defined]
