"""Kernels and splitters, which a model file holds as the arguments of their public constructors.

These are the only classes that a file can name. A name, once released, keeps its meaning.
"""

import inspect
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
    **_named("", __name__, "UnsavedSplitter"),
    **_named(
        "kernels.",
        "ridgewise.kernels",
        "AdditiveChi2 Chi2 Constant Cosine Encoded Gaussian Laplacian Linear Matern Periodic Polynomial "
        "Product Projected Rescaled SameLevel Sigmoid Subset Sum Tanimoto Warped",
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


def construct(name: str, arguments: dict[str, Any]) -> Any:
    """An object of a class on the list."""
    return class_named(name)(**arguments)


def arguments_of(value: Any) -> dict[str, Any]:
    """What `construct` needs to make the object again."""
    arguments = {name: getattr(value, name) for name in inspect.signature(type(value)).parameters}
    # An omitted length scale means something else to an Auto estimator than one of 1.
    return arguments if getattr(value, "has_scale", True) else arguments | {"length_scale": None}


def class_named(name: str) -> type:
    """The class that a name in a file stands for."""
    if name not in CLASSES:
        raise ValueError(f"it names the class {name!r}, which this version of ridgewise does not load")
    module, attribute = CLASSES[name]
    return getattr(import_module(module), attribute)


def name_of(cls: type) -> str | None:
    """The name of exactly this class: a subclass would come back without its own behaviour."""
    candidates = (name for name, (_, attribute) in CLASSES.items() if attribute == cls.__name__)
    return next((name for name in candidates if class_named(name) is cls), None)
