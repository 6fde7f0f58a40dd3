"""The estimators' entry points for Dask collections. Dask is imported only once one is passed."""

from typing import TYPE_CHECKING, Any, TypeVar

from ridgewise.engines import Engine

if TYPE_CHECKING:
    from ridgewise.estimators.lazy_data import LazyData
    from ridgewise.estimators.lazy_rows import LazyRows

Fitted = TypeVar("Fitted")

# An Auto fit in memory peaks at about this many times the size of its table.
WORKING_COPIES = 10
_LAZY_DATA = "ridgewise.estimators.lazy_data"


def is_lazy(X: Any) -> bool:
    return type(X).__module__.startswith(("dask.array", "dask.dataframe", _LAZY_DATA))


def training_data(X: Any, y: Any, sample_weight: Any, groups: Any = None) -> "LazyData":
    """X may be a `LazyData` already, which holds the other arguments too."""
    import ridgewise.engines.cluster  # noqa: F401  (names the extra, if Dask came without `distributed`)
    from ridgewise.estimators.lazy_data import LazyData

    return X if isinstance(X, LazyData) else LazyData.of(X, y, sample_weight, groups)


def nystrom_rows(engine: Engine, data: "LazyData") -> "LazyRows":
    from ridgewise.estimators.lazy_rows import LazyRows

    return LazyRows(engine, data)


def map_partitions(estimator: Any, method: str, X: Any, **kwargs: Any) -> Any:
    """The lazy result of a fitted estimator's method, with the partitions of X."""
    from ridgewise.estimators.lazy_results import lazy_result

    return lazy_result(estimator, method, X, kwargs)


def fit_auto(estimator: Fitted, X: Any, y: Any, sample_weight: Any, groups: Any) -> Fitted:
    """Fit an Auto estimator on a Dask collection."""
    data = training_data(X, y, sample_weight, groups)
    from ridgewise.estimators.lazy_auto import fit_on

    fit_on(estimator, data)
    return estimator
