import pickle
import warnings

import numpy as np
import pytest
from reference import STATIONARY, dense_predictions, finite_differences, gram, smooth_problem
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_approximation import Nystroem, RBFSampler
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from ridgewise import KernelRidge, audit, rank_curve
from ridgewise.kernels import Gaussian, Linear, Matern

KERNEL = Matern(length_scale=[1.0, 2.0, 1.5])


def dense_nystrom(kernel, X, Y, X_test, landmarks, alpha, weights):
    whitener = np.linalg.inv(np.linalg.cholesky(gram(kernel, landmarks, landmarks))).T
    features, test = (gram(kernel, points, landmarks) @ whitener for points in (X, X_test))
    return Ridge(alpha, fit_intercept=False).fit(features, Y, weights).predict(test)


def dense_local(kernel, X, Y, X_test, alpha, weights, neighbours):
    pairs = zip(X_test, neighbours, strict=True)
    return np.vstack([dense_predictions(kernel, X[i], Y[i], z[None], alpha, weights[i]) for z, i in pairs])


@pytest.mark.parametrize("solver", ["direct", "iterative"])
@pytest.mark.parametrize("landmarks", ["rpcholesky", "uniform", "own"])
@pytest.mark.parametrize("kernel", [KERNEL, Gaussian(length_scale=1.2), STATIONARY["sum"]])
def test_nystrom_matches_the_dense_model_of_its_landmarks(solver, landmarks, kernel):
    X, Y, X_test, _ = smooth_problem(3000, outputs=2)
    weights, alpha = np.arange(3000) % 3 * 1.0, np.array([0.01, 1.0])
    landmarks = X[:60] + 0.01 if landmarks == "own" else landmarks
    model = KernelRidge(
        alpha, kernel=kernel, approximation="nystrom", rank=60, landmarks=landmarks, solver=solver
    )
    model.fit(X, Y, weights)
    assert (model.X_fit_.shape, model.dual_coef_.shape, model.solver_) == ((60, 3), (60, 2), solver)
    expected = dense_nystrom(kernel, X, Y, X_test, model.X_fit_, alpha, weights)
    np.testing.assert_allclose(
        model.predict(X_test), expected, atol=1e-7 if solver == "direct" else 1e-3 * Y.std()
    )
    assert np.isinf(model.error_bound(X_test)).all()


@pytest.mark.parametrize("kernel", [Linear(), Gaussian(length_scale=30.0), KERNEL])
def test_nystrom_at_full_rank_is_exact_even_with_dependent_landmarks(kernel):
    X, y, X_test, _ = smooth_problem(150)
    for options in ({"rank": 1000}, {"landmarks": np.vstack([X, X])}):
        model = KernelRidge(0.1, kernel=kernel, approximation="nystrom", **options).fit(X, y)
        np.testing.assert_allclose(
            model.predict(X_test), dense_predictions(kernel, X, y, X_test, 0.1), atol=1e-6
        )


def test_nystrom_on_sparse_rows_and_on_stored_wide_rows():
    X = sparse.random(1500, 120, density=0.04, random_state=0, format="csr")
    y, kernel = X @ np.cos(np.arange(120)), Gaussian(length_scale=2.0)
    for points in (X, X.toarray()):
        model = KernelRidge(
            0.1, kernel=kernel, approximation="nystrom", rank=40, solver="iterative", max_memory="1GB"
        )
        predictions = model.fit(points, y).predict(points[:30])
        landmarks = sparse.csr_array(model.X_fit_).toarray()
        expected = dense_nystrom(kernel, X.toarray(), y, X[:30].toarray(), landmarks, 0.1, None)
        np.testing.assert_allclose(predictions, expected, atol=1e-3 * y.std())


def test_nystrom_says_when_it_has_not_converged():
    X, y, _, _ = smooth_problem(3000)
    with pytest.warns(ConvergenceWarning, match="stopped after 1 iterations"):
        KernelRidge(
            0.01, kernel=KERNEL, approximation="nystrom", rank=80, solver="iterative", max_iter=1
        ).fit(X, y)


def test_automatic_rank_grows_with_what_there_is_to_learn():
    X, smooth, _, _ = smooth_problem(3000, features=2)
    wiggly = np.sin(9 * X[:, 0]) * np.cos(9 * X[:, 1])
    model = KernelRidge(0.1, kernel=Matern(length_scale=0.8), approximation="nystrom")
    assert len(model.fit(X, smooth).X_fit_) <= 256 < len(model.fit(X, wiggly).X_fit_)


def test_nystrom_keeps_only_its_landmarks():
    X, y, X_val, y_val = smooth_problem(5000)
    model = KernelRidge(kernel=KERNEL, approximation="nystrom", rank=20).fit(X, y)
    assert len(pickle.dumps(model)) < 5000
    X[0] += 1
    with pytest.raises(ValueError, match="Fit it again"):
        model.hypergradient(X_val, y_val)


@pytest.mark.parametrize("rows", [60, 6000])
def test_local_model_is_exact_on_the_nearest_rows(rows):
    X, Y, X_test, _ = smooth_problem(rows, outputs=2, test_rows=300)
    weights, alpha = np.linspace(0.5, 2, rows), np.array([0.1, 0.5])
    model = KernelRidge(alpha, kernel=KERNEL, approximation="local", n_neighbors=12).fit(X, Y, weights)
    nearest = cdist(X_test / KERNEL.length_scale, X / KERNEL.length_scale).argsort(axis=1)[:, :12]
    expected = dense_local(KERNEL, X, Y, X_test, alpha, weights, nearest)
    np.testing.assert_allclose(model.predict(X_test), expected, atol=1e-10)
    np.testing.assert_allclose(model.predict(X_test[:1]), expected[:1], atol=1e-10)


