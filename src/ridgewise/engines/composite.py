"""Operators of kernels that are made of other kernels, or of a user's function."""

from abc import abstractmethod
from collections.abc import Callable
from copy import copy
from math import prod
from typing import Any, Self

import numpy as np
from scipy import sparse

from ridgewise.engines.forwarding import ForwardingOperator
from ridgewise.engines.operator import Gradient, KernelOperator, Multiplier, add_parameters
from ridgewise.engines.resources import Resources
from ridgewise.engines.tiles import Index, spans
from ridgewise.engines.weights import LocalWeights, Weights
from ridgewise.kernels import Sum
from ridgewise.kernels.base import Mapped, Opaque, Parameters, prefixed
from ridgewise.kernels.mapped import dense


class _Composite(KernelOperator):
    def __init__(self, kernel: Any, parts: list[KernelOperator]) -> None:
        self.kernel, self.parts = kernel, parts
        self.engine, self.shape, self.symmetric = parts[0].engine, parts[0].shape, parts[0].symmetric
        self.dtype = np.result_type(*(part.dtype for part in parts))
        self.positive_semidefinite = kernel.positive_semidefinite
        self.cost = sum(part.cost for part in parts)
        self.smoothness = self._smoothness()
        self.rounding = sum(part.rounding for part in parts)

    def _smoothness(self) -> float:
        return min(part.smoothness for part in self.parts)

    def with_parts(self, parts: list[KernelOperator]) -> Self:
        """The same combination of other operators."""
        other = copy(self)
        _Composite.__init__(other, self.kernel, parts)
        return other

    @abstractmethod
    def combine(self, of_part: Callable[[KernelOperator], np.ndarray]) -> np.ndarray:
        """Put together some array of kernel values from the parts' arrays, which it may overwrite."""

    def cross(self, X: Any) -> Self:
        return self.with_parts([part.cross(X) for part in self.parts])

    def swap_sides(self) -> None:
        self.parts = [part.transposed() for part in self.parts]

    def astype(self, dtype: Any) -> Self:
        parts = [part.astype(dtype) for part in self.parts]
        # If one part must stay in float64 all do, or solvers would trust digits that the others lack.
        mixed = len({part.dtype for part in parts}) > 1
        return self.with_parts([part.astype(np.float64) for part in self.parts] if mixed else parts)

    def tile(self, rows: Index, columns: Index) -> np.ndarray:
        return self.combine(lambda part: part.tile(rows, columns))

    def diagonal(self) -> np.ndarray:
        return self.combine(lambda part: part.diagonal())

    def local_blocks(self, rows: Index, neighbours: np.ndarray) -> np.ndarray:
        return self.combine(lambda part: part.local_blocks(rows, neighbours))

    def _metric_weights(self) -> Any:
        return np.ones(len(self.parts))

    def metric(self) -> tuple[np.ndarray, np.ndarray] | None:
        pairs = list(zip(self.parts, self._metric_weights(), strict=True))
        metrics = [(own, weight) for part, weight in pairs if (own := part.metric()) is not None]
        if metrics:
            metrics += [(own, weight) for part, weight in pairs if (own := part.separation()) is not None]
        if len(metrics) < 2:
            return metrics[0][0] if metrics else None
        rows, columns = (
            np.hstack([metric[side] * np.sqrt(weight) for metric, weight in metrics]) for side in (0, 1)
        )
        return rows, columns

    def _merge(self, gradients: list[Gradient], weights: Any, value: float) -> Gradient:
        parameters: Parameters = {}
        for name, gradient, weight in zip(self.kernel.parts(), gradients, weights, strict=True):
            parameters |= prefixed(name, {key: weight * each for key, each in gradient.parameters.items()})
        if not all(gradient.rows.size for gradient in gradients):
            return Gradient.in_parameters(self.shape, value, parameters)
        rows = np.tensordot(weights, [each.rows for each in gradients], 1)
        columns = np.tensordot(weights, [each.columns for each in gradients], 1)
        return Gradient(value, parameters, rows, columns)


