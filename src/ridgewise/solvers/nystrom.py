"""The Nyström model: least squares over the span of the kernel at a few landmarks.

The unknowns are whitened by the landmarks' Cholesky factor L, so that the matrix is
`Phi' W Phi + alpha I` with `Phi = K_nm inv(L')`. Unwhitened, its condition number would be squared.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg

from ridgewise.engines import Engine
from ridgewise.engines.cholesky import Cholesky, gram
from ridgewise.engines.tiles import spans
from ridgewise.kernels import Kernel
from ridgewise.solvers.conjugate_gradients import conjugate_gradients
from ridgewise.solvers.exact import MAX_ITER, Method
from ridgewise.solvers.pivoted_cholesky import independent_subset
from ridgewise.solvers.problem import Solution, column_norms
from ridgewise.solvers.rows import Block, Job, Rows

# The fewest sketch rows per landmark, and the most entries in a sketch that has more.
_OVERSAMPLING, _SKETCH_ENTRIES = 3, 2e7
# The rounding of a sketch acts as more ridge on the finest features. This share of alpha is harmless.
_HARMLESS_ROUNDING = 0.01


def nystrom_bytes(rank: int) -> float:
    return (4 * 8 + 2 * 4 * _OVERSAMPLING) * rank**2


def _sketch_size(rows: Rows, rank: int) -> int:
    """An iteration shrinks the error by about sqrt(rank / size); a larger sketch costs size * rank^2."""
    affordable = min(_SKETCH_ENTRIES, rows.engine.max_memory / 100, 100 * rows.count) / rank
    return int(np.clip(affordable, _OVERSAMPLING * rank, 20 * rank))


@dataclass(frozen=True)
class Basis:
    """Linearly independent landmarks, with the Cholesky factor of their Gram matrix."""

    kernel: Kernel
    landmarks: Any
    factor: Cholesky
    # Their positions among the landmarks that were offered.
    kept: np.ndarray

    @classmethod
    def spanning(cls, engine: Engine, kernel: Kernel, landmarks: Any) -> "Basis":
        """Leaves out landmarks that the others span to working precision, such as repeats."""
        operator = engine.operator(kernel, landmarks)
        size, spread = operator.shape[0], np.sqrt(operator.diagonal())
        try:
            factor = Cholesky(engine, size, operator.tile)
            if (factor.diagonal() > 1e-6 * spread).all():
                return cls(kernel, landmarks, factor, np.arange(size))
        except np.linalg.LinAlgError:
            pass
        spread[spread == 0] = 1
        kept, _ = independent_subset(operator.block() / spread / spread[:, None], 1e-12)
        if not len(kept):
            raise ValueError("The kernel is zero at every landmark, so they span nothing: choose others.")
        return cls(kernel, landmarks[kept], Cholesky.of(engine, operator.block(kept, kept)), kept)

    def __len__(self) -> int:
        return self.factor.size

    def whiten(self, V: np.ndarray) -> np.ndarray:
        """`inv(L) V`."""
        return self.factor.whiten(np.array(V.T, np.float64, order="C")).T

    def expand(self, V: np.ndarray) -> np.ndarray:
        """`inv(L') V`: from whitened unknowns to the landmarks' coefficients."""
        return self.factor.unwhiten(np.array(V.T, np.float64, order="C")).T


def _pull(
    kernel: Kernel, landmarks: Any, dtype: type, V: np.ndarray, outputs: np.ndarray | None, block: Block
) -> tuple[np.ndarray]:
    """`K' W (K V - Y[:, outputs])` over a block of rows."""
    targets = None if outputs is None else block.Y[:, outputs]
    return (block.operator(kernel, landmarks, dtype).normal_product(V, block.weights, targets),)


