import numpy as np
import pandas as pd
import pytest
from reference import coverage, rmse
from scipy.signal import lfilter
from sklearn.metrics import log_loss
from sklearn.model_selection import TimeSeriesSplit

from ridgewise import AutoKernelRidge, AutoKernelRidgeClassifier, load

SHOP_EFFECTS = np.random.default_rng(9).normal(0, 1, 400)


def width(model, X):
    return np.ptp(model.predict_interval(X), axis=1)


def homes(rows, seed, first_shop=0):
    rng = np.random.default_rng(seed)
    area, shop, kind = (
        rng.uniform(0, 4, rows),
        first_shop + rng.integers(100, size=rows),
        rng.integers(3, size=rows),
    )
    X = pd.DataFrame(
        {
            "area": area,
            "rooms": area**2 + 0.3 * rng.normal(size=rows),
            "age": rng.normal(size=rows),
            "junk": rng.normal(size=rows),
            "kind": np.array(["flat", "house", "barn"])[kind],
            "shop": [f"s{each}" for each in shop],
        }
    )
    return X, (2 * area + 2 * X.age + 2 * kind + SHOP_EFFECTS[shop] + 0.3 * rng.normal(size=rows)).to_numpy()


@pytest.fixture(scope="module")
def model():
    return AutoKernelRidge(effort="low").fit(*homes(1500, 0))


@pytest.mark.parametrize(
    "lost",
    [{"age": np.nan}, {"area": np.nan}, {"kind": "tent"}, {"kind": None, "age": np.nan}, "shop", "all"],
    ids=str,
)
def test_intervals_hold_with_cells_that_training_never_showed(model, lost):
    X, y = homes(600, 1, first_shop=200 if lost == "shop" else 0)
    X = X.mask(np.ones(X.shape, bool)) if lost == "all" else X if lost == "shop" else X.assign(**lost)
    assert 0.83 < coverage(model, X, y) < 0.995
    assert model.novelty(X).min() > 0.95


def test_a_gap_costs_what_its_column_was_worth(model):
    X, y = homes(300, 1)
    usual = np.median(width(model, X))
    junk, area, age = (
        np.median(width(model, X.assign(**{name: np.nan}))) for name in ("junk", "area", "age")
    )
    # The rooms nearly give the area away.
    assert junk < 1.15 * usual and area < 1.8 * usual and age > 4 * usual
    assert rmse(model.predict(X.assign(area=np.nan)), y) < 0.6


def test_a_row_is_answered_alike_in_any_company(model):
    X, _ = homes(20, 1)
    X.loc[[3, 5], "age"], X.loc[[5, 8], "kind"], X.loc[9, "shop"] = np.nan, "tent", "new"
    for method in (model.predict, model.predict_interval, model.novelty, model.error_bound):
        alone = np.concatenate([method(X[row : row + 1]) for row in range(20)])
        np.testing.assert_allclose(method(X), alone, rtol=1e-6)


def test_probabilities_are_humble_about_unknown_cells():
    (X, y), (X_new, y_new) = homes(1200, 0), homes(800, 1, first_shop=200)
    model = AutoKernelRidgeClassifier(effort="low").fit(X, y > 6)
    for changed in (X_new, X_new.assign(age=np.nan)):
        probabilities = model.predict_proba(changed)
        assert probabilities.max(axis=1).mean() == pytest.approx(
            np.mean(model.predict(changed) == (y_new > 6)), abs=0.04
        )
    assert log_loss(y_new > 6, probabilities) < 0.5


def test_far_rows_are_novel_and_their_intervals_keep_growing(model):
    X, _ = homes(500, 1)
    assert np.quantile(model.novelty(X), [0.1, 0.5, 0.9]) == pytest.approx([0.1, 0.5, 0.9], abs=0.08)
    far = X.iloc[[0] * 4].assign(age=[8, 30, 100, 1e5])
    assert (np.diff(width(model, far)) > 0).all() and width(model, far)[1] > 20 * width(model, X[:1])
    assert (model.novelty(far) == 1).all()


def test_skewed_errors_get_lopsided_intervals_that_hold_at_every_level():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 3))
    y = np.exp(X[:, 0] + 0.6 * rng.normal(size=6000))
    model = AutoKernelRidge(effort="low").fit(X[:2000], y[:2000])
    mean, (lower, upper) = model.predict(X[2000:]), model.predict_interval(X[2000:]).T
    assert lower.min() >= 0 and np.median((upper - mean) / (mean - lower)) > 1.15
    inside = ((lower <= y[2000:]) & (y[2000:] <= upper))[np.argsort(mean)]
    assert inside.reshape(4, -1).mean(axis=1) == pytest.approx(0.9, abs=0.06)


