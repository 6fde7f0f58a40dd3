"""The preconditioner of the exact solver: a Nyström factor, plus a Vecchia factor where that pays."""

import numpy as np
from scipy import sparse

from ridgewise.engines import KernelOperator
from ridgewise.engines.cholesky import Cholesky
from ridgewise.engines.operator import spans
from ridgewise.solvers.pivoted_cholesky import pivoted_cholesky
from ridgewise.solvers.vecchia import Vecchia

_NEIGHBOURS = 30
# Up to this Matérn smoothness, what a low rank leaves over is short-ranged, and Vecchia captures it.
_ROUGH = 2.0


def preferred_rank(operator: KernelOperator) -> int:
    """Balances the set-up, `rows * rank^2`, against some dozens of products, `rows^2` each."""
    rows, single = operator.shape[0], operator.dtype == np.float32
    rank = (6 if operator.smoothness < _ROUGH else 16 if single else 13) * np.sqrt(rows)
    # Unless the user allows more, the factor stays within 2 GB.
    most = rows if np.isfinite(operator.engine.max_memory) else 2e9 / (rows * operator.dtype.itemsize)
    return int(min(rank, rows, max(most, 100)))


def factor_bytes(rows: int, rank: int, dtype: np.dtype) -> float:
    """The factor, its copy by rows, the Vecchia factor and the core matrix."""
    return rows * (1.5 * rank * dtype.itemsize + 60 * _NEIGHBOURS) + 24 * rank**2


class Preconditioner:
    """The inverse of `F F' + inv(G' G)`: F is of low rank, and G sparse or just `1 / sqrt(noise)`."""

    def __init__(
        self, operator: KernelOperator, noise: np.ndarray, rank: int, rng: np.random.Generator
    ) -> None:
        self.engine = operator.engine
        # The factor's own rounding must not pass for signal. The system itself gets no such floor.
        noise = np.maximum(noise, 30 * np.finfo(operator.dtype).eps * operator.diagonal())
        partial = pivoted_cholesky(operator, rank, rng, noise.min() / noise, 2 * len(noise) * noise.min())
        self.factor, excess = partial.factor, partial.leftover / noise
        self.leaves_much = excess.mean() > 0.03
        self.whitener = sparse.diags_array(1 / np.sqrt(noise), format="csr")
        metric = operator.metric()
        if metric is not None and len(noise) > 4 * _NEIGHBOURS and np.log1p(excess).mean() > 0.5:
            vecchia = Vecchia(operator, metric[1], noise, rng)
            if operator.smoothness < _ROUGH or self._explains_most(vecchia, excess, rng):
                del partial
                self.factor = _by_rows(operator, self.factor)
                self.whitener = vecchia.whitener(self.factor, _NEIGHBOURS)
        self.core = self._core() if self.factor.shape[1] else None

    def _explains_most(self, vecchia: Vecchia, excess: np.ndarray, rng: np.random.Generator) -> bool:
        """Vecchia adds iterations on a smooth kernel, unless neighbours explain most of what is left."""
        pilot = rng.choice(len(excess), 64)
        _, remaining = vecchia.regress(self.factor, pilot, vecchia.neighbours(pilot, _NEIGHBOURS))
        before, after = np.log1p(excess[pilot]).mean(), np.log(remaining / vecchia.noise[pilot]).mean()
        __import__("os").environ.get("DBG") and print(before, after)
        return before - after > float(__import__("os").environ.get("GAIN", 2))

    def _core(self) -> Cholesky:
        """The factor of `I + (G F)' (G F)`."""
        whitener, diagonal = self.whitener.astype(self.factor.dtype), self.whitener.nnz == len(self.factor)

        def gram(rows: slice) -> np.ndarray:
            part = whitener[rows]
            whitened = part.data[:, None] * self.factor[rows] if diagonal else part @ self.factor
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
