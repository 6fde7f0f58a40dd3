import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import PredefinedSplit

from ridgewise import AutoKernelRidge, AutoKernelRidgeClassifier, KernelRidge, load
from ridgewise.estimators import lazy_auto
from ridgewise.estimators.lazy_data import LazyData
from ridgewise.kernels import Gaussian

SAMPLE = 600
QUICK = {"kernel": Gaussian(), "objective": "holdout"}


@pytest.fixture
def too_large(monkeypatch):
    monkeypatch.setattr(lazy_auto, "GATHERED_BYTES", 0)
    monkeypatch.setattr(lazy_auto, "_SAMPLE_ROWS", SAMPLE)
    monkeypatch.setattr(lazy_auto, "_EXACT_SAMPLE_ROWS", SAMPLE)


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
    exact = KernelRidge(model.alpha_, kernel=model.kernel_, center_y=True).fit(encoded, y)
    assert np.isfinite(model.certificate_).all()
    np.testing.assert_allclose(model.predict(X), exact.predict(encoded), atol=1e-8)


def test_no_row_is_encoded_from_its_own_target(too_large, monkeypatch):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"shop": rng.integers(300, size=1200).astype(str), "y": rng.standard_normal(1200)})
    table["shop"] = "s" + table.shop
    solved, fit = [], KernelRidge.fit

    def recording(self, X, *rest):
        if isinstance(X, LazyData):
            solved.append(X.take(np.arange(X.count)))
        return fit(self, X, *rest)

    monkeypatch.setattr(KernelRidge, "fit", recording)
    frame = dd.from_pandas(table, 5)
    model = AutoKernelRidge(**QUICK).fit(frame[["shop"]], frame.y)
    leaky = model.preprocessor_.transform(table)
    assert np.corrcoef(leaky[:, 0], table.y)[0, 1] > 0.3
    assert abs(np.corrcoef(solved[0].X[:, 0], table.y)[0, 1]) < 0.1
    assert not solved[0].sample_weight[model.held_out_.rows].any()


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
