"""A ridge for each output by exact leave-one-out, from one decomposition.

With `B = inv(root K root + alpha)`, where root holds the roots of the weights, the residual of row i when
it is left out is `(B root y)_i / B_ii / root_i`.
"""

from dataclasses import dataclass
from hashlib import blake2b
from typing import Any

import numpy as np
from scipy import sparse

from ridgewise.engines import Engine
from ridgewise.engines.cholesky import Cholesky
from ridgewise.engines.tiles import spans
from ridgewise.kernels import Kernel, Linear
from ridgewise.solvers.problem import Problem, weighted_mean
from ridgewise.solvers.spectrum import Spectrum

# float32 errs by a share of a whole column of coefficients, which dividing by B_ii magnifies by its range.
_SINGLE_PRECISION_RANGE = 100
# Smaller scans take no time in float64.
_SINGLE_PRECISION_WORK = 1e9
_STRIPE = 512


@dataclass(frozen=True)
class RidgeChoice:
    """`alpha` is each output's best candidate, and `residuals`, (rows, outputs), are y less the prediction
    of the model with that ridge and without the row.

    `losses`, (candidates, outputs), are weighted mean squared residuals; inf for a candidate that is lost
    in the matrix's rounding. `spectrum` is that of the given rows, for `solve`, unless copies were merged.
    """

    alpha: np.ndarray
    losses: np.ndarray
    residuals: np.ndarray
    spectrum: Spectrum | None


def choose_ridges(
    engine: Engine,
    kernel: Kernel | None,
    X: Any,
    Y: np.ndarray,
    weights: np.ndarray,
    alphas: np.ndarray,
    *,
    per_output: bool = True,
    center: bool = False,
) -> RidgeChoice:
    """The best of the positive `alphas` for each output, or the best for all outputs together.

    Y is (rows, outputs) and the weights are positive. Without a kernel, X is the Gram matrix. With `center`,
    each model is fitted around the weighted mean of its own rows. Rows that are equal in both X and Y are
    left out together, so that a weight of two means the same as a repeat.
    """
    firsts, group = copies(X, Y)
    merged = len(firsts) < len(Y)
    problem = Problem(kernel, X, Y, weights, alphas)
    if merged:
        problem, weights = problem.take(firsts), np.bincount(group, weights)
    if isinstance(kernel, Linear) and not sparse.issparse(X) and X.shape[1] < len(problem):
        spectrum = Spectrum.of_features(engine, problem.X, weights)
    else:
        spectrum = Spectrum.of(problem.operator(engine), weights)
    trial = RidgeScan(spectrum, problem.Y, alphas, center)
    losses = trial.losses()
    best = trial.best(losses, per_output)
    residuals = trial.residuals(best) / spectrum.root * trial.unit
    with np.errstate(over="ignore"):
        losses = losses * trial.unit * trial.unit
    return RidgeChoice(alphas[best], losses, residuals[group], None if merged else spectrum)


def predicted_from_others(
    engine: Engine, kernel: Kernel, X: np.ndarray, Y: np.ndarray, alpha: float, rows: int
) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients of a model of the first `rows`, and each row's prediction without its own target."""
    operator, own = engine.operator(kernel, X[:rows]), Y[:rows]
    factor = Cholesky(engine, len(own), operator.tile, alpha)
    coefficients, root = factor.solve(own), factor.inverse_root()
    predicted = [own - coefficients / np.vecdot(root, root)[:, None]]
    if len(X) > rows:
        predicted.append(operator.cross(X[rows:]).product(coefficients))
    return coefficients, np.vstack(predicted)


