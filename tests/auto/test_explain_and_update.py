from dataclasses import replace
from functools import partial
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from reference import coverage, dense_committee, rmse, smooth_problem

from ridgewise import AutoKernelRidge, AutoKernelRidgeClassifier, load, plots
from ridgewise.auto.background import background
from ridgewise.auto.donors import Donors
from ridgewise.auto.explaining import shapley_values
from ridgewise.kernels import Polynomial, SameLevel, Sum

EFFECTS = {"p": 0.0, "q": 1.0, "r": -1.0, "new": 4.0, "newer": -4.0}


def table(rows, seed, kinds="pqr"):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(-1, 1, (rows, 3)), columns=["a", "b", "c"]).assign(
        kind=rng.choice(list(kinds), rows)
    )
    return X, (
        2 * X.a + X.a * X.b * (X.kind == "q") + X.kind.map(EFFECTS) + 0.1 * rng.normal(size=rows)
    ).to_numpy()


@pytest.fixture(scope="module")
def model():
    return AutoKernelRidge().fit(*table(200, 0))


def test_shares_match_exact_shapley_values(model):
    (base, y), (X, _) = table(200, 0), table(3, 1)
    exact = np.zeros((3, 4))
    for row in range(3):
        for order in permutations(range(4)):
            mixed, before = base, model.predict(base).mean()
            for column in order:
                mixed = mixed.assign(**{X.columns[column]: X.iloc[row, column]})
                exact[row, column] += (model.predict(mixed).mean() - before) / 24
                before = model.predict(mixed).mean()
    result = model.explain(X)
    assert result.feature_names == list(X)
    np.testing.assert_allclose(result.values, exact, atol=0.02 * y.std())


@pytest.mark.parametrize("target", ["one", "several", "two classes", "three classes"])
def test_shares_add_up_even_with_unknown_cells(target):
    (X, y), (X_new, _) = table(400, 0), table(5, 1, ["p", "new"])
    X_new.loc[0, "a"] = np.nan
    y = {
        "one": np.maximum(y, 0),
        "several": np.c_[y, -y],
        "two classes": y > 0,
        "three classes": np.digitize(y, [-1, 1]),
    }[target]
    model = (AutoKernelRidgeClassifier if "classes" in target else AutoKernelRidge)(max_time=1e-9).fit(X, y)
    result, expected = model.explain(X_new), getattr(model, "decision_function", model.predict)(X_new)
    assert result.values.shape == (5, 4, *expected.shape[1:])
    np.testing.assert_allclose(result.base_values + result.values.sum(axis=1), expected, atol=1e-10)


def wide_table(rows, seed):
    """48 noisy readings of three quantities."""
    rng = np.random.default_rng(seed)
    hidden = rng.uniform(-1.5, 1.5, (rows, 3))
    X = np.tanh(hidden @ np.random.default_rng(9).normal(0, 0.6, (3, 48))) + rng.normal(0, 0.1, (rows, 48))
    return X, np.sin(hidden[:, 0] * hidden[:, 1]) + hidden[:, 2] + 0.05 * rng.normal(size=rows)


