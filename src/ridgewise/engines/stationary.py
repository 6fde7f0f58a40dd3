"""The operator of stationary kernels: fused and compiled when the job is large enough to pay."""

from functools import reduce
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from ridgewise.engines.distances import WIDE, expanded_squared_distances, squared_distances_within
from ridgewise.engines.elementary import ElementaryOperator, Pull
from ridgewise.engines.operator import ROUNDING, Multiplier
from ridgewise.engines.profiles import PROFILE_COST, profile_values, weigh_slopes
from ridgewise.engines.resources import Resources
from ridgewise.engines.tiles import TILE_COLUMNS, spans
from ridgewise.engines.weights import LocalWeights, Tile, Weights
from ridgewise.kernels.base import Parameters
from ridgewise.kernels.pairings import SQUARED_DISTANCE
from ridgewise.kernels.profiles import PROFILES
from ridgewise.kernels.stationary import StationaryKernel

# Scaling points ahead of time rounds them by eps times their distance from the origin. Past this
# many length scales that would show in the kernel's values, so each difference is scaled instead.
_SAFE_REACH = 32.0
# Past this many length scales float32 coordinates cannot tell neighbours apart.
_SINGLE_REACH = 1e3
# Expanding |a - b|^2 halves the work, and for close points errs by eps * |a|^2. A smooth kernel
# can afford that for points up to this squared norm.
_EXPANDABLE = 48.0