def copies(X: Any, Y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first of each set of equal rows, and for each row the number of its set."""

    def digest(row: int) -> bytes:
        if sparse.issparse(X):
            own = slice(X.indptr[row], X.indptr[row + 1])
            parts = [X.indices[own], X.data[own], Y[row]]
        else:
            parts = [X[row], Y[row]]
        return blake2b(b"".join((part + 0).tobytes() for part in parts)).digest()

    # Rows with a first target of their own need no further look.
    _, value, counts = np.unique(Y[:, 0], return_inverse=True, return_counts=True)
    first, seen = np.arange(len(Y)), dict[bytes, int]()
    for row in np.flatnonzero(counts[value] > 1).tolist():
        first[row] = seen.setdefault(digest(row), row)
    firsts, group = np.unique(first, return_inverse=True)
    return firsts, group


class RidgeScan:
    """Residuals, times the roots of the weights and in each output's `unit`, at candidate ridges.

    With centring, `targets` has a last column for the constant 1, and `means` are each left-out model's.
    """

    def __init__(self, spectrum: Spectrum, Y: np.ndarray, alphas: np.ndarray, center: bool) -> None:
        self.spectrum, self.alphas = spectrum, alphas
        weights = spectrum.root[:, 0] ** 2
        self.total_weight = weights.sum()
        Y = Y - weighted_mean(Y, weights) if center else Y
        self.unit = np.abs(Y).max(axis=0, initial=np.finfo(np.float64).tiny)
        Y = Y / self.unit
        self.means = None
        if center:
            others = self.total_weight - weights
            self.means = -Y * np.divide(weights, others, out=np.zeros(len(Y)), where=others > 0)[:, None]
            Y = np.column_stack([Y, np.ones(len(Y))])
        self.targets = Y * spectrum.root
        self.usable = spectrum.resolves(alphas, digits=1)
        if not self.usable.any():
            raise ValueError(
                f"Every alpha is lost in the rounding of a matrix of norm {spectrum.values.max():.3g}. "
                "Give larger alphas, or scale X."
            )
        self.diagonals = np.ones((len(Y), len(alphas)))
        self.diagonals[:, self.usable] = spectrum.inverse_diagonals(alphas[self.usable])

    def losses(self) -> np.ndarray:
        """(candidates, outputs)."""
        spectrum = self.spectrum
        projected = spectrum.project(self.targets)
        outside = spectrum.outside(self.targets, projected) if spectrum.thin else None
        large = spectrum.vectors.size * self.targets.shape[1] > _SINGLE_PRECISION_WORK
        narrow = spectrum.vectors.astype(np.float32) if large else None
        losses = np.full((len(self.alphas), len(self.unit)), np.inf)
        for candidate in np.flatnonzero(self.usable).tolist():
            diagonal = np.abs(self.diagonals[:, candidate])
            even = diagonal.max() < _SINGLE_PRECISION_RANGE * diagonal.min()
            vectors = narrow if narrow is not None and even else spectrum.vectors
            losses[candidate] = self._loss(candidate, vectors, projected, outside)
        return losses

    def _loss(
        self, candidate: int, vectors: np.ndarray, projected: np.ndarray, outside: np.ndarray | None
    ) -> np.ndarray:
        alpha, diagonal = self.alphas[candidate], self.diagonals[:, [candidate]]
        # Scaled to the size of residuals under unit weights, which float32 can hold.
        scale = np.abs(diagonal).max() * self.spectrum.root.max()
        shrunk = (projected * (self.spectrum.gains(alpha) / scale)).astype(vectors.dtype)

        def of_stripe(rows: slice) -> np.ndarray:
            solved = (vectors[rows] @ shrunk) * scale
            if outside is not None:
                solved += outside[rows] / alpha
            if self.means is not None:
                solved = solved[:, :-1] - self.means[rows] * solved[:, -1:]
            solved /= diagonal[rows]
            return np.einsum("ij,ij->j", solved, solved)

        return sum(self.spectrum.engine.map(of_stripe, spans(len(vectors), _STRIPE))) / self.total_weight

    def pooled(self, by_output: np.ndarray) -> np.ndarray:
        """The sum of squares over the last axis, in the largest output's unit."""
        return np.nan_to_num(by_output, posinf=1e300) @ (self.unit / self.unit.max()) ** 2

    def best(self, losses: np.ndarray, per_output: bool) -> np.ndarray:
        """Each output's candidate."""
        if per_output:
            return losses.argmin(axis=0)
        return np.full(len(self.unit), self.pooled(losses).argmin())

    def residuals(self, chosen: np.ndarray) -> np.ndarray:
        """(rows, outputs), with each output at its `chosen` candidate."""
        solved = self.spectrum.inverse_times(self.targets[:, : len(chosen)], self.alphas[chosen])
        if self.means is not None:
            used, slots = np.unique(chosen, return_inverse=True)
            constants = np.repeat(self.targets[:, -1:], len(used), axis=1)
            solved -= self.means * self.spectrum.inverse_times(constants, self.alphas[used])[:, slots]
        return solved / self.diagonals[:, chosen]
