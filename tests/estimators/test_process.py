"""The posterior's std, covariance, samples and slopes, on every kind of model."""

from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import KERNELS, SEMIDEFINITE, gram, smooth_problem
from scipy import sparse

from ridgewise import KernelRidge, load
from ridgewise.engines import Engine
from ridgewise.kernels import Gaussian, Laplacian, Linear, Matern, Projected, SameLevel, Tanimoto
from ridgewise.solvers.exact import ExactSolver
from ridgewise.solvers.problem import RidgeSystem
from ridgewise.uncertainty import conditioning, posterior
from ridgewise.uncertainty.calibrated import CalibratedPosterior
from ridgewise.uncertainty.full_scale import Decomposition, FullScalePosterior

KINDS = {
    "direct": {},
    "iterative": {"solver": "iterative"},
    "local": {"approximation": "local", "n_neighbors": 12},
    "nystrom": {"approximation": "nystrom", "rank": 15},
}


def dense_covariance(kernel, X, Z, noise):
    links = kernel(X, Z)
    return kernel(Z) - links.T @ np.linalg.solve(kernel(X) + np.diag(noise), links)


def dense_nystrom_covariance(kernel, X, Z, landmarks, noise):
    values, vectors = np.linalg.eigh(kernel(landmarks))
    root = vectors[:, values > 1e-14] / np.sqrt(values[values > 1e-14])
    train, test = kernel(X, landmarks) @ root, kernel(Z, landmarks) @ root
    precision = np.eye(root.shape[1]) + train.T @ (train / noise[:, None])
    return kernel(Z) - test @ test.T + test @ np.linalg.solve(precision, test.T)


def slopes_by_differences(function, Z, step=1e-5):
    moves = step * np.eye(Z.shape[1])
    return np.stack([(function(Z + move) - function(Z - move)) / (2 * step) for move in moves], axis=1)


@st.composite
def fitted(draw):
    kernel, kind = SEMIDEFINITE[draw(st.sampled_from(sorted(SEMIDEFINITE)))], draw(st.sampled_from([*KINDS]))
    outputs, seed = draw(st.sampled_from([None, 3])), draw(st.integers(0, 100))
    X, y, Z, _ = smooth_problem(40, outputs=outputs, seed=seed, test_rows=5)
    if kind == "local" and Engine().operator(kernel, X).metric() is None:
        kind = "direct"
    alpha = np.array([0.05, 0.3, 0.05]) if outputs and draw(st.booleans()) else 0.05
    weights = np.random.default_rng(seed).uniform(0.3, 3, 40)
    return KernelRidge(alpha, kernel=kernel, center_y=True, **KINDS[kind]).fit(X, y, weights), X, weights, Z


@settings(derandomize=True, deadline=None, max_examples=60)
@given(fitted())
def test_covariance_and_std_match_a_dense_reference(case):
    model, X, weights, Z = case
    mean, covariance = model.predict(Z, return_cov=True)
    std = model.predict(Z, return_std=True)[1].reshape(5, -1)
    assert covariance.shape == (5, *mean.shape)
    for output, alpha in enumerate(np.broadcast_to(model.alpha, std.shape[1])):
        expected = dense_covariance(model.kernel, X, Z, alpha / weights)
        if model.approximation == "nystrom":
            expected = dense_nystrom_covariance(model.kernel, X, Z, model.X_fit_, alpha / weights)
        np.testing.assert_allclose(covariance.reshape(5, 5, -1)[..., output], expected, atol=1e-8)
        np.testing.assert_allclose(std[:, output] ** 2, expected.diagonal(), atol=1e-8)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(fitted())
