import numpy as np
import pandas as pd
import pytest
import sklearn
from reference import coverage, dense_committee, rmse, smooth_problem
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import RidgeCV
from sklearn.metrics import log_loss
from sklearn.model_selection import (
    GroupKFold,
    LeaveOneGroupOut,
    LeaveOneOut,
    PredefinedSplit,
    TimeSeriesSplit,
    cross_validate,
)
from sklearn.utils.estimator_checks import parametrize_with_checks

from ridgewise import AutoKernelRidge, AutoKernelRidgeClassifier
from ridgewise.auto import affording
from ridgewise.engines import Engine
from ridgewise.kernels import Gaussian, Linear, Matern, Periodic, Polynomial


# The protocol is the same at every effort, and these checks make hundreds of fits.
@parametrize_with_checks([AutoKernelRidge(effort="low"), AutoKernelRidgeClassifier(effort="low")])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    size, colour = rng.lognormal(size=4600), rng.choice(["red", "green", "blue"], 4600)
    frame = pd.DataFrame(
        {"size": size, "colour": colour, "angle": rng.uniform(0, 6, 4600), "junk": rng.random(4600)}
    )
    truth = np.log(size) * (1 + (colour == "red")) + np.sin(frame["angle"].to_numpy())
    y = truth + rng.normal(size=4600) * np.where(frame["angle"] > 3, 0.4, 0.05)
    frame.loc[::50, "junk"] = np.nan
    return frame[:2600], pd.Series(y[:2600], name="price"), frame[2600:], y[2600:], truth[2600:]


@pytest.fixture(scope="module")
def fitted(table):
    return AutoKernelRidge().fit(*table[:2])


def test_learns_a_mixed_table_and_says_what_matters(table, fitted):
    assert rmse(fitted.predict(table[2]), table[4]) < 0.1
    importances = dict(zip(fitted.feature_names_in_, fitted.feature_importances_, strict=True))
    assert max(importances, key=importances.get) == "size" and importances["junk"] < 0.03
    assert sum(importances.values()) == pytest.approx(1)
    assert fitted.target_names_ == ["price"]
    errors = fitted.held_out_.errors
    assert errors["model"] < errors["linear"] < errors["constant"]
    assert {record["kept"] for record in fitted.tuning_history_} == {True, False}


def test_is_the_exact_model_that_its_attributes_state(table, fitted):
    X, X_test = (fitted.preprocessor_.transform(frame) for frame in (table[0], table[2][:50]))
    y = table[1].to_numpy()
    exact = dense_committee(fitted, X, y[:, None], X_test)[:, 0]
    bound = fitted.error_bound(table[2][:50])
    assert (np.abs(fitted.predict(table[2][:50]) - exact) <= bound).all()
    assert bound.max() <= 1e-3 * y.std()
    assert fitted.audit(*table[:2], table[2][:50]).error_upper.max() <= 2e-3 * y.std()


def test_intervals_cover_and_widen_where_data_is_noisy_or_sparse(table, fitted):
    X, y = table[2], table[3]
    assert 0.86 < coverage(fitted, X, y) < 0.94
    assert 0.43 < coverage(fitted, X, y, 0.5) < 0.57
    width = np.ptp(fitted.predict_interval(X), axis=1)
    noisy, quiet = np.median(width[X["angle"] > 4]), np.median(width[X["angle"] < 2])
    assert noisy > 2 * quiet
    assert np.median(np.ptp(fitted.predict_interval(X.assign(angle=-6.0)), axis=1)) > 1.5 * quiet
    assert np.isinf(fitted.predict_interval(X[:1], 0.9999)).all()


def test_std_is_in_the_targets_units(table, fitted):
    mean, std = fitted.predict(table[2], return_std=True)
    assert 0.3 < rmse((mean - table[4]) / std, 0) < 3


def test_units_and_row_order_do_not_matter():
    X, y, X_test, _ = smooth_problem(150)
    expected = AutoKernelRidge().fit(X, y).predict(X_test)
    units = np.array([1e-9, 1.0, 1e12])
    rescaled = AutoKernelRidge().fit((X * units)[::-1], (y * 1e100 + 3e100)[::-1]).predict(X_test * units)
    np.testing.assert_allclose(rescaled / 1e100 - 3, expected, atol=2e-3)


def test_a_seed_reproduces_a_fit_on_any_number_of_threads():
    X, y, X_test, _ = smooth_problem(400)
    np.testing.assert_array_equal(*(AutoKernelRidge(n_jobs=n).fit(X, y).predict(X_test) for n in (1, 2)))


