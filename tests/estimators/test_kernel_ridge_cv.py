import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import KERNELS, dense_predictions, finite_differences, smooth_problem
from scipy import sparse
from sklearn.linear_model import RidgeCV
from sklearn.utils.estimator_checks import parametrize_with_checks

from ridgewise import KernelRidgeCV, load
from ridgewise.engines import Engine
from ridgewise.kernels import Gaussian, Linear, Matern
from ridgewise.tuning import leave_one_out
from ridgewise.tuning.kernel_weights import loss_and_slopes

ALPHAS = np.array([0.003, 0.1, 3.0])


def refitted_residuals(kernel, X, Y, weights, alpha, center):
    residuals = np.empty(Y.shape)
    for row in range(len(X)):
        others = np.where(np.arange(len(X)) == row, 0, weights)
        centred = Y - center * np.average(Y, axis=0, weights=others)
        residuals[row] = centred[row] - dense_predictions(kernel, X, centred, X[[row]], alpha, others)[0]
    return residuals


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.sampled_from(sorted(KERNELS)), st.booleans(), st.booleans(), st.integers(0, 100))
def test_choice_and_residuals_match_refitting(name, per_target, center, seed):
    X, Y, Z, _ = smooth_problem(14, outputs=3, seed=seed, noise=np.array([0.01, 0.3, 2]))
    kernel, weights = KERNELS[name], np.random.default_rng(seed).uniform(0.2, 3, 14) * (np.arange(14) != 4)
    model = KernelRidgeCV(ALPHAS, kernel=kernel, alpha_per_target=per_target, center_y=center)
    model.fit(X, Y, weights)
    residuals = np.array([refitted_residuals(kernel, X, Y, weights, alpha, center) for alpha in ALPHAS])
    losses = np.average(residuals**2, axis=1, weights=weights)
    best = losses.argmin(axis=0) if per_target else losses.sum(axis=1).argmin()
    np.testing.assert_allclose(model.loo_losses_, losses, rtol=1e-6)
    assert np.array_equal(model.alpha_, ALPHAS[best])
    np.testing.assert_allclose(model.loo_residuals_, residuals[best, :, np.arange(3)].T, atol=1e-6)
    mean = center * np.average(Y, axis=0, weights=weights)
    error = np.abs(model.predict(Z) - mean - dense_predictions(kernel, X, Y - mean, Z, model.alpha_, weights))
    assert (error <= np.minimum(model.error_bound(Z) + 1e-11, 1e-7)).all()


@pytest.mark.parametrize("features", [5, 60])
@pytest.mark.parametrize("per_target", [False, True])
def test_a_linear_kernel_agrees_with_ridge_cv(features, per_target):
    X, Y, Z, _ = smooth_problem(40, features, outputs=4, noise=np.array([0, 0.1, 1, 9]))
    options = {"alphas": np.logspace(-2, 3, 11), "alpha_per_target": per_target}
    theirs = RidgeCV(fit_intercept=False, **options).fit(X, Y)
    for points in (X, sparse.csr_array(X)):
        ours = KernelRidgeCV(**options).fit(points, Y)
        np.testing.assert_allclose(ours.alpha_, theirs.alpha_)
        np.testing.assert_allclose(ours.best_score_, theirs.best_score_, rtol=1e-6)
        np.testing.assert_allclose(ours.predict(Z), theirs.predict(Z), atol=1e-8)


def test_every_way_to_give_a_kernel_agrees():
    X, y, Z, _ = smooth_problem(25, test_rows=5)
    kernel, weights = Gaussian(), np.arange(25) % 4
    expected = KernelRidgeCV(ALPHAS, kernel=kernel).fit(X, y, weights)
    for options, train, test in [
        ({"kernel": "rbf", "gamma": 0.5}, X, Z),
        ({"kernel": lambda a, b: np.exp(-((a - b) ** 2).sum() / 2)}, X, Z),
        ({"kernel": "precomputed"}, kernel(X), kernel(Z, X)),
    ]:
        model = KernelRidgeCV(ALPHAS, **options).fit(train, y, weights)
        np.testing.assert_allclose(model.loo_residuals_, expected.loo_residuals_, atol=1e-9)
        np.testing.assert_allclose(model.predict(test), expected.predict(Z), atol=1e-9)


