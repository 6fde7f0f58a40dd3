"""scikit-learn's ways of naming a kernel, translated into kernel objects."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from ridgewise import kernels
from ridgewise.kernels.base import Opaque, Parameters, prefixed

NAMES = ("additive_chi2", "chi2", "cosine", "laplacian", "linear", "poly", "polynomial", "rbf", "sigmoid")


@dataclass(frozen=True)
class Translation:
    """A kernel, or None for a precomputed one.

    `renamed` maps a parameter of ours to the user's name for it and d(ours) / d(theirs), or to None.
    """

    kernel: kernels.Kernel | None
    renamed: dict[str, tuple[str, float] | None] = field(default_factory=dict)


def in_user_terms(gradient: Parameters, renamed: dict[str, tuple[str, float] | None]) -> Parameters:
    """A gradient in our parameters, as one in those that the user named the kernel by."""
    pairs = ((renamed.get(name, (name, 1.0)), value) for name, value in gradient.items())
    return {theirs[0]: theirs[1] * value for theirs, value in pairs if theirs is not None}


def translate(
    kernel: Any, gamma: float | None, degree: float, coef0: float, kernel_params: dict | None, features: int
) -> Translation:
    if isinstance(kernel, kernels.Kernel):
        return Translation(kernel)
    # Nobody can hold one of these without having imported its module, which is slow to import.
    theirs = sys.modules.get("sklearn.gaussian_process.kernels")
    if theirs and isinstance(kernel, theirs.Kernel):
        return _from_gaussian_process(kernel, theirs) or Translation(Opaque(function=kernel))
    if callable(kernel):
        return Translation(Opaque(function=partial(_pair_by_pair, kernel, kernel_params or {})))
    if gamma is None:
        gamma = 1.0 if kernel == "chi2" else 1 / features
    if kernel in ("rbf", "laplacian") and gamma == 0:
        return Translation(kernels.Constant(), {"constant_value": None})
    makers: dict[str, Callable[[], Translation]] = {
        "additive_chi2": lambda: Translation(kernels.AdditiveChi2()),
        "chi2": lambda: Translation(kernels.Chi2(gamma=gamma)),
        "cosine": lambda: Translation(kernels.Cosine()),
        "laplacian": lambda: _by_gamma(kernels.Laplacian(length_scale=1 / gamma), gamma, power=-1),
        "linear": lambda: Translation(kernels.Linear()),
        "polynomial": lambda: Translation(kernels.Polynomial(gamma=gamma, coef0=coef0, degree=degree)),
        "precomputed": lambda: Translation(None),
        "rbf": lambda: _by_gamma(kernels.Gaussian(length_scale=(2 * gamma) ** -0.5), gamma, power=-0.5),
        "sigmoid": lambda: Translation(kernels.Sigmoid(gamma=gamma, coef0=coef0)),
    }
    return makers["polynomial" if kernel == "poly" else kernel]()


def _by_gamma(kernel: kernels.Gaussian | kernels.Laplacian, gamma: float, power: float) -> Translation:
    return Translation(kernel, {"length_scale": ("gamma", power * kernel.length_scale / float(gamma))})


def _pair_by_pair(function: Callable[..., float], parameters: dict, X: Any, Z: Any) -> np.ndarray:
    from sklearn.metrics.pairwise import pairwise_kernels

    return pairwise_kernels(X, Z, metric=function, **parameters)


def _from_gaussian_process(kernel: Any, theirs: Any) -> Translation | None:
    """Exact types only, since a subclass may compute anything."""
    kind = type(kernel)
    if kind is theirs.RBF or (kind is theirs.Matern and kernel.nu == np.inf):
        return Translation(kernels.Gaussian(length_scale=kernel.length_scale))
    if kind is theirs.Matern and kernel.nu in (0.5, 1.5, 2.5):
        return Translation(kernels.Matern(nu=kernel.nu, length_scale=kernel.length_scale))
    if kind is theirs.ConstantKernel and kernel.constant_value >= 0:
        return Translation(kernels.Constant(constant_value=kernel.constant_value))
    if kind is theirs.WhiteKernel:
        # scikit-learn's KernelRidge always passes two sets of points, between which white noise is zero.
        return Translation(kernels.Constant(constant_value=0), {"constant_value": ("noise_level", 0.0)})
    if kind is theirs.DotProduct:
        affine = kernels.Polynomial(degree=1, coef0=kernel.sigma_0**2)
        return Translation(affine, {"coef0": ("sigma_0", 2 * kernel.sigma_0), "gamma": None})
    if kind not in (theirs.Sum, theirs.Product):
        return None
    parts, renamed = [], {"weights": None}
    for prefix in ("k1", "k2"):
        part = _from_gaussian_process(getattr(kernel, prefix), theirs)
        if part is None or part.kernel is None:
            return None
        parts.append(part.kernel)
        inner = {name: to and (f"{prefix}__{to[0]}", to[1]) for name, to in part.renamed.items()}
        renamed |= prefixed(prefix, inner)
    combination = kernels.Sum if kind is theirs.Sum else kernels.Product
    return Translation(combination(kernels=tuple(parts)), dict(renamed))