@pytest.mark.parametrize(
    "options",
    [{"objective": name} for name in ("holdout", "kfold", "loo", "marginal_likelihood")]
    + [{"cv": cv} for cv in (3, LeaveOneOut(), TimeSeriesSplit(3), PredefinedSplit(np.arange(250) % 3 - 1))],
    ids=lambda options: str(next(iter(options.values())))[:19],
)
def test_each_objective_and_splitter_tunes_well(options):
    X, y, X_test, y_test = smooth_problem(250, test_rows=500)
    assert rmse(AutoKernelRidge(kernel=Matern(nu=2.5), **options).fit(X, y).predict(X_test), y_test) < 0.135


@pytest.mark.parametrize("cv", [None, 3])
def test_repeated_rows_do_not_fool_the_tuner(cv):
    X, y, X_test, y_test = smooth_problem(150, noise=0.5, test_rows=1000)
    once = AutoKernelRidge(cv=cv).fit(X, y)
    thrice = AutoKernelRidge(cv=cv).fit(np.tile(X, (3, 1)), np.tile(y, 3))
    assert thrice.alpha_ > once.alpha_ / 2
    assert rmse(thrice.predict(X_test), y_test) < 1.1 * rmse(once.predict(X_test), y_test)


def test_a_few_copies_do_not_make_the_model_memorise():
    X, y, X_test, y_test = smooth_problem(400, noise=0.5, test_rows=1000)
    model = AutoKernelRidge().fit(np.vstack([X, X[:100]]), np.concatenate([y, y[:100]]))
    assert rmse(model.predict(X), y) > 0.4
    assert rmse(model.predict(X_test), y_test) < 0.56


def test_a_few_discrete_points_are_fitted_and_not_averaged_away():
    levels = pd.DataFrame({"level": list("abcde") * 40})
    y = np.tile([3.0, -1.0, 4.0, 0.0, 9.0], 40)
    np.testing.assert_allclose(AutoKernelRidge().fit(levels, y).predict(levels[:5]), y[:5], atol=0.05)


def grouped_problem(groups, seed):
    """Each group is a tight cluster with an offset of its own, which says nothing of other groups."""
    rng = np.random.default_rng(seed)
    members = np.repeat(np.arange(groups), 8)
    X = rng.uniform(0, 3, (groups, 2))[members] + 0.003 * rng.normal(size=(len(members), 2))
    return X, X[:, 0] + rng.normal(size=groups)[members] + 0.01 * rng.normal(size=len(members)), members


def test_groups_keep_tuning_and_intervals_honest():
    X, y, groups = grouped_problem(80, seed=0)
    X_new, y_new, _ = grouped_problem(300, seed=1)
    model = AutoKernelRidge().fit(X, y, groups=groups)
    assert rmse(model.predict(X_new), y_new) < 1.15
    assert coverage(model, X_new, y_new) > 0.8
    assert model.held_out_.errors["model"] > 0.7


def test_groups_arrive_through_metadata_routing():
    X, y, groups = grouped_problem(24, seed=0)
    with sklearn.config_context(enable_metadata_routing=True):
        result = cross_validate(
            AutoKernelRidge(kernel=Matern()),
            X,
            y,
            cv=GroupKFold(2),
            params={"groups": groups},
            return_estimator=True,
            return_indices=True,
        )
    rows = result["indices"]["train"][0]
    model = AutoKernelRidge(kernel=Matern())
    assert result["estimator"][0].alpha_ == model.fit(X[rows], y[rows], groups=groups[rows]).alpha_
    assert result["estimator"][0].alpha_ != model.fit(X[rows], y[rows]).alpha_


def test_a_users_kernel_keeps_its_form():
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (200, 1))
    y = np.sin(2 * np.pi * X[:, 0]) + 0.05 * rng.normal(size=200)
    start = Periodic(period=1.03) * Gaussian(length_scale=10.0)
    model = AutoKernelRidge(kernel=start).fit(X, y)
    assert [type(part) for part in model.kernel_.kernels] == [Periodic, Gaussian]
    assert model.kernel_.kernels[0].period == pytest.approx(1, abs=0.01)
    np.testing.assert_allclose(model.predict([[2.25], [2.75]]), [1, -1], atol=0.15)


def test_outputs_are_each_on_their_own_scale():
    X, Y, X_test, Y_test = smooth_problem(300, outputs=2, test_rows=400)
    units = np.array([1e6, 1e-6])
    model = AutoKernelRidge().fit(X, np.column_stack([Y * units, np.full(300, 7.0)]))
    assert (rmse(model.predict(X_test)[:, :2] / units, Y_test) < 0.14).all()
    np.testing.assert_array_equal(model.predict(X_test)[:, 2], 7)
    assert model.predict_interval(X_test).shape == (400, 3, 2)


@pytest.mark.parametrize(("rows", "features"), [(100, 3), (300, 10), (2000, 5)])
def test_pure_noise_gives_about_the_mean(rows, features):
    rng = np.random.default_rng(rows)
    X, y = rng.normal(size=(rows + 500, features)), rng.normal(size=rows) + 5
    assert rmse(AutoKernelRidge().fit(X[:rows], y).predict(X[rows:]), y.mean()) < 0.2


