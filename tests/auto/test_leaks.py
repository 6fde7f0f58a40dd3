"""Held-out figures must describe fresh rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import coverage, rmse
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit, ShuffleSplit, TimeSeriesSplit

from ridgewise import AutoKernelRidge, AutoKernelRidgeClassifier, KernelRidge
from ridgewise.auto.plans import make_plans
from ridgewise.auto.sample import Sample
from ridgewise.auto.settings import Settings
from ridgewise.engines import Engine
from ridgewise.kernels import Matern
from ridgewise.tables.batch import Batch
from ridgewise.tuning.schedule import DEFAULT

SHOP_EFFECTS = np.random.default_rng(99).normal(size=100)


def shops(rng, rows):
    shop = rng.integers(100, size=rows)
    X = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["a", "b"]).assign(
        shop=[f"s{code}" for code in shop]
    )
    return X, X.a.to_numpy() + SHOP_EFFECTS[shop] + rng.normal(size=rows)


def sites(rng, count, rows):
    """Rows of a site are alike, and share an effect that says nothing of other sites."""
    site = np.repeat(np.arange(count), rows)
    X = rng.normal(size=(count, 3))[site] + 0.1 * rng.normal(size=(len(site), 3))
    return X, X[:, 0] + rng.normal(size=count)[site] + 0.1 * rng.normal(size=len(site)), site


def small_categories(rng, rows):
    codes = rng.integers(3, size=(rows, 3))
    return pd.DataFrame(np.array(["p", "q", "r"])[codes]), 3 * np.sin(codes @ [1, 3, 9]) + rng.normal(
        size=rows
    )


def training_and_fresh(kind, rng):
    if kind == "groups":
        return sites(rng, 150, 4), sites(rng, 2000, 1)[:2]
    make = small_categories if kind == "small categories" else shops
    X, y = make(rng, 500)
    if "copies" in kind:
        source = rng.permutation(np.repeat(np.arange(500), 3))
        X, y = X.iloc[source], y[source]
    if kind == "copies that differ":
        X, y = X.assign(No=np.arange(len(y))), y + 0.05 * rng.normal(size=len(y))
    X_new, y_new = make(rng, 2000)
    return (X, y, None), (X_new.assign(No=700) if "No" in X else X_new, y_new)


@pytest.mark.parametrize(
    "kind", ["many levels", "copies", "copies that differ", "groups", "small categories"]
)
@settings(derandomize=True, deadline=None, max_examples=2, database=None)
@given(seed=st.integers(0, 1000))
def test_held_out_error_tracks_the_error_on_fresh_rows(kind, seed):
    (X, y, groups), (X_new, y_new) = training_and_fresh(kind, np.random.default_rng(seed))
    model = AutoKernelRidge().fit(X, y, groups=groups)
    assert 0.75 < model.held_out_.errors["model"][0] / rmse(model.predict(X_new), y_new) < 1.3
    assert 0.78 < coverage(model, X_new, y_new) < 0.985


def test_an_oversampled_class_shows_its_true_recall():
    rng = np.random.default_rng(0)
    (X, y), (X_new, y_new) = shops(rng, 800), shops(rng, 3000)
    rows = np.r_[0:800, rng.choice(np.flatnonzero(y > 1.8), 500)]
    model = AutoKernelRidgeClassifier().fit(X.iloc[rows], y[rows] > 1.8)
    held = model.held_out_
    recall = held.predicted.argmax(axis=1)[held.actual == 1].mean()
    assert recall == pytest.approx(model.predict(X_new)[y_new > 1.8].mean(), abs=0.25)


def test_few_groups_are_calibrated_across_folds():
    covered = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X, y, site = sites(rng, 10, 12)
        model = AutoKernelRidge(kernel=Matern()).fit(X, y, groups=site)
        assert sorted(model.held_out_.rows) == list(range(120))
        covered.append(coverage(model, *sites(rng, 500, 1)[:2]))
    assert np.mean(covered) > 0.8


SPLITTERS = [
    None,
    3,
    KFold(2),
    KFold(4, shuffle=True, random_state=0),
    ShuffleSplit(3, test_size=0.3, random_state=0),
    TimeSeriesSplit(3),
    PredefinedSplit(np.arange(240) % 3 - 1),
    [(np.arange(150), np.arange(150, 240))],
]


@pytest.mark.parametrize(
    ("cv", "group_count"),
    [(cv, None) for cv in SPLITTERS]
    + [(None, 2), (None, 7), (None, 120), (GroupKFold(2), 12), (SPLITTERS[3], 30)],
    ids=lambda value: str(value)[:12],
)
def test_no_calibration_row_or_its_group_trains_or_tunes(cv, group_count):
    X, y = shops(np.random.default_rng(0), 240)
    groups = None if group_count is None else np.arange(240) % group_count
    options = {"kernel": None, "objective": "auto", "tol": 1e-3, "approximation": None, "max_time": None}
    sample = Sample.of(
        Engine(), Batch(X, y, None, groups), Settings(classifies=False, cv=cv, seed=0, **options)
    )
    plans = make_plans(sample, DEFAULT, True, np.random.default_rng(0))
    calibration = np.concatenate([plan.calibration for plan in plans])
    assert len(set(calibration)) == len(calibration) >= 40
    for plan in plans:
        folds = plan.tuning_folds(1000, 1000, 2) + plan.check_folds()
        used = np.concatenate(
            [plan.training, *(rows for fold in folds for rows in (fold.inner, fold.validation))]
        )
        assert not set(sample.units[used]) & set(sample.units[plan.calibration])


@pytest.mark.parametrize("cv", [TimeSeriesSplit(3), 3], ids=["forward", "folds"])
def test_calibration_targets_have_no_effect_on_their_predictions(cv):
    X, y = shops(np.random.default_rng(0), 300)
    first = AutoKernelRidge(cv=cv).fit(X, y).held_out_
    y[first.rows] += 5 * np.random.default_rng(1).normal(size=len(first.rows))
    second = AutoKernelRidge(cv=cv).fit(X, y).held_out_
    np.testing.assert_array_equal(second.rows, first.rows)
    np.testing.assert_allclose(second.predicted, first.predicted, atol=1e-3)


@pytest.mark.parametrize("approximation", [None, "nystrom", "local"])
def test_neither_the_fit_nor_its_audit_depends_on_the_order_of_rows(approximation):
    rng = np.random.default_rng(0)
    (X, y), (X_new, _) = shops(rng, 200), shops(rng, 20)
    order, groups = rng.permutation(200), np.arange(200) // 2
    model, shuffled = (
        AutoKernelRidge(kernel=Matern(), approximation=approximation).fit(
            X.iloc[rows], y[rows], groups=groups[rows]
        )
        for rows in (np.arange(200), order)
    )
    np.testing.assert_array_equal(shuffled.predict(X_new), model.predict(X_new))
    audit = model.audit(X.iloc[order], y[order], X_new, groups=groups[order])
    np.testing.assert_allclose(audit.exact, model.audit(X, y, X_new, groups=groups).exact, atol=1e-9)
    assert audit.error_upper.max() < {None: 1e-8, "nystrom": 0.01, "local": 1}[approximation]
    with pytest.raises(ValueError, match="all of its training rows"):
        model.audit(X[:150], y[:150], X_new, groups=groups[:150])


def test_the_linear_baseline_is_as_good_as_least_squares():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 3))
    X[:, 1] = X[:, 0] + 0.02 * rng.normal(size=120)
    y = X[:, 1] - X[:, 0] + 1e-4 * rng.normal(size=120)
    held = AutoKernelRidge(max_time=1e-9).fit(X, y).held_out_
    least_squares, means = [], []
    for rows in np.split(held.rows, 3):
        rest = np.setdiff1d(np.arange(120), rows)
        least_squares.append(LinearRegression().fit(X[rest], y[rest]).predict(X[rows]))
        means.append(np.full(len(rows), y[rest].mean()))
    assert held.errors["linear"][0] == pytest.approx(rmse(np.hstack(least_squares), held.actual), rel=0.05)
    assert held.errors["constant"][0] == pytest.approx(rmse(np.hstack(means), held.actual))


@pytest.mark.parametrize("make", [lambda: AutoKernelRidge(max_time=1e-9), lambda: KernelRidge(kernel="rbf")])
def test_a_refit_keeps_nothing_of_the_last_fit(make):
    X, y = shops(np.random.default_rng(0), 60)
    X = X[["a", "b"]]
    model = make().fit(X, pd.DataFrame({"p": y, "q": -y}))
    fresh = make().set_params(approximation="local").fit(X.to_numpy()[:15], y[:15])
    model.set_params(approximation="local").fit(X.to_numpy()[:15], y[:15])
    assert vars(model).keys() == vars(fresh).keys()
    np.testing.assert_array_equal(model.predict(X.to_numpy()), fresh.predict(X.to_numpy()))
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X, y * np.nan)
    assert not hasattr(model, "X_fit_") and not hasattr(model, "held_out_") and not hasattr(model, "fit_")