class StationaryOperator(ElementaryOperator):
    """Coordinates are centred and scaled ahead of time, unless `scale` is set.

    Then they are the raw points, and `scale` multiplies each difference.
    """

    kernel: StationaryKernel

    def __init__(self, engine: Resources, kernel: StationaryKernel, X: Any, dtype: np.dtype) -> None:
        if sparse.issparse(X):
            engine.require_memory(24 * np.prod(X.shape), "A dense copy of X", "Use fewer columns.")
            X = X.toarray()
        self.scale: np.ndarray | None = None
        sample = np.sort(X[:: len(X) // 32 + 1], axis=0)
        self.origin = sample[len(sample) // 2]
        self.engine, self.kernel = engine, kernel
        self._centred = self._centre(X)
        reach = max(self._centred.max(), -self._centred.min())
        if reach > _SINGLE_REACH:
            dtype = np.dtype(np.float64)
        if reach > _SAFE_REACH and dtype == np.float64 and kernel.matrix is None:
            self.scale = kernel.axis_scale(X.shape[1])
        else:
            self.rounding = ROUNDING * max(1.0, reach / 8, self._cancelled(kernel, X, dtype) / 32)
        self._training, self.smoothness = X, kernel.smoothness
        super().__init__(engine, kernel, X, dtype)
        self._expands = kernel.pairing is SQUARED_DISTANCE and self.scale is None and self.B.shape[1] >= WIDE
        if self._expands:
            self.rounding *= 8
        factors = np.empty(0, dtype) if self.scale is None else self.scale
        self._exact_form = self._fast_form = PROFILES.index(kernel.formula), 0.0, factors
        if self.scale is None and not self._expands and kernel.smoothness > 1 and self.B.shape[1] > 2:
            self._fast_form = self._exact_form[0], _EXPANDABLE, factors
            self.rounding *= float(np.clip(np.vecdot(self.B, self.B).max() / 16, 1, _EXPANDABLE / 16))
            # Tiles get factored or stored, so they take the shortcut only where it costs no accuracy.
            self._exact_form = self._exact_form[0], 16.0 * (dtype == np.float32), factors

    def _cancelled(self, kernel: StationaryKernel, X: np.ndarray, dtype: np.dtype) -> float:
        """How large the terms of `x @ matrix` get. They set its rounding, however small their sum is."""
        if kernel.matrix is None or dtype == np.float32:
            return 0.0
        extent = np.maximum(X.max(axis=0) - self.origin, self.origin - X.min(axis=0))
        return float((extent @ np.abs(kernel.matrix)).max())

    def _centre(self, X: np.ndarray) -> np.ndarray:
        def centre(rows: np.ndarray) -> np.ndarray:
            with np.errstate(over="ignore"):
                centred = self.kernel.coordinates(rows - self.origin)
            return centred.clip(-1e150, 1e150, out=centred)

        return self.engine.by_rows(centre, X)

    def prepare(self, X: Any) -> Any:
        if self.scale is not None:
            return np.require(X, np.float64, ["C", "W"])
        centred = self._centred if X is self._training else self._centre(X)
        return np.ascontiguousarray(
            centred if self.dtype == np.float64 else centred.clip(-1e15, 1e15), self.dtype
        )

    def metric(self) -> tuple[np.ndarray, np.ndarray] | None:
        if self.scale is None and self.dtype == np.float64:
            return self.A, self.B
        return self._centred if self.symmetric else self._centre(self.X), self._centred

    def statistic(self, A: Any, B: Any) -> np.ndarray:
        if self._expands:
            return expanded_squared_distances(A, B) if A.ndim == 2 else squared_distances_within(A)
        if self.scale is None and A.ndim == 2:
            name = "sqeuclidean" if self.kernel.pairing is SQUARED_DISTANCE else "cityblock"
            return cdist(A, B, name).astype(self.dtype, copy=False)
        return self.kernel.pairing.statistic(A, B, self.scale)

    def values(self, A: Any, B: Any, work: float) -> np.ndarray:
        if self._expands:
            # BLAS does the work that grows with the features, compiled or not.
            compiled = self.engine.compiles(work / self.cost * PROFILE_COST)
            return profile_values(self.kernel, self.statistic(A, B), compiled)
        if not self.engine.compiles(work):
            return super().values(A, B, work)
        from ridgewise.engines.compiled import sweeps

        out = np.empty((*A.shape[:-1], B.shape[-2]), self.dtype)
        sweeps.blocks(self._exact_form, *_batched(A, B, out))
        return out

    @property
    def _sweeps_directly(self) -> bool:
        return not self._expands and self.engine.compiles(self.work)

    @property
    def multiplies_quickly(self) -> bool:
        return self._sweeps_directly and self.cost < 2 * PROFILE_COST

    def normal_product(self, V: np.ndarray, weights: np.ndarray, Y: np.ndarray | None = None) -> np.ndarray:
        if not self._sweeps_directly:
            return super().normal_product(V, weights, Y)
        from ridgewise.engines.compiled import sweeps

        by_output = np.array(V.T, self.dtype, order="C")

        def pull(rows: slice) -> np.ndarray:
            own, total = np.array(weights[rows]), np.zeros(V.shape)
            errors = np.zeros((len(own), V.shape[1])) if Y is None else np.array(-Y[rows], order="C")
            sweeps.normal_product(self._fast_form, self.A[rows], self.B, by_output, own, errors, total)
            return total

        return reduce(np.add, self.engine.map(pull, spans(self.shape[0], 4096)))

    def multiplier(self, V: np.ndarray) -> Multiplier:
        if not self._sweeps_directly:
            return super().multiplier(V)
        from ridgewise.engines.compiled import sweeps

        outputs = V.shape[1]
        by_output = np.array(V.T, self.dtype, order="C")
        padded = np.zeros((len(V) + 3 if self.symmetric else 0, outputs), self.dtype)
        if self.symmetric:
            padded[: len(V)] = V
        unused = np.empty((0, 0), self.dtype)

        def multiply(rows: slice) -> tuple[np.ndarray, np.ndarray]:
            A = self.A[rows]
            own, mirrored = np.zeros((len(A), outputs)), np.zeros((rows.start * self.symmetric, outputs))
            common = self._fast_form, A
            if self.symmetric:
                sweeps.product(*common, self.B[: rows.start], by_output, padded[rows.start :], own, mirrored)
                sweeps.product(*common, A, by_output[:, rows].copy(), unused, own, mirrored)
            else:
                sweeps.product(*common, self.B, by_output, unused, own, mirrored)
            return own, mirrored

        return multiply

    @property
    def multiplies_out(self) -> bool:
        """Whether `weights * (a - b)` can be: it cancels for far points, and under a rough kernel's pole.

        float32 only steers the tuner, which can spare those digits.
        """
        steady = self.dtype == np.float32 or (self.scale is None and self.smoothness > 1)
        return self.kernel.pairing is SQUARED_DISTANCE and steady

    def pull(self, A: np.ndarray, B: np.ndarray, weights: Tile, work: float) -> Pull:
        if self._expands and A.ndim == 2:
            return self._multiplied_out(A, B, weights, self._compiles_slopes(work))
        if not self.engine.compiles(3 * work):
            if self.multiplies_out and A.ndim == 2:
                return self._multiplied_out(A, B, weights, compiled=False)
            return super().pull(A, B, weights, work)
        from ridgewise.engines.compiled import sweeps

        rows, columns = np.zeros(A.shape), np.zeros(B.shape)
        value = sweeps.contract(self._exact_form, *_batched(A, B, *weights, rows, columns))
        if self.kernel.pairing is SQUARED_DISTANCE:
            factor = 2.0 if self.scale is None else 2 * self.scale
            return Pull(value, {}, rows * factor, columns * -factor)
        return Pull(value, {}, rows, -columns)

    def _multiplied_out(self, A: np.ndarray, B: np.ndarray, weights: Tile, compiled: bool) -> Pull:
        """`pull` by matrix products."""
        pulled = self.statistic(A, B)
        value = weigh_slopes(self.kernel, pulled, weights.dense(), compiled)
        return Pull(value, {}, _pull_towards(pulled, A, B), _pull_towards(pulled.T, B, A))

    def row_slopes(self, weights: Weights | LocalWeights) -> np.ndarray:
        if not self._expands or self.symmetric or self.on_device or isinstance(weights, LocalWeights):
            return super().row_slopes(weights)
        compiled = self._compiles_slopes(self.work)

        def of_stripe(rows: slice) -> np.ndarray:
            A, total = self.A[rows], np.zeros(self.A[rows].shape)
            for columns, _ in self.tiles_of(rows, 2 * TILE_COLUMNS):
                pulled = self.statistic(A, self.B[columns])
                weigh_slopes(self.kernel, pulled, weights.tile(rows, columns, self.dtype).dense(), compiled)
                total += _pull_towards(pulled, A, self.B[columns])
            return self.pullback(self.X[rows], total)[1]

        return np.vstack(list(self.engine.map(of_stripe, self.stripes())))

    def _compiles_slopes(self, work: float) -> bool:
        """Whether the profile is compiled, in a job whose distances BLAS finds."""
        return self.engine.compiles(3 * work / self.cost * PROFILE_COST)

    def pairing_pull(self, weights: np.ndarray, A: np.ndarray, B: np.ndarray) -> np.ndarray:
        return self.kernel.pairing.pull(weights, A, B, self.scale)

    def pullback(self, X: Any, gradient: np.ndarray) -> tuple[Parameters, np.ndarray]:
        return self.kernel.pullback(X - self.origin, gradient)


def _pull_towards(pulled: np.ndarray, A: np.ndarray, B: np.ndarray) -> np.ndarray:
    """For each row a, `2 * sum(pulled * (a - b))` over the rows b."""
    return 2 * (pulled.sum(axis=1)[:, None] * A - pulled @ B)


def _batched(*arrays: np.ndarray) -> list[np.ndarray]:
    return [array if array.ndim == 3 else array[None] for array in arrays]