@pytest.mark.parametrize(
    ("rows", "features", "noise"), [(300, 5, 0.1), (300, 5, 0.0), (60, 200, 0.1), (200, 30, 1.0)]
)
def test_a_linear_target_matches_ridge(rows, features, noise):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows + 2000, features))
    y = X @ rng.normal(size=features) + noise * rng.normal(size=len(X))
    ours, ridge = (
        model.fit(X[:rows], y[:rows]).predict(X[rows:]) for model in (AutoKernelRidge(), RidgeCV())
    )
    assert rmse(ours, y[rows:]) < 1.05 * rmse(ridge, y[rows:]) + 1e-3


@pytest.mark.parametrize("rows", [1, 2, 3, 25])
def test_tiny_tables_and_constant_targets(rows):
    X, y, X_test, _ = smooth_problem(rows)
    assert np.abs(AutoKernelRidge().fit(X, y).predict(X_test)).max() < 3
    np.testing.assert_array_equal(AutoKernelRidge().fit(X, np.full(rows, 0.1)).predict(X_test), 0.1)
    np.testing.assert_allclose(AutoKernelRidge().fit(0 * X, y).predict(X_test), y.mean(), atol=1e-6)


def test_max_time_returns_a_certified_model_after_little_tuning(table, fitted):
    model = AutoKernelRidge(max_time=1e-9).fit(*table[:2])
    assert len(model.tuning_history_) <= 3 < len(fitted.tuning_history_)
    assert rmse(model.predict(table[2]), table[4]) < 0.5
    assert model.certificate_ <= 1e-3 * table[1].std()


@pytest.mark.parametrize("approximation", ["nystrom", "local"])
def test_a_chosen_approximation_has_intervals_and_no_bound(approximation):
    X, y, X_test, y_test = smooth_problem(1500, test_rows=1500)
    model = AutoKernelRidge(approximation=approximation).fit(X, y)
    assert model.approximation_ == approximation
    assert rmse(model.predict(X_test), y_test) < 0.115
    assert 0.84 < coverage(model, X_test, y_test) < 0.96
    assert np.isinf(model.error_bound(X_test)).all()


@pytest.mark.parametrize(
    ("features", "frequency", "expected"), [(2, 25, {"local"}), (6, 0.7, {"nystrom", "subset"})]
)
def test_error_hardly_grows_across_the_switch(features, frequency, expected, monkeypatch):
    monkeypatch.setattr(Engine, "exact_rows", 1000)
    monkeypatch.setattr(Engine, "exact_operations", 1e6)
    X = np.random.default_rng(0).uniform(-1, 1, (4000, features))
    y = np.sin(frequency * np.linalg.norm(X + 0.3, axis=1) ** 2) + 0.02 * np.random.default_rng(1).normal(
        size=4000
    )
    exact, beyond = (AutoKernelRidge().fit(X[:rows], y[:rows]) for rows in (1000, 2000))
    assert exact.approximation_ is None and beyond.approximation_ in expected
    assert rmse(beyond.predict(X[2000:]), y[2000:]) < 1.1 * rmse(exact.predict(X[2000:]), y[2000:])


def test_operations_and_not_rows_decide_what_is_exact(monkeypatch):
    X, y, X_test, y_test = smooth_problem(2500)
    monkeypatch.setattr(Engine, "exact_rows", 1000)
    cheap = AutoKernelRidge().fit(X, y)
    assert cheap.approximation_ is None and len(cheap.members_) == 1
    assert cheap.error_bound(X_test).max() < 1e-3 * y.std()

    monkeypatch.setattr(Engine, "exact_rows", 60_000)
    monkeypatch.setattr(Engine, "exact_operations", 1e6)
    monkeypatch.setattr(affording, "_SURELY_AFFORDABLE_ROWS", 1000)
    costly = AutoKernelRidge().fit(X, y)
    assert costly.approximation_ is not None
    assert rmse(costly.predict(X_test), y_test) < 1.3 * rmse(cheap.predict(X_test), y_test)
    assert AutoKernelRidge(approximation=None, effort="low").fit(X, y).approximation_ is None


def test_a_link_is_not_given_up_for_a_solve_a_little_over_budget(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3))
    monkeypatch.setattr(affording, "_SURELY_AFFORDABLE_ROWS", 1000)
    monkeypatch.setattr(affording, "exact_operations", lambda *_, **__: 2 * Engine.exact_operations)
    noisy = 2 * X[:, 0] + rng.logistic(size=2000)
    classifier = AutoKernelRidgeClassifier(effort="low").fit(X, noisy > 0)
    assert classifier.approximation_ is None and classifier.members_[0].link == "logistic"
    assert AutoKernelRidge(effort="low").fit(X, noisy).approximation_ == "nystrom"


