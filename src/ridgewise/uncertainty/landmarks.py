"""The posterior of a Nyström model: the rows inform what the landmarks span, and the rest keeps its prior."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ridgewise.engines import Engine, KernelOperator
from ridgewise.engines.cholesky import Cholesky, gram
from ridgewise.engines.tiles import ALL, TILE_ROWS, Index, spans
from ridgewise.kernels import Kernel
from ridgewise.solvers.direct import least_shifted, shifted_factor
from ridgewise.solvers.nystrom import Basis, NystromSolver
from ridgewise.solvers.problem import RidgeSystem
from ridgewise.uncertainty.posterior import QuadraticPosterior, above_rounding


@dataclass(frozen=True, eq=False)
class Information:
    """`Phi' W Phi`, as its lower `triangle` row by row, for the whitened features of the landmarks `kept`.

    If it comes from a sketch, `sampling` is one over the sketch's rows less one over all rows; otherwise 0.
    """

    kept: np.ndarray
    triangle: np.ndarray
    sampling: float

    @classmethod
    def of(cls, solver: NystromSolver) -> Self:
        """What the solver has computed anyway."""
        lower = np.tri(len(solver.gram), dtype=bool)
        return cls(solver.basis.kept, solver.gram[lower], 1 / solver.sketch_rows - 1 / solver.rows.count)


@dataclass(frozen=True)
class LandmarkPosterior(QuadraticPosterior):
    """`core` is the factor of the whitened features' posterior precision, `I + Phi' W Phi / alpha`."""

    basis: Basis
    core: Cholesky

    @classmethod
    def of(cls, engine: Engine, kernel: Kernel, landmarks: Any, known: Information, alpha: float) -> Self:
        """For the ridge `alpha`."""
        size, landmarks = len(known.kept), landmarks[known.kept]
        engine.require_memory(24.0 * size**2, f"The posterior of {size:,} landmarks", "Lower the rank.")
        factor = shifted_factor(RidgeSystem(engine.operator(kernel, landmarks), np.zeros(size)))
        precision = np.zeros((size, size))
        precision[np.tri(size, dtype=bool)] = known.triangle
        precision /= max(alpha, 1e-30 * precision.max(), np.finfo(np.float64).tiny)

        def factor_core() -> Cholesky:
            return least_shifted(
                lambda shift: Cholesky.of(engine, precision, 1 + shift), precision.diagonal()
            )

        core = factor_core()
        if known.sampling:
            # A sketch's inverse is too large, as a sample covariance's is, by the degrees of freedom it lost.
            precision /= 1 - known.sampling * (size - core.inverse_diagonal().sum())
            core = factor_core()
        return cls(Basis(kernel, landmarks, factor, known.kept), core)

    def _features(self, test: KernelOperator, rows: Index = ALL) -> tuple[np.ndarray, np.ndarray]:
        """Roots of the covariance that the landmarks span: before the rows are seen, and after."""
        spanned = self.basis.factor.whiten(np.ascontiguousarray(test.tile(rows, self.basis.kept)))
        return spanned, self.core.whiten(spanned.copy())

    def variance(self, test: KernelOperator, prior: np.ndarray) -> np.ndarray:
        def of_rows(rows: slice) -> np.ndarray:
            before, after = self._features(test, rows)
            return np.maximum(prior[rows] - np.vecdot(before, before), 0) + np.vecdot(after, after)

        left = np.concatenate(list(test.engine.map(of_rows, spans(len(prior), TILE_ROWS))))
        return above_rounding(left, test, prior)

    def covariance(self, test: KernelOperator, prior: np.ndarray) -> np.ndarray:
        before, after = self._features(test)
        return prior - gram(test.engine, before.T) + gram(test.engine, after.T)

    def weights(self, test: KernelOperator) -> np.ndarray:
        before, after = self._features(test)
        weights = np.zeros(test.shape)
        weights[:, self.basis.kept] = self.basis.factor.unwhiten(before - self.core.unwhiten(after))
        return weights
