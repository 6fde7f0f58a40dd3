"""Operators of a single formula, with their coordinates resident on the device."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch

from ridgewise.engines.elementary import ElementaryOperator, LinearOperator, Pull
from ridgewise.engines.operator import add_parameters
from ridgewise.engines.stationary import StationaryOperator
from ridgewise.engines.tiles import Index
from ridgewise.engines.torch.operator import DeviceOperator
from ridgewise.engines.torch.resources import DeviceResources, download
from ridgewise.engines.weights import Weights
from ridgewise.kernels.base import Parameters
from ridgewise.kernels.pairings import DOT, SQUARED_DISTANCE

if TYPE_CHECKING:
    from ridgewise.engines.torch.fused import Fused

# A fused product evaluates the kernel once for each output, so more outputs share stored tiles.
_FUSED_OUTPUTS = 3


class DeviceElementary(ElementaryOperator, DeviceOperator):
    """`sides` are `A` and `B` on the device."""

    engine: DeviceResources
    scale: np.ndarray | None = None

    def __init__(self, engine: DeviceResources, kernel: Any, X: np.ndarray, dtype: np.dtype) -> None:
        super().__init__(engine, kernel, X, dtype)
        self.sides = (self._resident(self.B),) * 2

    def _resident(self, coordinates: np.ndarray) -> torch.Tensor:
        precision = np.float64 if self.kernel.pairing is DOT else self.dtype
        return self.engine.upload(coordinates, precision)

    def cross(self, X: Any) -> Self:
        other = super().cross(X)
        other.sides = self._resident(other.A), self.sides[1]
        return other

    def swap_sides(self) -> None:
        super().swap_sides()
        self.sides = self.sides[1], self.sides[0]

    def _points(self, rows: Index, columns: Index) -> list[torch.Tensor]:
        return [
            side[index if isinstance(index, slice) else self.engine.upload(index, np.int64)]
            for side, index in zip(self.sides, (rows, columns), strict=True)
        ]

    def _statistic(self, A: torch.Tensor, B: torch.Tensor) -> torch.Tensor:
        return self.kernel.pairing.statistic(A, B, self.scale)

    def device_tile(self, rows: Index, columns: Index) -> torch.Tensor:
        return self.kernel.profile(self._statistic(*self._points(rows, columns)))[0].double()

    def weighted_slopes(
        self, A: torch.Tensor, B: torch.Tensor, W: torch.Tensor
    ) -> tuple[torch.Tensor, Parameters, torch.Tensor]:
        """`sum(W * K)`, its derivatives in the profile's parameters, and `W * slope`, which may reuse W."""
        statistic = self._statistic(A, B)
        value, slope = self.kernel.profile(statistic)
        derivatives = self.kernel.profile_derivatives(statistic)
        parameters = {name: (W * derivative).sum() for name, derivative in derivatives.items()}
        # At zero distance nothing pulls, and a slope's pole would not cancel out exactly.
        pulled = W * slope * (statistic > 0) if self.kernel.pairing is SQUARED_DISTANCE else W * slope
        return (W * value).sum(), parameters, pulled

    def device_pull(self, weights: torch.Tensor, A: torch.Tensor, B: torch.Tensor) -> torch.Tensor:
        """The gradient of `sum(weights * statistic)` in the points `A`."""
        if self.kernel.pairing is DOT:
            return weights @ B
        return torch.stack(self.kernel.pairing.pulls(weights, A, B, self.scale), dim=-1)

    def pull_all(self, weights: Weights) -> Pull:
        engine, features = self.engine, self.B.shape[1]
        factored = (
            None if weights.right is None else (engine.upload(weights.left), engine.upload(weights.right))
        )
        in_rows, in_columns = (engine.zeros(count, features) for count in self.shape)
        total, parameters = engine.zeros(), {}  # type: ignore[var-annotated]
        for rows, columns, mirror in self.device_tiles():
            if factored is None:
                W = engine.upload(weights.left[rows, columns]) * (1 + mirror)
            else:
                W = factored[0][rows] * (1 + mirror) @ factored[1][columns].T
            for factor in weights.factors:
                if isinstance(factor, DeviceOperator):
                    W *= factor.device_tile(rows, columns)
                else:
                    W *= engine.upload(factor.tile(rows, columns))
            A, B = self._points(rows, columns)
            value, derivatives, pulled = self.weighted_slopes(A, B, W)
            total, parameters = total + value, add_parameters(parameters, derivatives)
            in_rows[rows] += self.device_pull(pulled, A, B)
            in_columns[columns] += self.device_pull(pulled.T, B, A)
        parameters = {name: float(derivative) for name, derivative in parameters.items()}
        return Pull(float(total), parameters, download(in_rows), download(in_columns))


class DeviceLinear(DeviceElementary, LinearOperator):
    """Its product never forms a tile, and takes the host less time than a transfer would."""


class DeviceStationary(DeviceElementary, StationaryOperator):
    def _fused(self) -> "Fused | None":
        if not (self.engine.has_triton and self.engine.compiles(self.work)):
            return None
        from ridgewise.engines.torch.fused import Fused

        return Fused(self.kernel, None if self.scale is None else self.engine.upload(self.scale))

    def device_tile(self, rows: Index, columns: Index) -> torch.Tensor:
        fused = self._fused()
        return fused.values(*self._points(rows, columns)) if fused else super().device_tile(rows, columns)

    def product(self, V: np.ndarray) -> np.ndarray:
        fused = self._fused() if V.shape[1] <= _FUSED_OUTPUTS else None
        if fused is None:
            return super().product(V)
        vectors, room = self.engine.upload(V.T, self.dtype), 8 * self.engine.tile_entries
        return download(torch.stack([fused.product(*self.sides, vector, room) for vector in vectors], dim=1))

    def normal_product(self, V: np.ndarray, weights: np.ndarray, Y: np.ndarray | None = None) -> np.ndarray:
        # The host's compiled pass comes first among the bases, and would leave the device idle.
        return DeviceOperator.normal_product(self, V, weights, Y)

    def weighted_slopes(
        self, A: torch.Tensor, B: torch.Tensor, W: torch.Tensor
    ) -> tuple[torch.Tensor, Parameters, torch.Tensor]:
        fused = self._fused()
        return (fused.weigh_slopes(A, B, W), {}, W) if fused else super().weighted_slopes(A, B, W)

    def device_pull(self, weights: torch.Tensor, A: torch.Tensor, B: torch.Tensor) -> torch.Tensor:
        if not self.multiplies_out:
            return super().device_pull(weights, A, B)
        return 2 * (weights.sum(dim=1, keepdim=True) * A - weights @ B.double())
