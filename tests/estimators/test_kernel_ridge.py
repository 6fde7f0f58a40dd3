import json
import warnings
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import KERNELS, SEMIDEFINITE, dense_predictions, finite_differences, smooth_problem
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from ridgewise import KernelRidge, audit_gram, nystrom
from ridgewise.engines import resources
from ridgewise.kernels import Chi2, Gaussian, Linear, Matern, Polynomial

HARD_INPUTS = json.loads((Path(__file__).parent / "hard_inputs.json").read_text())


def fit_quietly(model, *data):
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(*data)


@pytest.mark.parametrize("alpha", [0.1, 1.0, 7.0])
def test_equal_training_blocks_can_predict_differently(alpha):
    model = KernelRidge(alpha, kernel="precomputed").fit([[1.0]], [1.0])
    assert model.dual_coef_ == pytest.approx([1 / (1 + alpha)], abs=1e-12)
    assert model.predict([[0.0], [0.5]]) == pytest.approx([0, 1 / (2 * (1 + alpha))], abs=1e-12)


def test_small_gram_error_with_a_large_test_error():
    approximate = nystrom(np.eye(2), sketch=[[1], [0.1]]).to_dense()
    np.testing.assert_allclose(approximate, np.array([[100, 10], [10, 1]]) / 101, atol=1e-12, rtol=0)
    model = KernelRidge(1, kernel="precomputed").fit(approximate[:1, :1], [1])
    report = audit_gram(np.eye(2), approximate, [1], [0], [1], 1)
    got = [model.dual_coef_[0], report.gram_error, report.fitted_error[0], report.prediction_error[0]]
    assert got == pytest.approx([101 / 201, 1 / 101, 1 / 402, 10 / 201], abs=1e-12)


@pytest.mark.parametrize("alpha", [0.0, 0.3, 1.0, 20.0])
def test_hypergradient_of_the_scalar_example(alpha):
    result = KernelRidge(alpha, kernel=Linear()).fit([[1]], [1]).hypergradient([[1]], [0])
    expected = 1 / (2 * (1 + alpha) ** 2), -1 / (1 + alpha) ** 3
    assert (result.loss, result.alpha) == pytest.approx(expected, abs=1e-12)


def test_nystrom_by_columns_and_by_rank_recovers_a_low_rank_matrix():
    M = np.random.default_rng(0).normal(size=(30, 4))
    for choice in ({"columns": [0, 1, 1, 2, 3, 9]}, {"rank": 10}):
        result = nystrom(M @ M.T, **choice)
        assert result.factor.shape == (30, 4)
        np.testing.assert_allclose(result.to_dense(), M @ M.T, atol=1e-10)
    with pytest.raises(ValueError, match="not positive semidefinite"):
        nystrom([[1, 2], [2, 1]], rank=1)


@st.composite
def problems(draw, kernels, rows):
    outputs, seed = draw(st.sampled_from([None, 1, 3])), draw(st.integers(0, 1000))
    X, y, X_test, y_test = smooth_problem(draw(rows), outputs=outputs, seed=seed, test_rows=15)
    rng = np.random.default_rng(seed)
    weights = draw(
        st.sampled_from([None, 10 ** rng.uniform(-2, 2, len(X)), rng.integers(3, size=len(X)) * 1.0])
    )
    if weights is not None:
        weights[0] = 1
    alpha = 10 ** draw(st.floats(-3, 1)) * (
        np.array([1, 3, 1]) if outputs == 3 and draw(st.booleans()) else 1
    )
    return kernels[draw(st.sampled_from(sorted(kernels)))], alpha, X, y, weights, X_test, y_test


@settings(derandomize=True, deadline=None, max_examples=150)
@given(problems(SEMIDEFINITE, st.integers(1, 400)), st.sampled_from([1, 2, 5, None, "direct"]))
def test_error_bound_is_never_below_the_true_error(problem, stop):
    kernel, alpha, X, y, weights, X_test, _ = problem
    how = {"solver": "direct"} if stop == "direct" else {"solver": "iterative", "max_iter": stop}
    model = KernelRidge(alpha, kernel=kernel, **how)
    model = fit_quietly(model, X, y, weights) if isinstance(stop, int) else model.fit(X, y, weights)
    X_test = np.vstack([X_test, X[:5]])
    error = np.abs(model.predict(X_test) - dense_predictions(kernel, X, y, X_test, alpha, weights))
    bound = model.error_bound(X_test)
    assert bound.shape == error.shape
    assert (error <= bound).all()
    assert np.isfinite(bound).all()


