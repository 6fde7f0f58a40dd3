"""The Nyström model, which keeps its landmarks and none of its other rows."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from ridgewise.engines import Engine, KernelOperator
from ridgewise.kernels import Kernel, Linear
from ridgewise.kernels.base import Parameters
from ridgewise.models.base import ProcessModel, Slope, Transient
from ridgewise.models.training_rows import TrainingRows
from ridgewise.solvers.exact import Method
from ridgewise.solvers.landmarks import choose_landmarks, choose_rank
from ridgewise.solvers.nystrom import Basis, NystromSolver, nystrom_bytes, working_precision
from ridgewise.solvers.problem import ridges
from ridgewise.solvers.rows import MemoryRows
from ridgewise.tuning.hypergradients import ROWS, nystrom_hypergradient
from ridgewise.tuning.row_gradients import RowGradient
from ridgewise.tuning.tight import TIGHT, checked
from ridgewise.uncertainty.landmarks import Information, LandmarkPosterior
from ridgewise.uncertainty.posterior import Posterior, variance_bound
from ridgewise.uncertainty.slopes import expansion_slopes

# The solver measures a root mean square, and single predictions stray further than that.
_RMS_SHARE = 0.1


@dataclass(frozen=True, eq=False, kw_only=True)
class NystromModel(ProcessModel):
    """`weights` are the landmarks' own as training rows, or None if the user chose them.

    `information` is what the rows tell of the posterior. Models of format 1 lack it.
    """

    kernel: Kernel
    landmarks: Any
    coefficients: np.ndarray
    alpha: np.ndarray
    weights: np.ndarray | None
    information: Information | None = None
    # A way back to the training rows, for a hypergradient. A copy would make the model as large as the data.
    _training: Transient = field(default_factory=Transient, init=False, repr=False)

    @classmethod
    def of(
        cls,
        rows: TrainingRows,
        offset: np.ndarray,
        kernel: Kernel,
        alpha: np.ndarray,
        tolerance: np.ndarray,
        method: Method,
        rank: int | str,
        landmarks: Any,
    ) -> tuple[Self, float]:
        """The model, and how many times further from its solution it is than `tolerance` allows."""
        if not kernel.positive_semidefinite:
            raise ValueError("A Nyström model needs a kernel that is known to be positive semidefinite.")
        weights, wanted = None, 0
        if isinstance(landmarks, str):
            count = choose_rank(rows, kernel, alpha, landmarks, method) if isinstance(rank, str) else rank
            sample, chosen = choose_landmarks(rows, kernel, count, landmarks, method.seed)
            landmarks, weights, wanted = sample.X[chosen], sample.weights[chosen], min(count, rows.count)
        count = landmarks.shape[0]
        rows.engine.require_memory(nystrom_bytes(count), f"A model of {count:,} landmarks", "Use fewer.")
        basis = Basis.spanning(rows.engine, kernel, landmarks)
        if len(basis) < max(wanted, count):
            _check_resolved(rows.engine, basis, alpha.min() * rows.count / rows.total_weight)
        solver = NystromSolver(rows, basis, len(alpha), method, working_precision(rows, basis, alpha.min()))
        coefficients = np.zeros((count, len(alpha)))
        iterations, shortfall = 0, 0.0
        for value, outputs in ridges(alpha):
            threshold = _RMS_SHARE * tolerance[outputs]
            solution = solver.solve(value, threshold, outputs)
            coefficients[np.ix_(basis.kept, outputs)] = solution.coefficients
            iterations = max(iterations, solution.iterations)
            if (missed := ~(solution.size <= threshold)).any():
                shortfall = np.maximum(shortfall, (solution.size[missed] / threshold[missed]).max())
        model = cls(
            offset=offset,
            solver=solution.solver,
            iterations=iterations,
            kernel=kernel,
            landmarks=landmarks,
            coefficients=coefficients,
            alpha=alpha,
            weights=weights,
            information=Information.of(solver),
        )

        model._training["reopen"] = rows.reopener()
        return model, float(shortfall)

    @property
    def hyperparameters(self) -> tuple[Kernel, np.ndarray]:
        return self.kernel, self.alpha

    @property
    def points(self) -> Any:
        return self.landmarks

    def _make_operator(self, engine: Engine) -> KernelOperator:
        return engine.operator(self.kernel, self.landmarks)

    def _predict(self, engine: Engine, X: Any) -> np.ndarray:
        return self.operator(engine).cross(X).product(self.coefficients)

    def in_single_precision(self, engine: Engine) -> Self:
        return self._with_single_operator(engine)

    def gradient(self, engine: Engine, X: Any) -> np.ndarray:
        return expansion_slopes(self._differentiable(engine, X), self.coefficients)

    def _condition(self, engine: Engine, alpha: float) -> Posterior:
        if self.information is None:
            raise ValueError("This Nyström model was saved without what its posterior needs. Fit it again.")
        return LandmarkPosterior.of(engine, self.kernel, self.landmarks, self.information, alpha)

    def _variance(self, engine: Engine, X: Any, diagonal: np.ndarray | None) -> np.ndarray:
        if self.information is not None:
            return super()._variance(engine, X, diagonal)
        # An upper bound, given only the landmarks that are training rows: all that such a model knows.
        among = self.operator(engine)
        test = among.cross(X)
        prior = test.diagonal()
        variance = np.repeat(prior[:, None], len(self.alpha), axis=1)
        if self.weights is not None:
            for alpha, outputs in ridges(self.alpha):
                bound = variance_bound(among, test, prior, alpha / self.weights, self.search(engine))
                variance[:, outputs] = bound[:, None]
        return variance

    def hypergradient(
        self, engine: Engine, X: Any, slope: Slope, alpha: float, outputs: np.ndarray
    ) -> Parameters:
        rows = self._training["reopen"](engine) if self._training else None
        if rows is None:
            raise ValueError(
                "A Nyström model's hypergradient needs the training rows, which the model does not own: "
                "they were changed, or left behind by saving or copying it. Fit it again."
            )
        basis = Basis.spanning(engine, self.kernel, self.landmarks)
        solver = NystromSolver(rows, basis, len(outputs), Method(), working_precision(rows, basis, alpha))
        validation = engine.operator(self.kernel, X, basis.landmarks)

        def solve(B: np.ndarray | None = None) -> np.ndarray:
            threshold = TIGHT * solver.size(alpha, outputs, B)
            solution = solver.solve(alpha, threshold, outputs if B is None else None, B)
            return checked(solution, solution.size, threshold)

        coefficients = solve()
        in_predictions = slope(validation.product(coefficients), outputs)
        adjoint = solve(validation.transposed().product(in_predictions))
        gradient = nystrom_hypergradient(
            rows, basis, validation, alpha, outputs, coefficients, in_predictions, lambda _: adjoint
        )
        if not isinstance(rows, MemoryRows):
            return gradient

        def influence(points: Any) -> tuple[np.ndarray, np.ndarray]:
            operator = engine.operator(self.kernel, points, basis.landmarks)
            return operator.product(coefficients), operator.product(adjoint)

        block = rows.block
        return gradient | {ROWS: RowGradient.of(block.X, block.Y[:, outputs], block.weights, influence)}


def _check_resolved(engine: Engine, basis: Basis, noise: float) -> None:
    """Landmarks that seem dependent are dropped, which is harmless only if the ridge hides the rest."""
    spans_all = isinstance(basis.kernel, Linear) and len(basis) == basis.landmarks.shape[1]
    largest = engine.operator(basis.kernel, basis.landmarks).diagonal().max()
    if noise and not spans_all and largest > 1e13 * max(noise, 1e-9):
        raise ValueError(
            f"The kernel's values reach {largest:.0e}, too far above alpha for landmarks to resolve the "
            "smaller features. Centre and scale X, or use approximation=None."
        )
