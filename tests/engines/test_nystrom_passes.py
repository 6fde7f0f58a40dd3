import numpy as np
import pytest
from reference import always_compiled, gram

from ridgewise import KernelRidge
from ridgewise.kernels import Gaussian, Laplacian, Linear, Matern


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 1e-4)])
def test_a_sum_of_quick_parts_forms_no_tiles_in_a_pass(monkeypatch, dtype, tolerance):
    rng, kernel = np.random.default_rng(0), 2 * (Laplacian() + Matern()).on([0, 1]) + 0.3 * Linear()
    X, V, Y, weights = rng.normal(size=(301, 3)), rng.normal(size=(50, 2)), np.ones((301, 2)), rng.random(301)
    operator, K = always_compiled().operator(kernel, X, X[:50], dtype), gram(kernel, X, X[:50])
    monkeypatch.setattr(type(operator), "tile", None)
    expected = K.T @ (weights[:, None] * (K @ V - Y))
    assert (
        np.abs(operator.normal_product(V, weights, Y) - expected).max() < tolerance * np.abs(expected).max()
    )


def test_nearly_dependent_landmarks_take_few_iterations():
    X = np.random.default_rng(0).normal(size=(12_000, 5))
    y = np.sin(2 * X).sum(axis=1)
    settings = {
        "kernel": Gaussian(length_scale=5.0),
        "approximation": "nystrom",
        "rank": 200,
        "random_state": 0,
    }
    iterative, direct = (
        KernelRidge(1e-5, solver=how, **settings).fit(X, y) for how in ("iterative", "direct")
    )
    assert iterative.n_iter_ <= 6
    np.testing.assert_allclose(iterative.predict(X[:500]), direct.predict(X[:500]), atol=2e-3)
