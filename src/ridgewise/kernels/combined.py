"""Weighted sums and products of kernels. The parts are named `k1`, `k2`, ... in parameters."""

from dataclasses import dataclass
from math import prod
from typing import Any, Self

import numpy as np

from ridgewise.kernels.base import Kernel, Parameters, has_tensor
from ridgewise.kernels.nonstationary import Constant


@dataclass(frozen=True, kw_only=True, eq=False)
class Combination(Kernel):
    kernels: tuple[Kernel, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "kernels", tuple(self.kernels))
        if not self.kernels or not all(isinstance(kernel, Kernel) for kernel in self.kernels):
            raise TypeError(f"{type(self).__name__} takes one or more kernels, not {self.kernels!r}.")

    def parts(self) -> dict[str, Kernel]:
        return {f"k{number}": kernel for number, kernel in enumerate(self.kernels, start=1)}

    def _replace(self, changes: Parameters) -> Self:
        kernels = tuple(changes.pop(name, part) for name, part in self.parts().items())
        return super()._replace({"kernels": kernels} | changes)


@dataclass(frozen=True, kw_only=True, eq=False)
class Sum(Combination):
    """`sum(weight * kernel)`. The weights default to 1, and cannot be negative."""

    weights: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.weights is None:
            object.__setattr__(self, "weights", np.ones(len(self.kernels)))
        self._freeze("weights", (1,), least=0)
        if len(self.weights) != len(self.kernels):
            raise ValueError(f"Sum has {len(self.kernels)} kernels but {len(self.weights)} weights.")

    def evaluate(self, X: np.ndarray, Z: np.ndarray) -> np.ndarray:
        return np.tensordot(self.weights, [kernel.evaluate(X, Z) for kernel in self.kernels], 1)


@dataclass(frozen=True, kw_only=True, eq=False)
class Product(Combination):
    """The product of kernels."""

    def evaluate(self, X: np.ndarray, Z: np.ndarray) -> np.ndarray:
        first, *rest = (kernel.evaluate(X, Z) for kernel in self.kernels)
        return prod(rest, start=first)


def _as_sum(term: Kernel | float) -> Sum:
    if isinstance(term, Sum):
        return term
    return Sum(kernels=(term if isinstance(term, Kernel) else Constant(constant_value=term),))


def _weights(terms: Sum) -> list[Any]:
    """One by one, and still tensors where they were given so."""
    given = terms.given("weights")
    return [given[number] for number in range(len(given))]


def add(kernel: Kernel, other: Kernel | float) -> Sum:
    left, right = _as_sum(kernel), _as_sum(other)
    return Sum(kernels=left.kernels + right.kernels, weights=_weights(left) + _weights(right))


def multiply(kernel: Kernel, other: Kernel | float) -> Kernel:
    if not isinstance(other, Kernel):
        terms = _as_sum(kernel)
        if not has_tensor([terms.given("weights"), other]):
            return terms.with_params(weights=terms.weights * other)
        # A tensor that needs no arithmetic is kept itself, so that the kernel follows its updates.
        weights = [other if isinstance(w, float) and w == 1 else other * w for w in _weights(terms)]
        return terms.with_params(weights=weights)
    left, right = (side.kernels if isinstance(side, Product) else (side,) for side in (kernel, other))
    return Product(kernels=left + right)
