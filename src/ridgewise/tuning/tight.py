"""How accurately a hypergradient's systems must be solved."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ridgewise.solvers.problem import Solution

# Hypergradients solve to this relative residual: at 1e-3, the one of alpha can be wrong by 100 times.
TIGHT = 1e-10


def checked(solution: Solution, reached: np.ndarray, threshold: np.ndarray) -> np.ndarray:
    """The coefficients of a solve for a hypergradient, with a warning if they are too rough for one."""
    if (reached > 1e5 * threshold).any():
        warnings.warn(
            "The system is too ill-conditioned to solve accurately, so the hypergradient may be wrong. "
            "Raise alpha.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return solution.coefficients
