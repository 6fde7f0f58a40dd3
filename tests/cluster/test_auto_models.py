import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from reference import dense_committee
from sklearn.model_selection import PredefinedSplit, TimeSeriesSplit

from ridgewise import AutoKernelRidge, AutoKernelRidgeClassifier, load
from ridgewise.auto import streaming
from ridgewise.kernels import Gaussian
from ridgewise.solvers import landmarks

SAMPLE = 600
QUICK = {"kernel": Gaussian(), "objective": "holdout"}


@pytest.fixture
def too_large(monkeypatch):
    monkeypatch.setattr(streaming, "WORKING_COPIES", 1e12)
    monkeypatch.setattr(streaming, "_FEWEST_SAMPLE_ROWS", SAMPLE)
    monkeypatch.setattr(streaming, "_SAMPLE_ROWS", SAMPLE)
    monkeypatch.setattr(streaming, "_EXACT_SAMPLE_ROWS", SAMPLE)


def sorted_table(rows, seed=0):
    rng = np.random.default_rng(seed)
    x = np.sort(rng.uniform(-3, 3, rows))
    table = pd.DataFrame({"x": x, "side": np.where(x > 2, "late", rng.choice(["a", "b"], rows))})
    truth = np.sin(2 * x) + (table.side == "a")
    return table.assign(y=truth + 0.3 * rng.standard_normal(rows)), truth


def test_few_rows_give_the_in_memory_model():
    table, _ = sorted_table(150)
    frame = dd.from_pandas(table, 4)
    model = AutoKernelRidge(**QUICK).fit(frame[["x", "side"]], frame.y)
    expected = AutoKernelRidge(**QUICK).fit(table[["x", "side"]], table.y)
    assert model.target_names_ == ["y"]
    np.testing.assert_allclose(model.predict_interval(frame).compute(), expected.predict_interval(table))


def test_a_sorted_table_is_sampled_throughout_and_solved_whole(too_large, client, tmp_path):
    (table, _), (test, truth) = sorted_table(20_000), sorted_table(2000, seed=1)
    frame = dd.from_pandas(table, 7)
    model = AutoKernelRidge(**QUICK).fit(frame[["x", "side"]], frame.y)
    assert (model.approximation, model.approximation_) == ("auto", "nystrom")
    # The sample alone would leave an error of about 0.06.
    assert np.sqrt(np.mean((model.predict(test) - truth) ** 2)) < 0.025

    held = table.iloc[model.held_out_.rows]
    np.testing.assert_array_equal(model.held_out_.actual, held.y)
    np.testing.assert_allclose(model.held_out_.predicted, model.predict(held), atol=1e-9)
    lower, upper = model.predict_interval(dd.from_pandas(test, 3)).compute().to_numpy().T
    assert 0.83 < np.mean((lower <= test.y) & (test.y <= upper)) < 0.97
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").predict(test), model.predict(test))


def test_an_exact_model_uses_every_row(too_large, client):
    table, _ = sorted_table(1500)
    X, y = table[["x"]].to_numpy(), table.y.to_numpy()
    model = AutoKernelRidge(approximation=None, **QUICK).fit(da.from_array(X, (400, 1)), y)
    encoded = model.preprocessor_.transform(X)
    exact = dense_committee(model, encoded, y[:, None], encoded[::10])[:, 0]
    assert np.isfinite(model.certificate_).all()
    np.testing.assert_allclose(model.predict(X[::10]), exact, atol=1e-7)


@pytest.fixture
def streamed_rows(too_large, monkeypatch):
    """Fits a table of shops, and returns the model with all the rows as its solver got them."""
    solved, open_rows = [], streaming.LazyRows

    def recording(engine, data):
        solved.append(data.take(np.arange(data.count)))
        return open_rows(engine, data)

    def fit(table, cv=None):
        frame = dd.from_pandas(table, 5)
        model = AutoKernelRidge(approximation="nystrom", cv=cv, **QUICK)
        return model.fit(
            frame.drop(columns=["y", "group"], errors="ignore"),
            frame.y,
            groups=frame.group if "group" in table else None,
        ), solved[0]

    monkeypatch.setattr(streaming, "LazyRows", recording)
    return fit


def shops(codes, y, **columns):
    return pd.DataFrame({"shop": [f"s{code}" for code in codes], "y": y, **columns})


def correlation(a, b):
    return np.corrcoef(a, b)[0, 1]


def test_no_row_is_encoded_from_its_own_target(streamed_rows):
    rng = np.random.default_rng(0)
    table = shops(rng.integers(300, size=1200), rng.standard_normal(1200))
    model, rows = streamed_rows(table)
    assert correlation(model.preprocessor_.transform(table)[:, 0], table.y) > 0.2
    assert abs(correlation(rows.X[:, 0], table.y)) < 0.1
    assert not rows.sample_weight[model.held_out_.rows].any()