@settings(derandomize=True, deadline=None, max_examples=80)
@given(problems(KERNELS, st.integers(2, 40)), st.sampled_from([None, 1]), st.booleans())
def test_hypergradient_matches_finite_differences(problem, max_iter, center_y):
    kernel, alpha, X, y, weights, X_val, y_val = problem
    solver = "iterative" if max_iter and kernel.positive_semidefinite else "auto"
    model = KernelRidge(alpha, kernel=kernel, solver=solver, max_iter=max_iter, center_y=center_y)
    result = fit_quietly(model, X, y, weights).hypergradient(X_val, y_val)
    mean = np.average(y, axis=0, weights=weights) * center_y

    def loss(kernel, alpha):
        return (
            np.mean((dense_predictions(kernel, X, y - mean, X_val, alpha, weights) + mean - y_val) ** 2) / 2
        )

    assert result.loss == pytest.approx(loss(kernel, alpha))
    close = {"rtol": 2e-4, "atol": 1e-5 * result.loss}
    np.testing.assert_allclose(
        result.alpha, finite_differences(lambda a: loss(kernel, a), alpha, 1e-4), **close
    )
    for name, got in result.kernel.items():
        expected = finite_differences(
            lambda value, name=name: loss(kernel.with_params(**{name: value}), alpha),
            kernel.get_params()[name],
        )
        np.testing.assert_allclose(got, expected, **close, err_msg=name)


def test_hypergradient_through_the_iterative_solver():
    X, y, X_val, y_val = smooth_problem(5300)
    model = KernelRidge(0.1, kernel=Matern(length_scale=[1.0, 2.0, 1.5]))
    got = model.fit(X, y).hypergradient(X_val, y_val)
    assert model.solver_ == "iterative"
    expected = clone(model).set_params(solver="direct").fit(X, y).hypergradient(X_val, y_val)
    np.testing.assert_allclose(got.alpha, expected.alpha, rtol=1e-5)
    np.testing.assert_allclose(got.kernel["length_scale"], expected.kernel["length_scale"], rtol=1e-5)


@pytest.mark.parametrize("case", HARD_INPUTS, ids=lambda case: case["name"])
@pytest.mark.parametrize("solver", ["direct", "iterative"])
@pytest.mark.parametrize("threshold", [0, np.inf], ids=["numba", "numpy"])
def test_hard_inputs(case, solver, threshold, monkeypatch):
    monkeypatch.setattr(resources, "_WORTH_COMPILING", threshold)
    scale, name = case["length_scale"], case["kernel"]
    kernel = {"linear": Linear(), "gaussian": Gaussian(length_scale=scale)}.get(name)
    kernel = kernel or Matern(nu=int(name[-2]) / 2, length_scale=scale)
    X, X_test = (np.array(case[key], case["dtype"]) for key in ("X", "X_test"))
    model = fit_quietly(
        KernelRidge(case["alpha"], kernel=kernel, solver=solver), X, case["y"], case["sample_weight"]
    )
    error = np.abs(model.predict(X_test) - case["expected"])
    assert (error <= model.error_bound(X_test)).all()
    assert solver == "iterative" or error.max() <= case["atol"]


@pytest.mark.parametrize("alpha", [1e-4, 1e-8, 1e-11])
@pytest.mark.parametrize("layout", ["spread", "sorted duplicates", "far"])
@pytest.mark.parametrize("kernel", [Gaussian(length_scale=3.0), Matern(nu=2.5, matrix=np.eye(2) + 0.3)])
def test_rounding_allowance_against_high_precision(alpha, layout, kernel):
    mpmath = pytest.importorskip("mpmath")
    X, y, X_test, _ = smooth_problem(36, features=2, test_rows=6)
    if layout == "sorted duplicates":
        X, y = np.repeat(X[:3], 12, axis=0), np.sort(y)
    elif layout == "far":
        X[18:] += 1e5
        X_test[3:] += 1e5

    def exact_gram(A, B):
        def entry(a, b):
            difference = mpmath.matrix([[mpmath.mpf(p) - mpmath.mpf(q) for p, q in zip(a, b, strict=True)]])
            if isinstance(kernel, Gaussian):
                return mpmath.exp(-(mpmath.norm(difference) ** 2) / 18)
            s = mpmath.sqrt(5) * mpmath.norm(difference * mpmath.matrix(kernel.matrix.tolist()))
            return (1 + s + s * s / 3) * mpmath.exp(-s)

        return mpmath.matrix([[entry(a, b) for b in B] for a in A])

    with mpmath.workdps(40):
        coefficients = mpmath.lu_solve(exact_gram(X, X) + alpha * mpmath.eye(36), mpmath.matrix(y.tolist()))
        expected = np.array([float(value) for value in exact_gram(X_test, X) * coefficients])
    for solver in ("direct", "iterative"):
        model = fit_quietly(KernelRidge(alpha, kernel=kernel, solver=solver, tol=1e-14), X, y)
        assert (np.abs(model.predict(X_test) - expected) <= model.error_bound(X_test)).all()