class SumOperator(_Composite):
    kernel: Sum

    def combine(self, of_part: Callable[[KernelOperator], np.ndarray]) -> np.ndarray:
        total = None
        for part, weight in zip(self.parts, self.kernel.weights.tolist(), strict=True):
            own = of_part(part)
            if weight != 1:
                own *= weight
            if total is None:
                total = own
            elif total.dtype == own.dtype:
                total += own
            else:  # in the finer precision
                total = total + own
        assert total is not None
        return total

    def _smoothness(self) -> float:
        # A faint rough term acts like more ridge, and leaves the kernel as smooth as it was.
        pairs = zip(self.parts, self.kernel.weights, strict=True)
        return min(part.smoothness for part, weight in pairs if weight >= 0.1 * self.kernel.weights.max())

    def _metric_weights(self) -> Any:
        return self.kernel.weights

    @property
    def product_cost(self) -> float:
        return sum(part.product_cost for part in self.parts)

    @property
    def multiplies_quickly(self) -> bool:
        return all(part.multiplies_quickly for part in self.parts)

    def coarsened(self, cut: float) -> Self:
        total = max(self.kernel.weights.sum(), np.finfo(np.float64).tiny ** 0.5)
        return self.with_parts([part.coarsened(cut / total) for part in self.parts])

    def product(self, V: np.ndarray) -> np.ndarray:
        return self.combine(lambda part: part.product(V))

    def multiplier(self, V: np.ndarray) -> Multiplier:
        multipliers = [part.multiplier(V) for part in self.parts]

        def multiply(rows: slice) -> tuple[np.ndarray, np.ndarray]:
            own, mirrored = zip(*(each(rows) for each in multipliers), strict=True)
            return np.tensordot(self.kernel.weights, own, 1), np.tensordot(self.kernel.weights, mirrored, 1)

        return multiply

    def normal_product(self, V: np.ndarray, weights: np.ndarray, Y: np.ndarray | None = None) -> np.ndarray:
        if len(self.parts) == 1:
            scale = self.kernel.weights.item()
            return scale * self.parts[0].normal_product(scale * V, weights, Y)
        if self.on_device or not self.multiplies_quickly:
            return super().normal_product(V, weights, Y)
        errors = self.product(V) if Y is None else self.product(V) - Y
        return self.transposed().product(weights[:, None] * errors)

    def contract(self, weights: Weights | LocalWeights) -> Gradient:
        gradients = [part.contract(weights) for part in self.parts]
        values = np.array([gradient.value for gradient in gradients])
        merged = self._merge(gradients, self.kernel.weights, values @ self.kernel.weights)
        merged.parameters["weights"] = values
        return merged

    def row_slopes(self, weights: Weights | LocalWeights) -> np.ndarray:
        return self.combine(lambda part: part.row_slopes(weights))


class ProductOperator(_Composite):
    def combine(self, of_part: Callable[[KernelOperator], np.ndarray]) -> np.ndarray:
        return prod(map(of_part, self.parts[1:]), start=of_part(self.parts[0]))

    def contract(self, weights: Weights | LocalWeights) -> Gradient:
        gradients = []
        for part in self.parts:
            by_others = weights
            for other in self.parts:
                by_others = by_others if other is part else by_others.times(other)
            gradients.append(part.contract(by_others))
        return self._merge(gradients, np.ones(len(gradients)), gradients[0].value)


class MappedOperator(ForwardingOperator):
    """`inner` has the mapped points; `X` and `Z` are the row and column points as they were given."""

    def __init__(self, kernel: Mapped, X: Any, inner: KernelOperator) -> None:
        super().__init__(inner)
        self.kernel = kernel
        self.X = self.Z = X

    def around(self, inner: KernelOperator) -> Self:
        return type(self)(self.kernel, self.Z, inner)

    def cross(self, X: Any) -> Self:
        other = self.around(self.inner.cross(self.engine.by_rows(self.kernel.transform, X)))
        other.X = X
        return other

    def swap_sides(self) -> None:
        super().swap_sides()
        self.X, self.Z = self.Z, self.X

    def contract(self, weights: Weights | LocalWeights) -> Gradient:
        inner = self.inner.contract(weights)
        within: Parameters = {}
        for name in self.kernel.parts():  # none, where the inner kernel is fixed by the formula
            within |= prefixed(name, inner.parameters)
        if sparse.issparse(self.kernel.transform(self.Z[:1])):  # no map with parameters keeps points sparse
            return Gradient.in_parameters(self.shape, inner.value, within)
        by_rows, rows = self.kernel.pullback(dense(self.X), inner.rows)
        by_columns, columns = self.kernel.pullback(dense(self.Z), inner.columns)
        return Gradient(inner.value, add_parameters(by_rows, by_columns) | within, rows, columns)

    def row_slopes(self, weights: Weights | LocalWeights) -> np.ndarray:
        in_mapped = self.inner.row_slopes(weights)
        return self.kernel.pullback(dense(self.X), in_mapped)[1]


class OpaqueOperator(KernelOperator):
    """A user's function. It need not be thread-safe, so it only ever runs on the caller's thread."""

    def __init__(self, engine: Resources, kernel: Opaque, X: Any) -> None:
        self.engine, self.kernel, self.X, self.Z = copy(engine), kernel, X, X
        self.engine.threads = 1
        self.shape, self.symmetric, self.dtype = (X.shape[0], X.shape[0]), True, np.dtype(np.float64)
        self.positive_semidefinite, self.cost = False, 1e3

    def cross(self, X: Any) -> Self:
        other = copy(self)
        other.X, other.shape, other.symmetric = X, (X.shape[0], self.shape[1]), False
        return other

    def swap_sides(self) -> None:
        self.X, self.Z = self.Z, self.X

    def tile(self, rows: Index, columns: Index) -> np.ndarray:
        return np.array(self.kernel.evaluate(self.X[rows], self.Z[columns]))

    def diagonal(self) -> np.ndarray:
        points = (self.X[row] for row in spans(self.shape[0], 1))
        return np.array([self.kernel.evaluate(point, point).item() for point in points])