def test_ratings_get_intervals_on_their_scale():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 2))
    y = np.clip(np.round(3 + X[:, 0] + rng.normal(size=900)), 1, 5)
    model = AutoKernelRidge(effort="low").fit(X, y)
    interval, mean = model.predict_interval(X), model.predict(X)
    assert (interval[:, 0] >= np.minimum(1, mean)).all() and (interval[:, 1] <= np.maximum(5, mean)).all()


def test_a_small_table_calibrates_on_every_row():
    covered = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(522, 2))
        y = X[:, 0] + rng.normal(size=522)
        model = AutoKernelRidge(effort="low").fit(X[:22], y[:22])
        assert len(model.fit_.intervals.scores.values) == 22 and np.median(width(model, X)) < 7
        covered.append(coverage(model, X[22:], y[22:]))
    assert np.mean(covered) > 0.86


def test_intervals_hold_for_new_groups_that_nobody_declared():
    def sites(rng, count, rows):
        site = np.repeat(np.arange(count), rows)
        X = rng.normal(size=(count, 6))[site] + 0.1 * rng.normal(size=(len(site), 6))
        return X, X[:, 0] + rng.normal(size=count)[site] + 0.3 * rng.normal(size=len(site))

    new, known = [], []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        X, y = sites(rng, 100, 14)
        trains = np.arange(len(y)) % 14 < 10
        model = AutoKernelRidge(effort="low").fit(X[trains], y[trains])
        new.append(coverage(model, *sites(rng, 500, 1)))
        known.append(coverage(model, X[~trains], y[~trains]))
        assert np.median(width(model, X[~trains])) < 1.6
    assert 0.84 < np.mean(new) < 0.96 and np.mean(known) > 0.87


def test_a_constant_target_gets_a_tight_interval():
    X = np.random.default_rng(0).normal(size=(30, 2))
    np.testing.assert_array_equal(AutoKernelRidge().fit(X, np.full(30, 2.5)).predict_interval(X + 1), 2.5)
    assert np.isinf(AutoKernelRidge().fit(X[:2], np.full(2, 2.5)).predict_interval(X)).all()


def series(days, seed=0):
    t, rng = np.arange(days), np.random.default_rng(seed)
    X = pd.DataFrame({"date": pd.date_range("2020-01-01", periods=days), "x": rng.normal(size=days)})
    return X, t, rng.normal(size=days)


@pytest.mark.parametrize("cv", [None, TimeSeriesSplit(4)], ids=["no options", "ordered"])
@pytest.mark.parametrize("grows", [False, True])
def test_later_rows_carry_trend_and_seasons_on(grows, cv, tmp_path):
    X, t, noise = series(900)
    week = np.array([0, 1, 1, 0, 2, -2, -2])[t % 7]
    y = 20 * np.exp(t / 400 + 0.1 * week + 0.02 * noise) if grows else 50 + 0.05 * t + 3 * week + noise
    model = AutoKernelRidge(effort="low", cv=cv).fit(X[:700], y[:700])
    assert model.time_axis_ == "date" and model.held_out_.later.rows.min() > 500
    assert rmse(model.predict(X[700:]), y[700:]) < (0.06 * y[700:].mean() if grows else 1.6)
    assert coverage(model, X[700:], y[700:]) > 0.8
    assert width(model, X[-14:]).mean() > 1.05 * width(model, X[700:714]).mean()
    assert model.novelty(X[:1].assign(date=pd.Timestamp("2030-01-01"))) == 1
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(
        load(tmp_path / "model").predict_interval(X[690:]), model.predict_interval(X[690:])
    )
    assert model.audit(X[:700], y[:700], X[695:705]).error_upper.max() < 2e-3 * y.std()


def test_a_wandering_series_shows_both_errors_and_stays_covered():
    # One path is one draw: even the walk's true interval covers under half of the first.
    covered, ideal = [], []
    for seed in range(8):
        X, _, noise = series(900, seed)
        y = np.cumsum(noise)
        model = AutoKernelRidge(effort="low").fit(X[:720], y[:720])
        assert model.held_out_.later.errors["model"] > 2 * model.held_out_.errors["model"]
        covered.append(coverage(model, X[720:], y[720:]))
        ideal.append(np.abs(y[720:] - y[719]) < 1.645 * np.sqrt(np.arange(1, 181)))
    assert np.mean(covered) > np.mean(ideal)


def test_levels_that_wander_apart_count_as_drift():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"day": np.repeat(np.arange(48), 40), "shop": [f"s{each}" for each in range(40)] * 48})
    walks = rng.normal(size=(48, 40)).cumsum(axis=0)
    y = (walks - walks.mean(axis=1, keepdims=True)).ravel()
    model = AutoKernelRidge(effort="low").fit(X[:1600], y[:1600])
    assert rmse(model.predict(X[1600:1640]), y[1600:1640]) < 1.5
    assert width(model, X[-40:]).mean() > 1.2 * width(model, X[1600:1640]).mean()