def test_no_row_is_encoded_from_its_copy_or_scored_after_learning_it(streamed_rows):
    rng = np.random.default_rng(0)
    once = shops(rng.integers(200, size=1000), rng.standard_normal(1000), x=rng.standard_normal(1000))
    table = pd.concat([once, once[:300]], ignore_index=True)
    model, rows = streamed_rows(table)
    copied = np.r_[0:300, 1000:1300]
    np.testing.assert_array_equal(rows.X[:300], rows.X[1000:])
    assert abs(correlation(rows.X[copied, 1], table.y[copied])) < 0.12
    held = model.held_out_.rows
    assert not rows.sample_weight[np.isin(table.x, table.x[held])].any()


def test_no_row_is_encoded_from_its_own_group(streamed_rows):
    rng = np.random.default_rng(0)
    groups = rng.integers(60, size=3000)
    private = groups < 30  # these groups have a shop to themselves
    codes = np.where(private, groups, 30 + rng.integers(30, size=3000))
    _, rows = streamed_rows(shops(codes, np.sin(codes), group=groups))
    np.testing.assert_allclose(rows.X[private], 0, atol=1e-9)
    assert correlation(rows.X[~private, 0], np.sin(codes[~private])) > 0.95


def test_no_row_is_encoded_from_the_future(streamed_rows):
    rng = np.random.default_rng(0)
    codes = rng.integers(40, size=3000)
    # Only in the second half do the shops differ.
    y = np.where(np.arange(3000) < 1500, 0, np.sin(codes))
    _, rows = streamed_rows(shops(codes, y), cv=TimeSeriesSplit(3))
    np.testing.assert_allclose(rows.X[:1500], 0, atol=1e-9)
    assert correlation(rows.X[2500:, 0], y[2500:]) > 0.8


def test_a_streamed_table_with_fine_structure_gets_a_local_model(too_large, monkeypatch):
    monkeypatch.setattr(streaming, "_FEWEST_SAMPLE_ROWS", 3000)
    monkeypatch.setattr(streaming, "_SAMPLE_ROWS", 3000)
    # As on a real table of this kind, the rank cannot come near the rows of the sample.
    monkeypatch.setattr(landmarks, "_LARGEST_RANK", 512)
    X = np.random.default_rng(0).uniform(-1, 1, (13_000, 2))
    y = np.sin(15 * np.abs(X + 0.3).sum(axis=1) ** 1.5)
    model = AutoKernelRidge(**QUICK).fit(da.from_array(X[:12_000], (2000, 2)), y[:12_000])
    assert model.approximation_ == "local" and len(model.model_.X_fit_) > 11_000
    error = np.sqrt(np.mean((model.predict(X[12_000:]) - y[12_000:]) ** 2))
    assert error < 0.05 * y.std() and 0.5 < model.held_out_.errors["model"][0] / error < 4


def test_free_memory_does_not_change_the_model(monkeypatch):
    X = np.random.default_rng(0).normal(size=(2500, 400))
    fit = lambda: AutoKernelRidge(max_time=1e-9, **QUICK).fit(da.from_array(X, (500, 400)), X[:, 0])  # noqa: E731
    roomy = fit()
    # Less than ten times the table, which is what decides whether to gather it.
    monkeypatch.setattr("ridgewise.engines.memory.available_memory", lambda: 70e6)
    tight = fit()
    assert tight.approximation_ is roomy.approximation_ is None
    np.testing.assert_allclose(tight.predict(X[:50]), roomy.predict(X[:50]), atol=1e-9)


def test_a_class_that_the_sample_misses_is_kept(too_large):
    table, _ = sorted_table(20_000)
    labels = np.where(table.x > 0, "right", "left").astype(object)
    labels[12_345] = "unique"
    frame = dd.from_pandas(table.assign(y=labels), 5)
    model = AutoKernelRidgeClassifier(**QUICK).fit(frame[["x"]], frame.y)
    assert list(model.classes_) == ["left", "right", "unique"]
    assert np.mean(model.predict(frame).compute() == labels) > 0.98
    np.testing.assert_allclose(model.predict_proba(frame).compute(), model.predict_proba(table))


@pytest.mark.parametrize(
    "cv", [[(np.arange(2000), np.arange(2000, 3000))], PredefinedSplit(np.repeat([-1, -1, 0], 1000))]
)
def test_splits_keep_naming_the_same_rows(too_large, cv):
    table = sorted_table(3000)[0].sample(frac=1, random_state=0, ignore_index=True)
    frame = dd.from_pandas(table, 4)
    model = AutoKernelRidge(cv=cv, **QUICK).fit(frame[["x", "side"]], frame.y)
    assert model.cv is cv
    assert model.held_out_.rows.min() >= 2000


def test_groups_are_held_out_whole(too_large):
    table, _ = sorted_table(3000)
    frame = dd.from_pandas(table.assign(group=0), 4)
    with pytest.raises(ValueError, match="single group"):
        AutoKernelRidge(**QUICK).fit(frame[["x"]], frame.y, groups=frame.group)
