import numpy as np
import pandas as pd
import pytest
from reference import gram, rmse, smooth_problem
from sklearn.base import clone
from sklearn.linear_model import RidgeCV

from ridgewise import AutoKernelRidge, load
from ridgewise.kernels import Gaussian, Linear, Matern, Periodic, Tanimoto
from ridgewise.models.responses import Calibrated, Exponential, LogOdds
from ridgewise.uncertainty.probabilities import Link


@pytest.fixture(scope="module")
def skewed():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"a": rng.normal(0, 50, 150), "kind": rng.choice(["p", "q"], 150), "b": rng.normal(3, 0.1, 150)}
    )
    y = np.exp(0.5 * np.sin(X.a / 50) + 4 * (X.b - 3) + 0.3 * (X.kind == "p") + 0.2 * rng.normal(size=150))
    model = AutoKernelRidge().fit(X[:140], y[:140])
    assert {member.link for member in model.members_} == {"identity", "log"}
    return model, X[140:]


def test_slopes_of_the_mean_and_the_std_match_finite_differences(skewed):
    model, X = skewed
    slopes = np.array(model.predict_gradient(X, return_std=True))
    assert np.isnan(slopes[:, :, 1]).all()
    for position, name, step in ((0, "a", 1e-4), (2, "b", 2e-7)):
        up, down = (
            np.array(model.predict(X.assign(**{name: X[name] + each}), return_std=True))
            for each in (step, -step)
        )
        expected = (up - down) / (2 * step)
        np.testing.assert_allclose(slopes[:, :, position], expected, atol=1e-3 * np.abs(expected).max())


@pytest.mark.parametrize(
    ("response", "outputs"),
    [(LogOdds(), 1), (Calibrated(Link(np.arange(1.0, 10), np.zeros(3))), 3), (Exponential(0.8), 1)],
)
def test_the_slope_of_a_response_matches_finite_differences(response, outputs):
    scores = np.random.default_rng(0).uniform(-0.2, 1.2, (100, outputs))
    expected = (response(scores + 1e-7) - response(scores - 1e-7)) / 2e-7
    np.testing.assert_allclose(response.slope(scores), expected, rtol=1e-6)


def test_the_covariance_is_that_of_the_samples_and_the_std(skewed):
    model, X = skewed
    (mean, covariance), draws = model.predict(X, return_cov=True), model.sample_y(X, 20_000)
    np.testing.assert_allclose(
        np.sqrt(covariance.diagonal()), model.predict(X, return_std=True)[1], rtol=1e-6
    )
    np.testing.assert_allclose(np.cov(draws), covariance, atol=0.1 * covariance.max())
    np.testing.assert_allclose(draws.mean(axis=1), mean, rtol=0.02)
    np.testing.assert_array_equal(model.sample_y(X, 3), model.sample_y(X, 3))


def test_a_known_noise_gives_the_dense_process_with_that_noise():
    X, y, X_test, _ = smooth_problem(60, features=1, noise=0.2, test_rows=6)
    noise = np.linspace(0.1, 0.4, 60)
    model = AutoKernelRidge(kernel=Matern()).fit(X, y, noise=noise)
    signal = model.members_[0].amplitude[0] ** 2
    K, cross = (signal * gram(model.kernel_, each, X) for each in (X, X_test))
    weights = np.linalg.solve(K + np.diag(noise**2), cross.T).T
    mean, covariance = model.predict(X_test, return_cov=True)
    centre = np.average(y, weights=noise**-2)
    np.testing.assert_allclose(mean, centre + weights @ (y - centre), atol=1e-7)
    np.testing.assert_allclose(
        covariance, signal * gram(model.kernel_, X_test, X_test) - weights @ cross.T, atol=1e-8
    )


def test_no_noise_interpolates_even_what_looks_noisy():
    X, y, _, _ = smooth_problem(30, noise=0.3)
    mean, std = AutoKernelRidge(noise=0).fit(X, y).predict(X, return_std=True)
    np.testing.assert_allclose(mean, y, atol=1e-6)
    assert std.max() < 1e-3


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_exact_data_keeps_its_digits_whatever_tol_is():
    X, y, X_test, y_test = smooth_problem(70, features=2, noise=0)
    predictions = [AutoKernelRidge(tol=tol).fit(X, y).predict(X_test) for tol in (1e-8, 10)]
    np.testing.assert_array_equal(*predictions)
    assert rmse(predictions[0], y_test) < 2e-5