@pytest.mark.parametrize("labels", [[False, True], ["cat", "dog", "eel"], [7, -2, 100, 3]])
def test_classifier_is_calibrated_and_consistent(labels):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 3))
    odds = np.exp(3 * np.sin(X @ rng.normal(size=(3, len(labels)))))
    truth = odds / odds.sum(axis=1, keepdims=True)
    y = np.array(labels)[(rng.random((4000, 1)) > truth.cumsum(axis=1)).sum(axis=1)]
    model = AutoKernelRidgeClassifier().fit(X[:1000], y[:1000])
    probabilities = model.predict_proba(X[1000:])
    best = log_loss(y[1000:], truth[1000:, np.argsort(labels)])
    assert log_loss(y[1000:], probabilities) < best + 0.1
    predicted = model.predict(X[1000:])
    np.testing.assert_array_equal(predicted, model.classes_[probabilities.argmax(axis=1)])
    assert probabilities.max(axis=1).mean() == pytest.approx(np.mean(predicted == y[1000:]), abs=0.05)
    assert model.error_bound(X[:5]).shape == model.decision_function(X[:5]).shape


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        (AutoKernelRidge(), {"y": [1, np.nan, 2]}, "NaN"),
        (AutoKernelRidge(), {"y": ["a", "b", "a"]}, "AutoKernelRidgeClassifier"),
        (AutoKernelRidge(), {"y": pd.to_timedelta(pd.Series([1, None, 2]), "s")}, "durations"),
        (AutoKernelRidge(), {"y": [1e307, 0, -1e307]}, "rescale"),
        (AutoKernelRidge(), {"sample_weight": [1, -1, 1]}, "Negative"),
        (AutoKernelRidge(), {"groups": [1, 1, 1]}, "single group"),
        (AutoKernelRidge(), {"groups": [1, 2]}, "groups has shape"),
        (AutoKernelRidge(), {"y": [1, 2]}, "3 rows"),
        (AutoKernelRidge(cv=[([0], [7])]), {}, "positions"),
        (AutoKernelRidge(cv=2, objective="loo"), {}, "cannot follow cv"),
        (AutoKernelRidgeClassifier(), {"y": ["a", None, "b"]}, "missing labels"),
        (AutoKernelRidgeClassifier(), {"y": pd.Series(["a", None, "b"], dtype="string")}, "missing labels"),
    ],
)
def test_bad_input_names_its_cause(model, data, message):
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": np.eye(3), "y": [1, 2, 3]} | data)


def test_chance_coincidences_in_a_rounded_table_are_not_memorised():
    rng = np.random.default_rng(0)
    X = rng.integers(25, size=(3000, 2))
    truth = 50 + 20 * np.sin(4 * X[:, 0] / 25) + X[:, 1]
    model = AutoKernelRidge().fit(X[:1500], np.round(truth + 3 * rng.normal(size=3000))[:1500])
    assert rmse(model.predict(X[1500:]), truth[1500:]) < 0.7


@pytest.mark.parametrize("case", ["almost constant output", "large mean", "tiny tol"])
def test_the_tuned_ridge_is_not_given_up_for_a_certificate(case):
    X, y, X_test, y_test = smooth_problem(300, test_rows=500)
    if case == "almost constant output":
        got = (
            AutoKernelRidge()
            .fit(X, np.column_stack([y, (X / X.sum(axis=1)[:, None]).sum(axis=1)]))
            .predict(X_test)[:, 0]
        )
    else:
        offset, tol = (1e13, 1e-3) if case == "large mean" else (0, 1e-13)
        with pytest.warns(ConvergenceWarning):
            got = AutoKernelRidge(tol=tol).fit(X, y + offset).predict(X_test) - offset
    assert rmse(got, y_test) < 0.13


def test_intervals_cover_rows_whatever_the_weights():
    X, y, X_test, y_test = smooth_problem(400, test_rows=2000)
    model = AutoKernelRidge().fit(X, y, np.random.default_rng(0).lognormal(0, 3, 400))
    assert coverage(model, X_test, y_test) > 0.8


@pytest.mark.parametrize("kernel", [Linear() + Matern(), Polynomial(degree=6)])
def test_a_users_kernel_with_large_values(kernel):
    X, _, X_test, _ = smooth_problem(80)
    assert rmse(AutoKernelRidge(kernel=kernel).fit(X, X[:, 0]).predict(X_test), X_test[:, 0]) < 0.05


def test_leaving_one_of_many_groups_out_still_calibrates():
    X, y, X_test, y_test = smooth_problem(500, test_rows=500)
    model = AutoKernelRidge(cv=LeaveOneGroupOut(), effort="low").fit(X, y, groups=np.arange(500) // 2)
    assert 0.8 < coverage(model, X_test, y_test) < 0.98