def _sketch(
    kernel: Kernel, landmarks: Any, dtype: type, size: int, seed: int, block: Block
) -> tuple[np.ndarray, ...]:
    """Each row of `sqrt(W) K` and of `sqrt(W) Y`, with a random sign, added to one random row."""
    rng = np.random.default_rng([seed, block.number])
    signed = np.sqrt(block.weights) * rng.choice([-1.0, 1.0], len(block.weights))
    slots = rng.permutation(-(-len(signed) // size) * size)[: len(signed)] % size
    targets = np.column_stack([np.bincount(slots, signed * y, size) for y in block.Y.T])
    return block.operator(kernel, landmarks, dtype).scattered(signed, slots, size), targets


def _banded_sketch(rows: Rows, basis: Basis, dtype: type, size: int, seed: int) -> tuple[np.ndarray, ...]:
    """Each block fills only one band of the sketch, so that its result is small however many there are."""
    bands = min(rows.blocks, size // (2 * len(basis)))
    sketch = partial(_sketch, basis.kernel, basis.landmarks, dtype, size // bands, seed)
    parts = rows.sum(partial(_in_band, sketch, bands, rows.blocks))
    return parts if bands == 1 else (np.vstack(parts[0::2]), np.vstack(parts[1::2]))


def _in_band(sketch: Job, bands: int, blocks: int, block: Block) -> tuple[Any, ...]:
    own = block.number * bands // blocks
    return (0.0, 0.0) * own + sketch(block) + (0.0, 0.0) * (bands - own - 1)


def _whitened_gram(basis: Basis, engine: Engine, rows: np.ndarray) -> np.ndarray:
    """Overwrites `rows` with their whitened form."""
    factor = basis.factor.astype(rows.dtype)
    engine.each(lambda part: factor.whiten(rows[part]), spans(len(rows), 512))
    return gram(engine, rows)


def _exact_gram(basis: Basis, block: Block) -> tuple[np.ndarray]:
    operator, total = block.operator(basis.kernel, basis.landmarks, np.float64), np.zeros((len(basis),) * 2)
    for rows in spans(operator.shape[0], max(2048, 4_000_000 // len(basis))):
        features = operator.block(rows) * np.sqrt(block.weights[rows, None])
        total += _whitened_gram(basis, block.engine, features)
    return (total,)


def working_precision(rows: Rows, basis: Basis, alpha: float) -> type:
    """The precision in which sketches and products resolve every feature that the ridge leaves alive."""
    pivots = basis.factor.diagonal()
    rounding = rows.total_weight * (float(np.finfo(np.float32).eps) * pivots[0] ** 2 / pivots.min()) ** 2
    return np.float32 if rounding <= _HARMLESS_ROUNDING * alpha else np.float64


def solves_directly(rows: Rows, rank: int, cost: float, outputs: int, method: Method) -> bool:
    """Whether to form the features' Gram matrix, instead of iterating. `cost` is that of a kernel value.

    It does if the weights are out of float32's range, and if `method.solver` says so. For "auto" it does
    if that is the cheaper way, or if a sketch would have nearly as many rows as the data.
    """
    if not 1e-12 < rows.total_weight / rows.count < 1e12:
        return True
    if method.solver != "auto":
        return method.solver == "direct"
    # Per entry of K, a direct solve costs the rank, and an iterative one ten float32 passes.
    return rank <= 5 * (cost + 2 * outputs) or rows.count <= 2 * _sketch_size(rows, rank)


class NystromSolver:
    """Holds the Gram matrix of the features, or of a sketch of them, for any alpha."""

    def __init__(
        self, rows: Rows, basis: Basis, outputs: int, method: Method, dtype: type = np.float32
    ) -> None:
        self.rows, self.basis, self.max_iter = rows, basis, method.max_iter or MAX_ITER
        sketch_size = _sketch_size(rows, len(basis))
        cost = rows.engine.operator(basis.kernel, basis.landmarks).cost
        self.direct = solves_directly(rows, len(basis), cost, outputs, method)
        # Whether to iterate in float32 for as long as that helps.
        self.single = not self.direct and dtype == np.float32
        # `Phi' W Y` as far as the sketch knows it, which gives the iteration a head start.
        self._sketched: np.ndarray | None = None
        # How many rows are behind `gram`.
        self.sketch_rows = rows.count
        if self.direct or rows.count <= sketch_size:
            (self.gram,) = rows.sum(partial(_exact_gram, basis))
        else:
            sketch, targets = _banded_sketch(rows, basis, dtype, sketch_size, method.seed)
            self.sketch_rows = len(sketch)
            sketch = np.require(sketch, requirements=["C", "W"])
            self.gram, unit = _whitened_gram(basis, rows.engine, sketch), column_norms(targets) + 1e-300
            self._sketched = sketch.T @ (targets / unit).astype(sketch.dtype) * unit

    def pull(self, dtype: type, V: np.ndarray, outputs: np.ndarray | None = None) -> np.ndarray:
        """`Phi' W (Phi V - Y[:, outputs])`."""
        basis = self.basis
        (pulled,) = self.rows.sum(
            partial(_pull, basis.kernel, basis.landmarks, dtype, basis.expand(V), outputs)
        )
        return basis.whiten(pulled)

    def size(self, alpha: float, outputs: np.ndarray, B: np.ndarray | None) -> np.ndarray:
        """What `solve` would report for the solution zero."""
        zero = np.zeros((len(self.basis), len(outputs)))
        residual = self.pull(np.float64, zero, outputs) if B is None else self.basis.whiten(B)
        return _NormalEquations.exact(self, alpha).norm(residual)

    def solve(
        self, alpha: float, threshold: np.ndarray, outputs: np.ndarray | None, B: np.ndarray | None = None
    ) -> Solution:
        """Fit the given outputs, or solve for the right-hand sides B in the landmarks' coefficients.

        A solution's size estimates the root mean square error of its fitted values.
        """
        exact = _NormalEquations.exact(self, alpha)
        constant = np.zeros((1, 1)) if B is None else self.basis.whiten(B)

        def residual_of(V: np.ndarray) -> np.ndarray:
            return constant - self.pull(np.float64, V, outputs) - alpha * V

        state = np.zeros((len(self.basis), len(threshold)))
        if B is None and self._sketched is not None:
            state = exact.precondition(self._sketched[:, outputs])
        residual, used = constant, 0
        if B is None:
            # Iterating ends on a float64 residual, so the first one need not be.
            single = self.single and 1e-15 < threshold.min() <= threshold.max() < 1e9
            residual = -self.pull(np.float32 if single else np.float64, state, outputs) - alpha * state
        if self.direct:
            state = exact.precondition(residual)
            residual = residual_of(state)
        for fast in (replace(exact, dtype=np.float32), exact) if self.single else (exact,):
            start, left = (state, residual), self.max_iter - used
            solution = conjugate_gradients(
                exact, fast, exact.precondition, residual_of, start, threshold, left
            )
            state, residual, used = solution.coefficients, solution.residual, used + solution.iterations
        name = "direct" if self.direct else "iterative"
        return replace(solution, coefficients=self.basis.expand(state), iterations=max(used, 1), solver=name)


def _factor_preconditioner(engine: Engine, gram_matrix: np.ndarray, alpha: float) -> Cholesky:
    """The factor of `gram_matrix + alpha I`, with the least floor under its diagonal that lets it exist."""
    floor = np.finfo(gram_matrix.dtype).eps
    while True:
        try:
            return Cholesky.of(engine, gram_matrix, alpha + floor * gram_matrix.diagonal() + 1e-300)
        except linalg.LinAlgError:
            if floor > 1:
                raise ValueError("The kernel overflows on X: rescale X, or change the kernel.") from None
            floor *= 100


@dataclass(frozen=True)
class _NormalEquations:
    """`Phi' W Phi + alpha I`, multiplied in `dtype`. Only its preconditioner, `factor`, has a floor."""

    solver: NystromSolver
    alpha: float
    dtype: type
    factor: Cholesky

    @classmethod
    def exact(cls, solver: NystromSolver, alpha: float) -> "_NormalEquations":
        return cls(solver, alpha, np.float64, _factor_preconditioner(solver.rows.engine, solver.gram, alpha))

    def precondition(self, residual: np.ndarray) -> np.ndarray:
        return self.factor.solve(residual)

    def multiply(self, V: np.ndarray) -> np.ndarray:
        return self.solver.pull(self.dtype, V) + self.alpha * V

    def norm(self, residual: np.ndarray) -> np.ndarray:
        whitened = self.factor.whiten(np.array(residual.T, order="C")).T
        return column_norms(whitened) / np.sqrt(self.solver.rows.total_weight)

    def rounding(self, coefficients: np.ndarray) -> np.ndarray:
        basis = self.solver.basis
        amplitude = basis.factor.diagonal()[0]
        # Entries err independently, and only the share rank / rows of that noise is fitted.
        fitted_share = np.sqrt(min(1, len(basis) / self.solver.rows.count))
        return (
            np.finfo(self.dtype).eps * amplitude**2 * fitted_share * column_norms(basis.expand(coefficients))
        )
