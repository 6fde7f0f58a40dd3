"""The hypergradient in the training rows' weights."""

import numpy as np
import pytest
from reference import smooth_problem
from sklearn.base import clone

from ridgewise import KernelRidge
from ridgewise.kernels import Matern

X, Y, X_VAL, Y_VAL = smooth_problem(16, outputs=3, test_rows=10)
KINDS = {
    "exact": {"kernel": Matern()},
    "iterative": {"kernel": Matern(), "solver": "iterative"},
    "primal": {},
    "nystrom": {"kernel": Matern(), "approximation": "nystrom", "landmarks": X[:6] + 0.1},
    "local": {"kernel": Matern(), "approximation": "local", "n_neighbors": 6},
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("center_y", [False, True])
def test_slopes_match_finite_differences_even_at_zero_weight(kind, center_y):
    model = KernelRidge([0.1, 0.5, 0.1], center_y=center_y, **KINDS[kind])
    weights = np.linspace(0.5, 2, 16) * (np.arange(16) % 7 != 2)
    got = model.fit(X, Y + 2, weights).hypergradient(X_VAL, Y_VAL + 2).sample_weight

    def loss(weights):
        fitted = clone(model).set_params(solver="direct").fit(X, Y + 2, weights)
        return np.mean((fitted.predict(X_VAL) - Y_VAL - 2) ** 2) / 2

    here = loss(weights)
    expected = np.array([(loss(weights + step) - here) / 1e-7 for step in 1e-7 * np.eye(16)])
    if kind == "local":  # a row that gains weight displaces a neighbour, so there is no slope
        expected[weights == 0] = np.nan
    np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-7)