@pytest.mark.parametrize(("alpha", "kernel"), [(1e-2, Matern(nu=0.5)), (1e-6, Gaussian(length_scale=0.7))])
@pytest.mark.parametrize("unit", [1e-150, 1.0, 1e150])
def test_iterative_solver_certifies_each_output_on_its_own_scale(alpha, kernel, unit):
    X, y, X_test, _ = smooth_problem(1500, outputs=2, noise=0.01)
    y = y * [unit, 1e-6]
    model = KernelRidge(alpha, kernel=kernel, solver="iterative").fit(X, y)
    error = np.abs(model.predict(X_test) - dense_predictions(kernel, X, y, X_test, alpha))
    assert (error <= model.error_bound(X_test)).all()
    assert (model.error_bound(X_test) <= model.certificate_).all()
    assert (model.certificate_ <= 1e-3 * (y / [unit, 1]).std(axis=0) * [unit, 1]).all()


def test_an_early_stop_warns_with_what_it_reached():
    X, y, _, _ = smooth_problem(800)
    with pytest.warns(ConvergenceWarning, match=r"certified only to .* Raise max_iter"):
        KernelRidge(1e-4, kernel=Matern(nu=0.5), solver="iterative", max_iter=1).fit(X, y)


@pytest.mark.parametrize(
    "options", [{"alpha": 0, "kernel": "rbf", "gamma": 1e-3}, {"kernel": "sigmoid"}, {"alpha": 0}]
)
@pytest.mark.filterwarnings("ignore:Singular matrix")
def test_no_bound_without_a_proof(options):
    X, y, X_test, _ = smooth_problem(30)
    assert np.isinf(KernelRidge(**options).fit(X, y).error_bound(X_test)).all()


@pytest.mark.parametrize("solver", ["direct", "iterative"])
def test_precomputed_kernel_with_zero_weights(solver):
    X, y, X_test, y_test = smooth_problem(200)
    kernel, weights = Matern(), np.arange(200) % 3 * 1.0
    model = KernelRidge(0.1, kernel="precomputed", solver=solver).fit(kernel(X), y, weights)
    cross = kernel(X_test, X)
    error = np.abs(model.predict(cross) - dense_predictions(kernel, X, y, X_test, 0.1, weights))
    assert (error <= model.error_bound(cross, diagonal=np.ones(40))).all()
    twin = KernelRidge(0.1, kernel=kernel).fit(X, y, weights)
    assert model.hypergradient(cross, y_test).alpha == pytest.approx(twin.hypergradient(X_test, y_test).alpha)
    with pytest.raises(ValueError, match="diagonal"):
        model.error_bound(cross)


def test_posterior_std_is_never_a_false_zero():
    X, y, _, _ = smooth_problem(50)
    model = fit_quietly(KernelRidge(1e-18, kernel=Matern(nu=0.5)), X, y)
    assert (model.predict(X, return_std=True)[1] > 0).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": [1, np.nan, 2]}, "y contains NaN or infinity in 1 of its rows, first at position 1"),
        ({"y": [1, np.inf, 2]}, "infinity"),
        ({"y": ["a", "b", "c"]}, "must be numeric"),
        ({"y": [1, 2]}, "X has 3 rows, but y has 2"),
        ({"sample_weight": [1, -1, 1]}, "Negative values in sample_weight"),
        ({"sample_weight": [0, 0, 0]}, "zero"),
        ({"X": np.empty((0, 3)), "y": []}, "0 sample"),
    ],
)
def test_bad_input_names_its_cause(change, message):
    with pytest.raises(ValueError, match=message):
        KernelRidge().fit(**{"X": np.eye(3), "y": [1, 2, 3]} | change)


