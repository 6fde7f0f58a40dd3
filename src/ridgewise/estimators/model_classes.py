"""The only classes that a model file can name. A name, once released, keeps its meaning."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any, NoReturn


@dataclass(frozen=True)
class UnsavedSplitter:
    """Stands for a `cv` that a model file cannot hold. Predicting needs none; fitting again does."""

    original: str

    def split(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ValueError(
            f"This model was fitted with a cv of type {self.original}, which a model file cannot hold. "
            "Call set_params(cv=...) before fitting it again."
        )

    get_n_splits = split


def _named(prefix: str, module: str, classes: str) -> dict[str, tuple[str, str]]:
    return {prefix + name: (module, name) for name in classes.split()}


# Name in the file -> (module, class). Modules are imported only for a file that needs them.
CLASSES = {
    **_named("", "ridgewise", "AutoKernelRidge AutoKernelRidgeClassifier KernelRidge"),
    **_named("", "ridgewise.estimators.held_out", "HeldOut"),
    **_named("", "ridgewise.estimators.named_kernels", "Translation"),
    **_named("", "ridgewise.solvers.problem", "Problem"),
    **_named("", "ridgewise.estimators.auto_intervals", "Intervals"),
    **_named("", "ridgewise.uncertainty.intervals", "Spread Scores"),
    **_named("", "ridgewise.uncertainty.probabilities", "Link"),
    **_named("", __name__, "UnsavedSplitter"),
    **_named("fits.", "ridgewise.estimators.fits.exact", "ExactFit"),
    **_named("fits.", "ridgewise.estimators.fits.local", "LocalFit"),
    **_named("fits.", "ridgewise.estimators.fits.nystrom", "NystromFit"),
    **_named("fits.", "ridgewise.estimators.fits.primal", "PrimalFit"),
    **_named("tables.", "ridgewise.tables", "Column TableEncoder"),
    **_named("tables.", "ridgewise.tables.numbers", "Scaling"),
    **_named(
        "kernels.",
        "ridgewise.kernels",
        "AdditiveChi2 Chi2 Constant Cosine Gaussian Laplacian Linear Matern Periodic Polynomial Product "
        "Sigmoid Subset Sum Warped",
    ),
    **_named("kernels.", "ridgewise.kernels.base", "Opaque"),
    **_named(
        "sklearn.kernels.",
        "sklearn.gaussian_process.kernels",
        "ConstantKernel DotProduct Exponentiation ExpSineSquared Matern PairwiseKernel Product "
        "RationalQuadratic RBF Sum WhiteKernel",
    ),
    **_named(
        "sklearn.splitters.",
        "sklearn.model_selection",
        "GroupKFold GroupShuffleSplit KFold LeaveOneGroupOut LeaveOneOut LeavePGroupsOut LeavePOut "
        "PredefinedSplit ShuffleSplit StratifiedGroupKFold StratifiedKFold StratifiedShuffleSplit "
        "TimeSeriesSplit",
    ),
}


def class_named(name: str) -> type:
    if name not in CLASSES:
        raise ValueError(f"it names the class {name!r}, which this version of ridgewise does not load")
    module, attribute = CLASSES[name]
    return getattr(import_module(module), attribute)


def name_of(cls: type) -> str | None:
    """The name of exactly this class: a subclass would come back without its own behaviour."""
    candidates = (name for name, (_, attribute) in CLASSES.items() if attribute == cls.__name__)
    return next((name for name in candidates if class_named(name) is cls), None)