@pytest.mark.parametrize("approximation", ["nystrom", "local"])
def test_hypergradient_of_an_approximation_matches_finite_differences(approximation):
    X, Y, X_val, Y_val = smooth_problem(150, outputs=2)
    weights, alpha = np.linspace(0.5, 2, 150), np.array([0.1, 0.5])
    model = KernelRidge(alpha, kernel=KERNEL, approximation=approximation, rank=15, n_neighbors=10)
    result = model.fit(X, Y, weights).hypergradient(X_val, Y_val)
    nearest = cdist(X_val / KERNEL.length_scale, X / KERNEL.length_scale).argsort(axis=1)[:, :10]

    def loss(length_scale, alpha):
        kernel = Matern(length_scale=length_scale)
        if approximation == "local":
            return np.mean((dense_local(kernel, X, Y, X_val, alpha, weights, nearest) - Y_val) ** 2) / 2
        return np.mean((dense_nystrom(kernel, X, Y, X_val, model.X_fit_, alpha, weights) - Y_val) ** 2) / 2

    scales = KERNEL.length_scale
    assert result.loss == pytest.approx(loss(scales, alpha))
    np.testing.assert_allclose(result.alpha, finite_differences(lambda a: loss(scales, a), alpha), rtol=1e-5)
    expected = finite_differences(lambda each: loss(each, alpha), scales)
    np.testing.assert_allclose(result.kernel["length_scale"], expected, rtol=1e-5)


@pytest.mark.parametrize("features", [Nystroem, RBFSampler, None])
@pytest.mark.parametrize("options", [{}, {"solver": "iterative"}, {"solver": "iterative", "max_iter": 1}])
def test_audit_brackets_the_true_distance(features, options):
    X, y, X_test, _ = smooth_problem(1200)
    if features is None:
        model = KernelRidge(0.01, kernel="rbf", gamma=3, approximation="local", n_neighbors=10)
    else:
        model = make_pipeline(features(gamma=3, n_components=50, random_state=0), Ridge(0.01))
    predictions = model.fit(X, y).predict(X_test)
    with warnings.catch_warnings(action="ignore" if "max_iter" in options else "error"):
        result = audit(predictions, KernelRidge(0.01, kernel="rbf", gamma=3, **options), X, y, X_test)
    distance = np.abs(predictions - dense_predictions(Gaussian(length_scale=6**-0.5), X, y, X_test, 0.01))
    assert (result.error_lower <= distance).all() and (distance <= result.error_upper).all()
    assert "max_iter" in options or (result.error_upper - result.error_lower).max() <= 2e-3 * y.std()


def test_audit_refuses_a_reference_that_is_not_exact_and_predictions_of_another_shape():
    X, y, X_test, _ = smooth_problem(30)
    with pytest.raises(ValueError, match="approximation=None"):
        audit(np.zeros(40), KernelRidge(approximation="nystrom"), X, y, X_test)
    with pytest.raises(ValueError, match="predictions has shape"):
        audit(np.zeros(39), KernelRidge(), X, y, X_test)


def test_rank_curve_matches_dense_errors():
    X, y, X_test, _ = smooth_problem(400)
    exact = KernelRidge(0.1, kernel=KERNEL)
    curve = rank_curve(exact, X, y, X_test, ranks=[10, 80, 400])
    model = KernelRidge(0.1, kernel=KERNEL, approximation="nystrom", rank=80).fit(X, y)
    K, cross = gram(KERNEL, X, X), gram(KERNEL, X, model.X_fit_)
    left = K - cross @ np.linalg.solve(gram(KERNEL, model.X_fit_, model.X_fit_), cross.T)
    fitted, tested = (model.predict(P) - dense_predictions(KERNEL, X, y, P, 0.1) for P in (X, X_test))
    assert curve.gram_error[1] == pytest.approx(np.linalg.norm(left, 2) / np.linalg.norm(K, 2), rel=0.02)
    assert curve.fitted_error[1] == pytest.approx(np.sqrt(np.mean(fitted**2)))
    assert curve.test_error[1] == pytest.approx(np.abs(tested).max())
    assert [curve.smallest_rank(limit) for limit in (1.01 * np.abs(tested).max(), 1e-6, 0)] == [80, 400, None]


@pytest.mark.parametrize(("unit", "weight"), [(1e40, 1.0), (1e-40, 1.0), (1.0, 1e36), (1.0, 1e-50)])
def test_iterative_nystrom_ignores_the_units_of_targets_and_weights(unit, weight):
    X, y, X_test, _ = smooth_problem(2000)
    model = KernelRidge(
        0.1 * weight, kernel=KERNEL, approximation="nystrom", landmarks=X[:40], solver="iterative"
    )
    got = model.fit(X, y * unit, weight).predict(X_test) / unit
    np.testing.assert_allclose(
        got, dense_nystrom(KERNEL, X, y, X_test, X[:40], 0.1, None), atol=1e-3 * y.std()
    )


def test_nystrom_refuses_features_that_a_timestamp_would_drown():
    X, y, _, _ = smooth_problem(300)
    with pytest.raises(ValueError, match="Centre and scale X"):
        KernelRidge(approximation="nystrom").fit(np.column_stack([1.7e9 + 1e4 * np.arange(300), X]), y)