def test_bound_allows_for_a_metric_whose_terms_cancel():
    rng = np.random.default_rng(0)
    start, duration = rng.integers(1.6e9, 1.7e9, 60), rng.integers(30, size=60)
    X, y = np.column_stack([start, start + duration]), np.sin(duration / 5)
    model = KernelRidge(0.1, kernel=Gaussian(matrix=[[-1 / 3], [1 / 3]])).fit(X[:40], y[:40])
    exact = dense_predictions(Gaussian(length_scale=3), duration[:40, None], y[:40], duration[40:, None], 0.1)
    assert (np.abs(model.predict(X[40:]) - exact) <= model.error_bound(X[40:])).all()


def test_a_sum_with_one_far_reaching_part_converges():
    X, y, _, _ = smooth_problem(1500)
    kernel = Gaussian(length_scale=0.7).on([1, 2, 3]) + 1e-6 * Gaussian(length_scale=1000).on([0])
    model = KernelRidge(1e-5, kernel=kernel, solver="iterative")
    assert model.fit(np.column_stack([3600.0 * np.arange(1500), X]), y).certificate_ <= 1e-3 * y.std()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_kernel_that_overflows_is_refused():
    X, y, _, _ = smooth_problem(30)
    with pytest.raises(ValueError, match="rescale X"):
        KernelRidge(kernel="poly", solver="iterative").fit(X * 1e160, y)


def test_without_a_ridge_the_std_is_the_prior_outside_the_span():
    model = KernelRidge(0).fit([[1, 0], [2, 0], [3, 0]], [1, 2, 3])
    np.testing.assert_allclose(model.predict([[5, 0], [5, 2]], return_std=True)[1], [0, 2], atol=1e-12)


@pytest.mark.parametrize("size", [1e-200, 1.0, 1e160])
def test_chi2_takes_frozen_histograms_of_any_size(size):
    H = np.random.default_rng(0).random((60, 5))
    scaled = H * size
    scaled.flags.writeable = False
    got = KernelRidge(kernel="chi2", gamma=1 / size).fit(scaled, H[:, 0]).predict(scaled[:1])
    np.testing.assert_allclose(got, dense_predictions(Chi2(), H, H[:, 0], H[:1], 1.0))


@pytest.mark.parametrize("kernel", ["chi2", "linear", "rbf"])
def test_a_sparse_matrix_with_repeated_entries_is_left_as_it_is(kernel):
    X = sparse.csr_matrix(([1.0, 2, 3], [1, 0, 1], [0, 3]), shape=(1, 2))
    model = KernelRidge(kernel=kernel).fit(sparse.csr_array(np.tri(3, 2)), [1, 2, 3])
    np.testing.assert_allclose(model.predict(X), model.predict(np.array([[2.0, 4.0]])))
    assert model.error_bound(X) < 1e-9 and X.data.tolist() == [1, 2, 3]


def test_sparse_columns_of_unequal_scale_converge():
    X = sparse.random_array((2000, 400), density=0.01, rng=0) @ sparse.diags_array(np.logspace(0, 3, 400))
    model = KernelRidge(solver="iterative").fit(X, np.random.default_rng(1).normal(size=2000))
    assert model.n_iter_ < 400 and model.certificate_ < 1.1e-3


def test_predictions_in_batches_keep_their_order(monkeypatch):
    X, Y, X_test, _ = smooth_problem(50, outputs=2)
    monkeypatch.setattr("ridgewise.models.base._BATCH", 7)
    got = KernelRidge(kernel=Matern()).fit(X, Y).predict(X_test)
    np.testing.assert_allclose(got, dense_predictions(Matern(), X, Y, X_test, 1.0))


@pytest.mark.parametrize("kernel", ["linear", Polynomial(degree=1, coef0=0)], ids=["primal", "dual"])
@pytest.mark.parametrize("seed", range(8))
def test_the_bound_covers_what_the_fit_makes_of_a_rounded_mean(kernel, seed):
    rng = np.random.default_rng(seed)
    x, y, weights = 10 + rng.normal(size=20), 1.7e9 + rng.normal(size=20), rng.uniform(0.5, 2, 20)
    model = KernelRidge(1.0, kernel=kernel, center_y=True).fit(x[:, None], y, weights)
    xs, ys, ws = (np.array([Fraction(each) for each in values]) for values in (x, y, weights))
    mean = ws @ ys / ws.sum()
    exact = mean + 1000 * (ws * xs @ (ys - mean)) / (ws @ xs**2 + 1)
    assert abs(Fraction(model.predict([[1000.0]])[0]) - exact) <= model.error_bound([[1000.0]])[0] < 0.01