def test_a_forecast_keeps_the_latest_level_and_the_latest_effects():
    X, t, noise = series(1500)
    level, weekend = 4 * np.sin(t / 190), (t % 7 < 2) * np.minimum(t, 1100) / 200
    y = level + weekend + 0.3 * noise
    model = AutoKernelRidge(effort="low").fit(X[:1490], y[:1490])
    later = series(1700)[0][1630:]
    predicted, is_weekend = model.predict(later), np.arange(1630, 1700) % 7 < 2
    assert predicted[~is_weekend].mean() == pytest.approx(level[1490], abs=0.8)
    effect = predicted[is_weekend].mean() - predicted[~is_weekend].mean()
    assert effect == pytest.approx(5.5, abs=1)  # its mean over the table is 3.5


def test_a_season_that_turns_for_the_first_time_is_foreseen_and_covered():
    errors, covered = [], []
    for seed in range(4):
        X, t, _ = series(365)
        spells = lfilter([1], [1, -0.8], np.random.default_rng(seed).normal(0, 2, 365))
        y = -12 * np.cos(2 * np.pi * (t - 20) / 365) + spells
        model = AutoKernelRidge(effort="low").fit(X[:270], y[:270])
        errors.append(rmse(model.predict(X[270:]), y[270:]) / spells.std())
        covered.append(coverage(model, X[270:], y[270:]))
    assert np.mean(errors) < 1.6 and np.mean(covered) > 0.85


def test_a_past_drift_does_not_make_forecast_intervals_lopsided():
    X, t, noise = series(700)
    # Every past forecast fell short, and then the series turns.
    y = np.minimum(t, 1200 - t) ** 2 / 2e4 + 0.5 * noise - 30
    model = AutoKernelRidge(effort="low").fit(X[:600], y[:600])
    mean, (lower, upper) = model.predict(X[600:]), model.predict_interval(X[600:]).T
    assert np.median((mean - lower) / (upper - mean)) == pytest.approx(1, abs=0.2)


def test_a_positive_series_that_falls_through_zero_is_forecast_below_zero():
    X, t, noise = series(500)
    y = 100 - 0.25 * t + noise
    assert y[:350].min() > 0
    np.testing.assert_allclose(AutoKernelRidge().fit(X[:350], y[:350]).predict(X[-20:]), y[-20:], atol=6)


def test_a_cycle_is_found_along_a_plain_counter():
    t = np.arange(300)
    y = 0.02 * t + np.array([0, 3, 1, -2, -4, 2, 0, 1, 4, -1, -3, -1])[t % 12] + 0.2 * series(300)[2]
    X = pd.DataFrame({"t": t})
    assert rmse(AutoKernelRidge(effort="low").fit(X[:240], y[:240]).predict(X[240:]), y[240:]) < 0.6


def test_the_axis_is_the_time_that_ends_latest_and_never_a_time_of_day():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "clock": [f"{hour:02}:30" for hour in rng.integers(24, size=60)],
            "seen": pd.Timestamp("1950-01-01") + pd.to_timedelta(rng.integers(9000, size=60), "D"),
            "year": rng.integers(2010, 2020, size=60),
        }
    )
    axes = [
        AutoKernelRidge(max_time=1e-9).fit(X.iloc[:, :count], rng.normal(size=60)).time_axis_
        for count in (1, 2, 3)
    ]
    assert axes == [None, "seen", "year"]


@pytest.mark.parametrize("name", ["date_of_birth", "DOB", "birthDate", "born", "card expiry", "YearBuilt"])
def test_a_date_that_describes_the_subject_is_no_axis(name):
    rng = np.random.default_rng(0)
    dates = pd.Timestamp("1980-01-01") + pd.to_timedelta(rng.integers(20_000, size=60), "D")
    X, y = pd.DataFrame({name: dates.year if name == "YearBuilt" else dates}), rng.normal(size=60)
    model = AutoKernelRidge(max_time=1e-9)
    assert model.fit(X, y).time_axis_ is None
    assert model.fit(X.assign(visit=pd.date_range("2020-01-01", periods=60)), y).time_axis_ == "visit"


def test_a_series_by_month_of_birth_keeps_its_axis():
    X = pd.DataFrame({"birth_date": pd.date_range("2000-01-01", periods=60, freq="MS")})
    assert AutoKernelRidge(max_time=1e-9).fit(X, series(60)[2]).time_axis_ == "birth_date"


def test_a_classifier_with_a_time_axis_is_saved_and_loaded(tmp_path):
    X, _, noise = series(200)
    model = AutoKernelRidgeClassifier(effort="low").fit(X[:160], (X.x + noise > 0)[:160])
    assert model.time_axis_ == "date"
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").predict_proba(X), model.predict_proba(X))