def test_repeated_rows_are_left_out_together():
    X, y, _, _ = smooth_problem(30, noise=1)
    counts = 1 + np.arange(30) % 3
    weighed = KernelRidgeCV(ALPHAS, kernel="rbf").fit(X, y, counts)
    repeated = KernelRidgeCV(ALPHAS, kernel="rbf").fit(X.repeat(counts, axis=0), y.repeat(counts))
    np.testing.assert_allclose(repeated.loo_residuals_, weighed.loo_residuals_.repeat(counts))


@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_the_float32_scan_gives_the_same_losses(unit, monkeypatch):
    X, Y, _, _ = smooth_problem(150, outputs=3)
    model = KernelRidgeCV(np.logspace(-9, 3, 7), kernel=Matern(), center_y=True)
    expected = model.fit(X, Y).loo_losses_
    monkeypatch.setattr(leave_one_out, "_SINGLE_PRECISION_WORK", 0)
    np.testing.assert_allclose(model.fit(X, Y * unit).loo_losses_ / unit**2, expected, rtol=1e-4)


@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize("per_output", [False, True])
def test_slopes_in_the_kernel_weights_match_finite_differences(center, per_output):
    X, Y, _, _ = smooth_problem(30, outputs=3, noise=np.array([0.01, 0.3, 2]))
    matrices, weights = [Gaussian()(X), Linear()(X), Matern(nu=0.5)(X)], np.linspace(0.5, 2, 30)

    def evaluate(shares):
        return loss_and_slopes(Engine(), matrices, shares, Y, weights, ALPHAS, per_output, center)

    shares = np.array([0.5, 0.2, 0.3])
    expected = finite_differences(lambda each: evaluate(each)[0], shares)
    np.testing.assert_allclose(evaluate(shares)[1], expected, rtol=1e-5)


def test_kernel_weights_find_the_columns_that_matter_and_are_saved(tmp_path):
    X, _, Z, _ = smooth_problem(80)
    y = np.sin(2 * X[:, 1]) + 0.1 * np.random.default_rng(0).normal(size=80)
    kernels = [Gaussian().on([0]), Gaussian().on([1]), Linear().on([2])]
    listed = KernelRidgeCV(ALPHAS, kernel=kernels).fit(X, y)
    assert listed.kernel_weights_[1] > 0.95 and listed.kernel_weights_.sum() == pytest.approx(1)
    stacked = KernelRidgeCV(ALPHAS, kernel="precomputed").fit([each(X) for each in kernels], y)
    for model, test in ((listed, Z), (stacked, np.array([each(Z, X) for each in kernels]))):
        model.save(tmp_path / "model")
        loaded = load(tmp_path / "model")
        np.testing.assert_allclose(loaded.predict(test), listed.predict(Z), atol=1e-5)
        for name in ("alpha_", "kernel_weights_", "loo_residuals_", "certificate_"):
            assert np.array_equal(getattr(loaded, name), getattr(model, name))
    with pytest.raises(ValueError, match="weighs 3 precomputed kernels"):
        stacked.predict(kernels[0](Z, X))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"alphas": [1, 0]}, ValueError, "finite, positive"),
        ({"alphas": []}, ValueError, "one or more"),
        ({"alphas": [1e-30], "kernel": "rbf", "gamma": 1e-6}, ValueError, "lost in the rounding"),
        ({"kernel": []}, ValueError, "one or more kernel"),
        ({"kernel": ["rbf", "precomputed"]}, ValueError, "list of matrices"),
        ({"kernel": "precomputed"}, ValueError, "square"),
        ({"kernel": "rbf", "max_memory": 1000}, MemoryError, "eigendecomposition of 30 rows"),
    ],
)
def test_bad_input_names_its_cause(options, error, message):
    with pytest.raises(error, match=message):
        KernelRidgeCV(**options).fit(*smooth_problem(30)[:2])


@parametrize_with_checks([KernelRidgeCV(), KernelRidgeCV(kernel="rbf", alpha_per_target=True, center_y=True)])
def test_estimator_checks(estimator, check):
    check(estimator)
