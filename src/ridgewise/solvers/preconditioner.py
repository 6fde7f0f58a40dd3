"""The preconditioner of the exact solver: a Nyström factor, plus a Vecchia factor where that pays."""

import os

import numpy as np
from scipy import sparse

from ridgewise.engines import KernelOperator
from ridgewise.engines.cholesky import Cholesky
from ridgewise.engines.operator import spans
from ridgewise.solvers.pivoted_cholesky import pivoted_cholesky
from ridgewise.solvers.vecchia import Vecchia

_NEIGHBOURS = 30


def factor_bytes(rows: int, rank: int, dtype: np.dtype) -> float:
    """The factor, its copy while it is turned over, the Vecchia factor and the core matrix."""
    return rows * (2 * rank * dtype.itemsize + 60 * _NEIGHBOURS) + 24 * rank**2


class Preconditioner:
    """The inverse of `F F' + inv(G' G)`: F is of low rank, and G sparse or just diagonal."""

    def __init__(
        self, operator: KernelOperator, noise: np.ndarray, rank: int, rng: np.random.Generator
    ) -> None:
        self.engine = operator.engine
        # The factor's own rounding must not pass for signal. The system itself gets no such floor.
        noise = np.maximum(noise, 30 * np.finfo(operator.dtype).eps * operator.diagonal())
        rank = int(rank * float(os.environ.get("RANK", 1)))
        partial = pivoted_cholesky(operator, rank, rng, noise.min() / noise, 0.02 * len(noise) * noise.min())
        self.factor = _by_rows(operator, partial.factor)
        leftover = partial.leftover
        del partial
        self.whitener = self._whitener(operator, noise, leftover, rng)
        self.core = self._core() if self.factor.shape[1] else None

    def _whitener(
        self, operator: KernelOperator, noise: np.ndarray, leftover: np.ndarray, rng: np.random.Generator
    ) -> sparse.csr_array:
        metric, variance = operator.metric(), leftover + noise
        count = int(os.environ.get("NB", _NEIGHBOURS))
        if metric is not None and len(noise) > 4 * _NEIGHBOURS and count:
            vecchia = Vecchia(operator, metric[1], noise, rng)
            pilot = rng.choice(len(noise), 128)
            _, remaining = vecchia.regress(self.factor, pilot, vecchia.neighbours(pilot, count))
            self.gain = np.mean(np.log(variance[pilot] / remaining)), np.mean(np.log(variance / noise))
            return vecchia.whitener(self.factor, count)
        if os.environ.get("PLAIN"):
            variance = noise
        return sparse.diags_array(1 / np.sqrt(variance), format="csr")

    def _core(self) -> Cholesky:
        """The factor of `I + (G F)' (G F)`."""
        whitener = self.whitener.astype(self.factor.dtype)

        def gram(rows: slice) -> np.ndarray:
            whitened = whitener[rows] @ self.factor
            return whitened.T @ whitened

        core = np.zeros((self.factor.shape[1],) * 2)
        for piece in self.engine.map(gram, spans(len(self.factor), 2048)):
            core += piece
        return Cholesky.of(self.engine, core, 1 + np.finfo(self.factor.dtype).eps * core.diagonal())

    def _sparse_inverse(self, V: np.ndarray) -> np.ndarray:
        return self.whitener.T @ (self.whitener @ V)

    def __call__(self, residual: np.ndarray) -> np.ndarray:
        solved = self._sparse_inverse(residual)
        if self.core is None:
            return solved
        F, parts = self.factor, spans(len(residual), 2048)
        narrow = solved.astype(F.dtype)
        projected = np.sum(list(self.engine.map(lambda rows: narrow[rows].T @ F[rows], parts)), 0, np.float64)
        weights = self.core.solve(projected.T).astype(F.dtype)
        explained = np.vstack(list(self.engine.map(lambda rows: F[rows] @ weights, parts)))
        return self._sparse_inverse(residual - explained)


def _by_rows(operator: KernelOperator, factor: np.ndarray) -> np.ndarray:
    out = np.empty(factor.shape, factor.dtype)
    operator.engine.each(lambda rows: np.copyto(out[rows], factor[rows]), spans(len(out), 512))
    return out