def walked_shares(predict, row, base, repeats):
    """The mean step of each column, over walks from every `base` row in random orders and their reverses."""
    starts, columns = np.tile(base, (2 * repeats, 1)), len(row)
    turns = np.random.default_rng(1).random((len(starts) // 2, columns)).argsort(axis=1)
    turns = np.vstack([turns, columns - 1 - turns])
    path = np.column_stack([predict(np.where(turns < turn, row, starts)) for turn in range(columns + 1)])
    return np.take_along_axis(np.diff(path), turns, axis=1).mean(axis=0)


def minor_columns(model):
    with model.engine() as engine:
        return background(engine, model.fit_).minor


@pytest.mark.parametrize("target", ["plain", "huge", "floor", "classes"])
def test_grouped_shares_match_walks_of_one_column_a_step(target):
    (X, y), (X_new, _) = wide_table(200, 0), wide_table(3, 1)
    y = {"plain": y, "huge": 1e60 * y, "floor": np.maximum(y, 0), "classes": y > 0}[target]
    model = (AutoKernelRidgeClassifier if target == "classes" else AutoKernelRidge)(effort="low").fit(X, y)
    predict = getattr(model, "decision_function", model.predict)
    result = model.explain(X_new)
    assert len(minor_columns(model)) >= 38
    expected = [walked_shares(predict, row, X, repeats=4) for row in X_new]
    assert np.linalg.norm(result.values - expected) < 0.05 * np.linalg.norm(expected)
    totals = result.base_values + result.values.sum(axis=1)
    np.testing.assert_allclose(totals, predict(X_new), rtol=0, atol=1e-12 * y.std())
    alone = model.explain(X_new[1:2]).values[0]
    np.testing.assert_allclose(alone, result.values[1], rtol=0, atol=1e-9 * np.abs(alone).max())


def test_grouped_shares_are_exact_for_a_quadratic():
    (X, y), (X_new, _) = wide_table(100, 0), wide_table(1, 1)
    model = AutoKernelRidge(kernel=Polynomial(degree=2), max_time=1e-9).fit(X, y)
    assert len(minor_columns(model)) >= 38
    expected = walked_shares(model.predict, X_new[0], X, repeats=1)
    np.testing.assert_allclose(model.explain(X_new).values[0], expected, atol=1e-4 * np.abs(expected).max())


def test_columns_without_slopes_take_steps_of_their_own():
    X, y = wide_table(100, 0)
    X = X.round()
    kernel = Sum(kernels=[SameLevel().on([column]) for column in range(48)])
    model = AutoKernelRidge(kernel=kernel, max_time=1e-9).fit(X, y)
    expected = walked_shares(model.predict, X[0], X, repeats=1)
    np.testing.assert_allclose(model.explain(X[:1]).values[0], expected, atol=1e-8)


@pytest.mark.parametrize("columns", [4, 48])
def test_a_column_that_equals_the_background_has_no_share(columns):
    X, y = wide_table(100, 0)
    X = X[:, :columns]
    model = AutoKernelRidge(effort="low").fit(X, y)
    with model.engine() as engine:
        fit, base = model.fit_, background(engine, model.fit_)
        row = base.rows[:1].copy()
        base = replace(base, rows=np.where(np.arange(columns) % 2, row, base.rows))
        values = shapley_values(
            partial(fit.predict_encoded, engine), row, base, fit.encoding.sources, columns
        )[0]
    assert np.abs(values[0, 1::2]).max() < 1e-12 < np.abs(values[0, ::2]).max()


def test_importance_is_the_share_of_error_that_a_column_explains():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (800, 3))
    # The second column has by far the steeper slopes, and a quarter of the first one's variance.
    y = np.sqrt(6) * X[:, 0] + np.sin(12 * X[:, 1]) + 0.05 * rng.normal(size=800)
    assert AutoKernelRidge(effort="low").fit(X, y).feature_importances_ == pytest.approx(
        [0.8, 0.2, 0], abs=0.06
    )


def test_plots_show_the_shares_and_the_effects(model):
    row = table(1, 1)[0]
    ax = plots.explanation(model, row, Figure().add_subplot())
    assert sum(bar.get_width() for bar in ax.patches) == pytest.approx(model.explain(row).values.sum())
    slope, levels = plots.effects(model, Figure().subplots(1, 2), columns=["a", "kind"])
    assert np.polyfit(*slope.lines[0].get_data(), 1)[0] == pytest.approx(2, abs=0.1)
    assert [label.get_text() for label in levels.get_xticklabels()] == ["p", "q", "r"]
    assert np.diff(levels.lines[0].get_ydata()) == pytest.approx([1, -2], abs=0.1)


@pytest.mark.parametrize("target", ["identity", "log", "classes"])
def test_an_update_is_the_fit_of_all_rows_with_the_same_members(target, tmp_path):
    X, y = table(130, 0)
    y = {"identity": y, "log": np.exp(y), "classes": y > 0}[target]
    kind = AutoKernelRidgeClassifier if target == "classes" else AutoKernelRidge
    kind(effort="low").fit(X[:90], y[:90]).save(tmp_path / "model")
    model = load(tmp_path / "model")
    before = [(each.weight, each.alpha, each.kernel) for each in model.members_]
    model.update(X[90:120], y[90:120])
    assert before == [(each.weight, each.alpha, each.kernel) for each in model.members_]
    Y = np.c_[~y, y] * 1.0 if target == "classes" else y[:, None]
    encoded = model.preprocessor_.transform(X)
    exact = dense_committee(model, encoded[:120], Y[:120], encoded[120:])
    got = model.decision_function(X[120:]) if target == "classes" else model.predict(X[120:])
    assert (
        np.abs(got - (np.diff(exact) if target == "classes" else exact)[:, 0])
        <= model.error_bound(X[120:]) + 1e-9
    ).all()
    assert model.audit(X[:120], y[:120], X[120:]).error_lower.max() == 0


@pytest.mark.parametrize("approximation", ["auto", "local"])
def test_an_update_learns_new_levels_beside_new_gaps(approximation, tmp_path):
    model = AutoKernelRidge(approximation=approximation, effort="low").fit(*table(800, 0))
    for seed, kinds in enumerate([["new", "p"], ["newer", "q"]], start=1):
        X, y = table(120, seed, kinds)
        model.update(X.assign(a=X.a.mask(X.index < 15)), y)
    model.save(tmp_path / "model")
    X, y = table(300, 3, EFFECTS)
    model = load(tmp_path / "model")
    assert rmse(model.predict(X), y) < (0.7 if approximation == "local" else 0.35)
    assert np.median(model.novelty(X)) < 0.8
    assert np.isfinite(model.predict_interval(X.assign(kind="newest", b=np.nan))).all()


def test_new_errors_refresh_the_intervals():
    X, y, _, _ = smooth_problem(3000)
    y[700:] += 0.4 * np.random.default_rng(1).normal(size=2300)
    model = AutoKernelRidge(effort="low").fit(X[:700], y[:700])
    assert coverage(model, X[1000:], y[1000:]) < 0.45
    assert coverage(model.update(X[700:1000], y[700:1000]), X[1000:], y[1000:]) > 0.8


def test_an_update_moves_the_end_of_a_series():
    X = pd.DataFrame({"date": pd.date_range("2020-01-01", periods=400)})
    y = np.cumsum(np.random.default_rng(0).normal(size=400))
    model = AutoKernelRidge(effort="low").fit(X[:300], y[:300])
    model.update(X[300:399], y[300:399])
    assert model.predict(X[399:]) == pytest.approx(y[398], abs=2.5)
    assert model.fit_.later.horizon.end == X.date[398].timestamp()


def test_a_refused_update_leaves_the_model_as_it_was(model):
    (X, y), fit = table(10, 1), model.fit_
    for arguments, message in [
        ((X, y[:5]), "10 rows"),
        ((X.drop(columns="a"), y), "missing columns"),
        ((X, y * np.nan), "NaN"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.update(*arguments)
    assert model.fit_ is fit
    with pytest.raises(ValueError, match="nystrom model does not keep"):
        AutoKernelRidge(approximation="nystrom", max_time=1e-9).fit(*table(100, 0)).update(X, y)


def test_an_update_finds_its_targets_by_name():
    X, y = table(60, 0)
    Y = pd.DataFrame({"up": y, "down": -y})
    first, second = (AutoKernelRidge(max_time=1e-9).fit(X[:40], Y[:40]) for _ in range(2))
    expected = first.update(X[40:], Y[40:]).predict(X)
    np.testing.assert_allclose(second.update(X[40:], Y[40:][["down", "up"]]).predict(X), expected)


def test_a_member_with_a_link_is_not_updated_as_least_squares():
    X, y = table(60, 0)
    model = AutoKernelRidgeClassifier(effort="low").fit(X, y > 0)
    with pytest.raises(ValueError, match="logistic link"):
        model.model_.update(model.preprocessor_.transform(X), y > 0)


def test_later_rows_show_how_the_earlier_dates_of_their_table_are_written():
    days = pd.date_range("2020-01-01", periods=200)
    y = np.cumsum(np.random.default_rng(0).normal(size=200))
    model = AutoKernelRidge(effort="low").fit(pd.DataFrame({"date": days.strftime("%d/%m/%Y")}), y)
    month_first, plain = ["02/03/2020", "08/25/2020"], ["2020-02-03", "2020-08-25"]
    assert model.time_axis_ == "date"
    np.testing.assert_array_equal(
        *(model.predict(pd.DataFrame({"date": each})) for each in (month_first, plain))
    )


def test_donors_are_found_once_for_an_interval(model, monkeypatch):
    X = table(3, 1)[0].assign(a=np.nan)
    model.predict_interval(X)  # the first one also measures what the column is worth
    calls, filled = [], Donors.filled
    monkeypatch.setattr(Donors, "filled", lambda *arguments: calls.append(1) or filled(*arguments))
    model.predict_interval(X)
    assert len(calls) == 1