def test_each_output_gets_its_own_ridge():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 30))
    signal = X @ rng.normal(size=(30, 20)) / np.sqrt(30)
    Y = signal + np.repeat([0.05, 8.0], 10) * rng.normal(size=signal.shape)
    model = AutoKernelRidge(effort="low").fit(X[:700], Y[:700])
    peer = RidgeCV(np.logspace(-3, 5, 17), alpha_per_target=True).fit(X[:700], Y[:700])
    ours, theirs = (
        rmse(each.predict(X[700:]), signal[700:]).reshape(2, 10).mean(axis=1) for each in (model, peer)
    )
    assert (ours < 1.2 * theirs).all() and model.alpha_[:10].max() < model.alpha_[10:].min()


def test_a_kernel_speaks_of_the_users_columns_and_units(tmp_path):
    rng = np.random.default_rng(0)
    days = np.sort(rng.choice(2000, 300, replace=False))
    X = pd.DataFrame(
        {
            "kind": rng.choice(["p", "q", "r"], 300),
            "junk": rng.normal(size=300),
            "date": pd.Timestamp("2015-01-01") + pd.to_timedelta(days, "D"),
            "metres": rng.uniform(0, 900, 300),
        }
    )
    y = (
        np.sin(2 * np.pi * days / 200)
        + np.sin(X.metres / 150)
        + (X.kind == "q")
        + 0.05 * rng.normal(size=300)
    )
    kernel = Periodic(period=203).on("date") + Matern().on([3]) + Gaussian().on(["kind", "metres"])
    model = AutoKernelRidge(kernel=kernel).fit(X, y)
    cycle, smooth, _ = (part.kernel for part in model.kernel_.kernels)
    assert cycle.period == pytest.approx(200, abs=0.5) and 100 < smooth.length_scale[0] < 5000
    np.testing.assert_array_equal(model.predict(X.assign(junk=0.0)), model.predict(X))
    assert rmse(model.predict(X), y) < 0.06
    again = AutoKernelRidge(kernel=model.kernel_, max_time=1e-9).fit(X, y)
    encoded = model.preprocessor_.transform(X[:9])
    np.testing.assert_allclose(
        again.members_[0].kernel(encoded), model.members_[0].kernel(encoded), rtol=1e-9
    )
    model.save(tmp_path / "model")
    assert not clone(load(tmp_path / "model")).kernel.kernels[1].kernel.with_params(nu=2.5).has_scale


def test_a_searched_kernel_can_be_passed_back(skewed):
    model, X = skewed
    X = pd.concat([X.assign(a=X.a + shift) for shift in range(5)])
    again = AutoKernelRidge(kernel=model.kernel_, max_time=1e-9).fit(X, X.a)
    points = np.random.default_rng(0).normal(size=(5, 3))
    np.testing.assert_allclose(again.kernel_(points), model.kernel_(points))


def test_fingerprints_reach_their_kernel_as_bits():
    bits = np.random.default_rng(0).random((80, 12)) < 0.3
    for X in (bits, bits.astype(float)):
        model = AutoKernelRidge(kernel=Tanimoto(), max_time=1e-9).fit(X, bits[:, :3].sum(axis=1))
        np.testing.assert_allclose(
            model.members_[0].kernel(model.preprocessor_.transform(X)), Tanimoto()(bits * 1.0), atol=1e-12
        )


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"noise": -1}, {}, "noise"),
        ({}, {"noise": [1, -1, 1]}, "not negative"),
        ({}, {"noise": [1, 1]}, "one for each"),
        ({"noise": 0}, {"X": [[1.0], [2.0], [1.0]]}, "rows [02] and [02] .* conflicting"),
        ({"kernel": Linear().on(["size"])}, {}, "size"),
        ({"kernel": Matern(length_scale=[1.0, 2.0])}, {}, "2 values of length_scale for 3"),
    ],
)
def test_bad_input_names_its_cause(options, arguments, message):
    with pytest.raises(ValueError, match=message):
        AutoKernelRidge(**options).fit(**{"X": np.eye(3), "y": [1, 2, 3]} | arguments)


def test_a_covariance_too_large_for_memory_is_refused(skewed):
    model, X = skewed
    with pytest.raises(MemoryError, match="covariance of 200,000 points"):
        model.predict(X.iloc[np.arange(200_000) % 10], return_cov=True)
