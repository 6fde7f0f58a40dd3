"""The hypergradient of each kind of model, given the loss's gradient in its validation predictions.

Results map the kernel's parameter names, and `ALPHA`, to derivatives; that of alpha is by output.
A model whose rows are in memory adds a `RowGradient`, under `ROWS`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ridgewise.engines import KernelOperator, LocalWeights, Weights
from ridgewise.engines.operator import add_parameters
from ridgewise.kernels.base import Parameters
from ridgewise.solvers.local import Kriging
from ridgewise.solvers.nystrom import Basis
from ridgewise.solvers.rows import Block, Rows
from ridgewise.tuning.implicit import implicit_gradient

ALPHA, ROWS = "alpha", "rows"
Solve = Callable[[np.ndarray], np.ndarray]


def _of_expansion(
    validation: KernelOperator,
    coefficients: np.ndarray,
    slope: np.ndarray,
    solve: Solve,
    mixed: Callable[[np.ndarray], Parameters],
) -> Parameters:
    """For predictions `validation @ coefficients`, which depend on the kernel directly too."""
    direct = validation.contract(Weights(slope, coefficients)).parameters
    return implicit_gradient(direct, validation.transposed().product(slope), solve, mixed)


def exact_hypergradient(
    train: KernelOperator,
    validation: KernelOperator,
    weights: np.ndarray,
    coefficients: np.ndarray,
    slope: np.ndarray,
    solve: Solve,
) -> Parameters:
    """For `F = (K + alpha / weights) a - y`; `solve` inverts that matrix."""

    def mixed(adjoint: np.ndarray) -> Parameters:
        in_kernel = train.contract(Weights.symmetrised(adjoint, coefficients)).parameters
        return in_kernel | {ALPHA: (1 / weights) @ (adjoint * coefficients)}

    return _of_expansion(validation, coefficients, slope, solve, mixed)


def primal_hypergradient(X_val: Any, slopes: np.ndarray, slope: np.ndarray, solve: Solve) -> Parameters:
    """For `F = (X' W X + alpha I) slopes - X' W y`."""
    return implicit_gradient(
        {}, X_val.T @ slope, solve, lambda adjoint: {ALPHA: (adjoint * slopes).sum(axis=0)}
    )


def local_hypergradient(
    validation: KernelOperator,
    neighbours: np.ndarray,
    weights: np.ndarray,
    kriging: Kriging,
    slope: np.ndarray,
) -> Parameters:
    """For one small exact problem per validation row; `kriging.solved` holds their coefficients.

    Each adjoint is the row's kriging weights times its slope, so nothing is left to solve, and the
    direct term is the last row of the same blocks as the mixed one.
    """

    def mixed(u: np.ndarray) -> Parameters:
        left = np.pad(u, ((0, 0), (0, 1)), constant_values=-1.0)[:, :, None]
        right = np.pad(kriging.solved @ slope[:, :, None], ((0, 0), (0, 1), (0, 0)))
        in_kernel = validation.contract(LocalWeights(neighbours, left, right)).parameters
        return in_kernel | {ALPHA: np.einsum("bi,bio,bo->o", u / weights[neighbours], kriging.solved, slope)}

    return implicit_gradient({}, kriging.weights, lambda u: u, mixed)


def _contract_rows(
    basis: Basis, names: list[str], outputs: np.ndarray, pair: np.ndarray, block: Block
) -> tuple[np.ndarray, ...]:
    operator = block.engine.operator(basis.kernel, block.X, basis.landmarks)
    moved, fitted = np.hsplit(operator.product(pair), 2)
    left = np.hstack([fitted - block.Y[:, outputs], moved]) * block.weights[:, None]
    parameters = operator.contract(Weights(left, pair)).parameters
    return tuple(parameters[name] for name in names)


def nystrom_hypergradient(
    rows: Rows,
    basis: Basis,
    validation: KernelOperator,
    alpha: float,
    outputs: np.ndarray,
    coefficients: np.ndarray,
    slope: np.ndarray,
    solve: Solve,
) -> Parameters:
    """For `F = K_mn W (K_nm c - y) + alpha K_mm c`, with the landmarks held fixed."""

    def mixed(adjoint: np.ndarray) -> Parameters:
        among = rows.engine.operator(basis.kernel, basis.landmarks)
        in_penalty = among.contract(Weights.symmetrised(alpha * adjoint, coefficients)).parameters
        names, pair = list(in_penalty), np.hstack([adjoint, coefficients])
        in_rows = dict(
            zip(names, rows.sum(partial(_contract_rows, basis, names, outputs, pair)), strict=True)
        )
        return add_parameters(in_penalty, in_rows) | {
            ALPHA: (adjoint * among.product(coefficients)).sum(axis=0)
        }

    return _of_expansion(validation, coefficients, slope, solve, mixed)
