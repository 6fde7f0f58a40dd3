"""Bounds for fits with next to no ridge, against 60-digit solutions."""

import warnings

import numpy as np
import pytest
from scipy.linalg import LinAlgWarning
from sklearn.exceptions import ConvergenceWarning

from ridgewise import KernelRidge
from ridgewise.engines import Engine
from ridgewise.kernels import Gaussian, Matern
from ridgewise.models.solving import Recipe, solve

RNG = np.random.default_rng(0)
X, INSIDE = RNG.random((45, 2)), RNG.uniform(0.15, 0.85, (8, 2))
Z = np.vstack([INSIDE, RNG.uniform(-2, 3, (8, 2)), X[:2]])
Y = 3 + np.sin(4 * X[:, 0]) * np.cos(3 * X[:, 1])


def precise_predictions(kernel, alpha):
    mpmath = pytest.importorskip("mpmath")

    def entry(a, b):
        r = (
            mpmath.sqrt(sum((mpmath.mpf(p) - q) ** 2 for p, q in zip(a, b, strict=True)))
            / kernel.length_scale
        )
        s = mpmath.sqrt(5) * r
        return (
            mpmath.exp(-(r**2) / 2) if isinstance(kernel, Gaussian) else (1 + s + s * s / 3) * mpmath.exp(-s)
        )

    with mpmath.workdps(60):
        train, test = (mpmath.matrix([[entry(a, b) for b in X] for a in A]) for A in (X, Z))
        mean = mpmath.fsum(Y.tolist()) / len(Y)
        solved = mpmath.lu_solve(train + alpha * mpmath.eye(len(X)), mpmath.matrix(Y.tolist()) - mean)
        return np.array([float(value + mean) for value in test * solved])


@pytest.mark.parametrize(
    ("kernel", "alpha", "everywhere"),
    [
        (Gaussian(length_scale=0.7), 1e-14, False),
        (Gaussian(length_scale=0.9), 1e-12, False),
        (Gaussian(length_scale=0.3), 0, True),
        (Matern(nu=2.5, length_scale=2.0), 0, True),
        (Matern(nu=2.5, length_scale=2.0), 1e-16, True),
    ],
)
def test_bounds_hold_and_meet_tol_among_the_rows(kernel, alpha, everywhere):
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = KernelRidge(alpha, kernel=kernel, center_y=True).fit(X, Y)
    bound = model.error_bound(Z)
    assert (np.abs(model.predict(Z) - precise_predictions(kernel, alpha)) <= bound).all()
    assert (bound[: len(INSIDE)] <= 1e-3 * Y.std()).all() and (bound <= model.certificate_).all()
    assert (model.certificate_ <= 1e-3 * Y.std()) == everywhere
    assert ["between the training rows" in str(each.message) for each in caught] == [True] * (not everywhere)


def test_a_solve_says_when_only_extrapolation_is_uncertified():
    recipe = Recipe(kernel=Gaussian(length_scale=0.7), alpha=1e-14, center_y=True)
    with Engine() as engine:
        smooth, noisy = (solve(engine, recipe, X, y[:, None], np.ones(45)) for y in (Y, np.cos(99 * Y)))
    assert smooth.warning and smooth.between_rows <= 1e-3
    assert noisy.warning and noisy.between_rows > 1e-3


@pytest.mark.parametrize("alpha", [0, 1e-14, 1e-3])
def test_tol_never_changes_a_direct_solve(alpha):
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        tight, loose = (KernelRidge(alpha, kernel=Matern(), tol=tol).fit(X, Y) for tol in (1e-15, 10))
    assert np.array_equal(tight.dual_coef_, loose.dual_coef_)


def test_conflicting_targets_without_a_ridge_are_averaged_and_not_certified():
    with pytest.warns(LinAlgWarning, match="Singular matrix"):
        model = KernelRidge(0, kernel="rbf").fit([[0], [0], [1]], [1, 3, 5])
    mean, std = model.predict([[0]], return_std=True)
    assert mean == pytest.approx(2) and std < 1e-6 and np.isinf(model.error_bound([[0]]))
