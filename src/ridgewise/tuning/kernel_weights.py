"""The weights of a sum of kernels, by the hypergradient of the leave-one-out loss."""

from collections.abc import Sequence

import numpy as np
from scipy import optimize, special

from ridgewise.engines import Engine
from ridgewise.solvers.spectrum import Spectrum, multiply
from ridgewise.tuning.leave_one_out import RidgeScan

# Each evaluation takes a decomposition.
_MOST_EVALUATIONS = 40
# The search ends once a step gains less than this share of the loss.
_LEAST_GAIN = 1e-5
# How far the log of a weight may move from its start.
_REACH = 15.0


def mixture_bytes(rows: int, kernels: int) -> float:
    """The matrices, and the room to weigh them."""
    return 8.0 * rows**2 * (kernels + 5)


def weigh_kernels(
    engine: Engine,
    matrices: Sequence[np.ndarray],
    Y: np.ndarray,
    weights: np.ndarray,
    alphas: np.ndarray,
    *,
    per_output: bool,
    center: bool,
) -> np.ndarray:
    """Shares that add up to 1 and minimise the loss over all outputs, each at its best of `alphas`."""
    # At the start every kernel has the same trace.
    traces = np.array([np.abs(matrix.diagonal()) @ weights for matrix in matrices])
    start = -np.log(np.where(traces > 0, traces, traces.max() or 1))

    def objective(logs: np.ndarray) -> tuple[float, np.ndarray]:
        shares = special.softmax(logs)
        loss, slopes = loss_and_slopes(engine, matrices, shares, Y, weights, alphas, per_output, center)
        if not loss > 0:
            return -1e3, np.zeros(len(logs))
        return np.log(loss), shares * (slopes - shares @ slopes) / loss

    options = {"maxfun": _MOST_EVALUATIONS, "ftol": _LEAST_GAIN}
    limits = optimize.Bounds(start - _REACH, start + _REACH)
    found = optimize.minimize(objective, start, jac=True, method="L-BFGS-B", bounds=limits, options=options)
    return special.softmax(found.x)


def loss_and_slopes(
    engine: Engine,
    matrices: Sequence[np.ndarray],
    shares: np.ndarray,
    Y: np.ndarray,
    weights: np.ndarray,
    alphas: np.ndarray,
    per_output: bool,
    center: bool,
) -> tuple[float, np.ndarray]:
    """The leave-one-out loss of `sum(shares * matrices)`, and its gradient in the shares.

    With residuals `e = B t / diag(B)`, a change dM in the matrix changes B by `-B dM B`.
    """
    combined = np.zeros(matrices[0].shape)
    for share, matrix in zip(shares, matrices, strict=True):
        combined += share * matrix
    spectrum = Spectrum.of_matrix(engine, combined, weights)
    trial = RidgeScan(spectrum, Y, alphas, center)
    chosen = trial.best(trial.losses(), per_output)
    residuals = trial.residuals(chosen)
    # The loss's slope in each residual.
    pull = 2 * residuals * (trial.unit / trial.unit.max()) ** 2 / trial.total_weight
    in_matrix = np.zeros(combined.shape)
    for candidate in np.unique(chosen):
        outputs = np.flatnonzero(chosen == candidate)
        inverse = multiply(engine, spectrum.vectors * spectrum.gains(alphas[candidate]).T, spectrum.vectors.T)
        in_solved = pull[:, outputs] / trial.diagonals[:, [candidate]]
        in_diagonal = -np.vecdot(in_solved, residuals[:, outputs])
        targets = trial.targets[:, outputs]
        if trial.means is not None:
            in_solved = np.column_stack([in_solved, -np.vecdot(in_solved, trial.means[:, outputs])])
            targets = np.column_stack([targets, trial.targets[:, -1]])
        in_inverse = in_diagonal[:, None] * inverse
        in_inverse += multiply(engine, in_solved, multiply(engine, inverse, targets).T)
        in_matrix -= multiply(engine, inverse, in_inverse)
    in_matrix *= spectrum.root
    in_matrix *= spectrum.root.T
    return float(np.vdot(pull, residuals) / 2), np.array([np.vdot(in_matrix, each) for each in matrices])