def test_slopes_match_finite_differences(case):
    model, _, _, Z = case
    for part, got in enumerate(model.predict_gradient(Z, return_std=True)):
        expected = slopes_by_differences(lambda Z, part=part: model.predict(Z, True)[part], Z, 1e-6)
        np.testing.assert_allclose(got, expected, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("kernel", [Gaussian(), Linear(), Tanimoto()])
def test_sparse_points_give_the_same_slopes_and_covariance(kernel):
    X = sparse.random_array((50, 60), density=0.04, rng=0, format="csr")
    y = np.cos(np.arange(40))
    thin, full = (KernelRidge(0.1, kernel=kernel).fit(each[:40], y) for each in (X, X.toarray()))
    Z = X[40:][np.diff(X[40:].indptr) > 0]
    for ask in (lambda m, Z: m.predict_gradient(Z, True), lambda m, Z: m.predict(Z, return_cov=True)[1]):
        np.testing.assert_allclose(ask(thin, Z), ask(full, Z.toarray()), atol=1e-10)


def test_samples_have_the_posterior_mean_and_covariance():
    X, Y, Z, _ = smooth_problem(30, outputs=2, test_rows=4)
    Z[3] = Z[0]
    model = KernelRidge([0.01, 1], kernel=Matern()).fit(X, Y)
    mean, covariance = model.predict(Z, return_cov=True)
    draws = model.sample_y(Z, 40_000)
    assert draws.shape == (4, 2, 40_000)
    np.testing.assert_allclose(draws.mean(axis=2), mean, atol=0.02)
    for output in range(2):
        np.testing.assert_allclose(np.cov(draws[:, output]), covariance[..., output], atol=0.02)
    np.testing.assert_allclose(draws[0], draws[3], atol=1e-6)
    assert np.array_equal(model.sample_y(Z), model.sample_y(Z))
    assert not np.array_equal(model.sample_y(Z), model.sample_y(Z, random_state=1))


def test_what_cannot_be_answered_names_the_cause():
    X, y, Z, _ = smooth_problem(20)
    model = KernelRidge(kernel="rbf").fit(X, y)
    for ask in (model.sample_y, lambda Z: model.predict(Z, return_cov=True)):
        with pytest.raises(MemoryError, match=r"covariance of 1,000,000 points needs .* return_std"):
            ask(np.zeros((10**6, 3)))
    with pytest.raises(RuntimeError, match="At most one"):
        model.predict(Z, return_std=True, return_cov=True)
    with pytest.raises(ValueError, match="n_samples"):
        model.sample_y(Z, 0)
    precomputed = KernelRidge(kernel="precomputed").fit(X @ X.T, y)
    with pytest.raises(ValueError, match="not a precomputed one"):
        precomputed.sample_y(Z @ X.T)
    with pytest.raises(ValueError, match="has no slopes"):
        precomputed.predict_gradient(Z @ X.T)
    with pytest.raises(ValueError, match="has no slopes"):
        KernelRidge(kernel=np.dot).fit(X, y).predict_gradient(Z)


MIXED = (
    Projected(kernel=KERNELS["warped"], matrix=np.eye(4)[:, :3])
    + 0.3 * Linear().on([0, 1])
    + 0.2 * SameLevel().on([3])
)


@pytest.mark.parametrize(
    ("kernel", "features", "kind"),
    [
        (Gaussian(length_scale=1.5), 2, "iterative"),
        (Matern(nu=0.5), 2, "local"),
        (Laplacian(length_scale=8.0), 6, "iterative"),
        (MIXED, 4, "iterative"),
    ],
)
def test_std_of_many_rows_is_within_five_percent(kernel, features, kind, monkeypatch):
    monkeypatch.setattr(conditioning, "_FACTOR_ROWS", 0)
    monkeypatch.setattr(conditioning, "_RANK_SHARE", 0.5)
    X, y, Z, _ = smooth_problem(2000, features, test_rows=200)
    if kernel is MIXED:
        X[:, 3], Z[:, 3] = np.arange(2000) % 150, np.arange(200)
    weights = np.random.default_rng(0).uniform(0.3, 3, 2000)
    model = KernelRidge(0.05, kernel=kernel, **KINDS[kind]).fit(X, y, weights)
    std, expected = model.predict(Z, return_std=True)[1], dense_covariance(kernel, X, Z, 0.05 / weights)
    with model.engine() as engine:
        assert isinstance(model.fit_.model.posterior(engine, 0.05), FullScalePosterior | CalibratedPosterior)
    exact = np.sqrt(expected.diagonal())
    assert np.quantile(np.abs(std / exact - 1), 0.95) < 0.05
    covariance = model.predict(Z[:40], return_cov=True)[1]
    np.testing.assert_allclose(covariance.diagonal(), std[:40] ** 2, rtol=1e-6)
    assert np.abs((covariance - expected[:40, :40]) / np.outer(exact, exact)[:40, :40]).max() < 0.2
    assert np.linalg.eigvalsh(covariance).min() > -1e-10


@pytest.mark.parametrize(("count", "by_distance"), [(0, False), (10, False), (10, True), (200, False)])
def test_full_scale_slopes_are_those_of_its_own_variance(count, by_distance):
    X, y, Z, _ = smooth_problem(200, test_rows=6)
    kernel, noise = Matern() + 0.1 * Linear(), np.full(200, 0.1)
    with Engine() as engine:
        train = engine.operator(kernel, X)
        search = KernelRidge(kernel=kernel).fit(X, y).fit_.model.search(engine) if by_distance else None
        parts = Decomposition.of(RidgeSystem(train, noise), 20, np.arange(3), np.random.default_rng(0))
        inner = FullScalePosterior(parts, parts.core(holding_out=False), count, search)
        for each in (inner, CalibratedPosterior(inner, 1.1)):

            def variance(Z, each=each):
                return each.variance(train.cross(Z), train.cross(Z).diagonal())

            expected = slopes_by_differences(variance, Z, 1e-7)
            np.testing.assert_allclose(each.variance_slopes(train.cross(Z)), expected, atol=1e-6)


@pytest.mark.parametrize("rows_per_point", [0, 1000], ids=["iterated", "factored"])
def test_an_approximation_that_fails_its_check_gives_way_to_solves(rows_per_point, monkeypatch):
    monkeypatch.setattr(conditioning, "_FACTOR_ROWS", 0)
    monkeypatch.setattr(conditioning, "_LADDER", ((10, (2,)),))
    monkeypatch.setattr(posterior, "_ROWS_PER_POINT", rows_per_point)
    X, y, Z, _ = smooth_problem(1100, test_rows=6)
    model = KernelRidge(0.01, kernel=Gaussian(), solver="iterative").fit(X, y)
    expected = dense_covariance(Gaussian(), X, Z, np.full(1100, 0.01))
    np.testing.assert_allclose(model.predict(Z, return_std=True)[1] ** 2, expected.diagonal(), rtol=1e-3)
    np.testing.assert_allclose(model.predict(Z, return_cov=True)[1], expected, atol=1e-3 * expected.max())
    exact = KernelRidge(0.01, kernel=Gaussian()).fit(X, y).predict_gradient(Z, return_std=True)[1]
    np.testing.assert_allclose(model.predict_gradient(Z, True)[1], exact, atol=0.02 * np.abs(exact).max())


@pytest.mark.parametrize("alpha", [0.1, 1e-6])
def test_a_sketched_nystrom_model_keeps_an_accurate_std_in_its_file(alpha, tmp_path):
    X, y, Z, _ = smooth_problem(6000, features=2)
    kernel = Gaussian(length_scale=1.2)
    model = KernelRidge(alpha, kernel=kernel, approximation="nystrom", rank=70, solver="iterative").fit(X, y)
    assert model.fit_.model.information.sampling > 0
    model.save(tmp_path / "model")
    std = load(tmp_path / "model").predict(Z, return_std=True)[1]
    expected = dense_nystrom_covariance(kernel, X, Z, model.X_fit_, np.full(6000, alpha)).diagonal()
    assert np.quantile(np.abs(std / np.sqrt(expected) - 1), 0.95) < 0.05


def test_many_ridges_share_one_decomposition(monkeypatch):
    X, Y, Z, _ = smooth_problem(120, outputs=40, test_rows=5)
    kernel, alphas, weights = Matern(), np.tile(np.logspace(-3, 2, 20), 2), np.linspace(0.5, 2, 120)
    alphas[0] = 0  # which takes a factor
    solvers = Mock(side_effect=ExactSolver)
    monkeypatch.setattr("ridgewise.models.exact.ExactSolver", solvers)
    model = KernelRidge(alphas, kernel=kernel).fit(X, Y, weights)
    assert solvers.call_count == 1 and (model.certificate_ < 1e-6).all()
    (mean, covariance), std = model.predict(Z, return_cov=True), model.predict(Z, return_std=True)[1]
    bound, slopes = model.error_bound(Z), model.predict_gradient(Z, return_std=True)[1]
    for output, alpha in enumerate(alphas):
        solved = np.linalg.solve(gram(kernel, X, X) + np.diag(alpha / weights), Y[:, output])
        assert (np.abs(mean[:, output] - gram(kernel, Z, X) @ solved) <= bound[:, output]).all()
        expected = dense_covariance(kernel, X, Z, alpha / weights)
        np.testing.assert_allclose(covariance[..., output], expected, atol=1e-10)
        np.testing.assert_allclose(std[:, output] ** 2, expected.diagonal(), atol=1e-10)
    np.testing.assert_allclose(
        slopes, slopes_by_differences(lambda Z: model.predict(Z, True)[1], Z), atol=1e-6
    )


@pytest.mark.parametrize("alpha", [1e-3, 100, 1e12])
def test_a_low_rank_alone_is_trusted_only_where_it_is_accurate(alpha, monkeypatch):
    monkeypatch.setattr(conditioning, "_FACTOR_ROWS", 0)
    X, Z = np.split(np.random.default_rng(0).normal(size=(1400, 2)), [1200])
    model = KernelRidge(alpha, kernel=Gaussian(), solver="iterative").fit(X, X[:, 0])
    expected = np.sqrt(dense_covariance(Gaussian(), X, Z, np.full(1200, alpha)).diagonal())
    np.testing.assert_allclose(model.predict(Z, return_std=True)[1], expected, rtol=0.03)
