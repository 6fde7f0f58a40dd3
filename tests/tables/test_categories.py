import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist

from ridgewise.tables import TableEncoder


def column(values):
    return pa.table({"c": values})


def many_levels(rows=3000, levels=300, signal=1.0):
    rng = np.random.default_rng(0)
    codes = rng.integers(levels, size=rows)
    effects = signal * rng.normal(size=levels)[codes]
    return column([f"shop {code}" for code in codes]), codes, effects, effects + rng.normal(size=rows)


@pytest.mark.parametrize(("levels", "width"), [(2, 1), (3, 3), (16, 16)])
def test_levels_are_as_far_apart_as_rows_of_a_number(levels, width):
    encoded = TableEncoder().fit_transform(column([f"l{index}" for index in range(levels)] * 10))
    assert encoded.shape[1] == width
    assert_allclose(pdist(encoded[:levels]), np.sqrt(2))


def test_rare_levels_are_pooled_and_unseen_ones_are_average():
    encoder = TableEncoder()
    encoded = encoder.fit_transform(column(["red", "blue"] * 200 + ["teal", "pink"]))
    assert list(encoder.get_feature_names_out()) == ["c=blue", "c=red"]
    assert_array_equal(encoded[-1], encoded[-2])
    assert_allclose(encoder.transform(column(["mauve", None])), [encoded.mean(axis=0)] * 2, atol=1e-12)


@pytest.mark.parametrize(
    ("fitted", "later"),
    [
        (["New York", "Oslo"], [" new  YORK", "oslo\xa0"]),
        (["A", "B"], ["a", "b"]),
        ([True, False], [1.0, 0.0]),
        ([True, False], ["TRUE", "no"]),
        (pa.array([1, 20]).dictionary_encode(), ["01", "20.0"]),
        (pa.array([1, 10**12]).dictionary_encode(), [1.0, 1e12]),
        (["Gravel", "NA"], ["Gravel", None]),
        (["Gravel", None], ["Gravel", "NA"]),
        (["038", "250.0"], ["38", "250"]),
        (["Köln", "Oslo"], ["Ko\N{COMBINING DIAERESIS}ln", "Oslo"]),
        (["EU", None], ["EU", "N/A"]),
    ],
)
def test_levels_are_found_under_other_spellings_and_types(fitted, later):
    encoder = TableEncoder()
    encoded = encoder.fit_transform(column(fitted))
    assert np.ptp(encoded) > 1
    assert_array_equal(encoder.transform(column(later)), encoded)


def test_spellings_merge_in_training_except_in_short_codes():
    assert TableEncoder().fit(column(["Red", "red ", "RED", "blue"])).columns_[0].levels == ["blue", "red"]
    encoder = TableEncoder().fit(column(["AA", "Aa", "aa"]))
    assert pdist(encoder.transform(column(["AA", "Aa", "aa"]))).min() > 1
    assert_array_equal(encoder.transform(column(["aA"])), 0)


def test_declared_categories_stay_categories():
    frame = pd.DataFrame(
        {"doors": pd.Categorical(["2", "3", "4", "4", "5+"]), "zone": pd.Categorical([1, 2, 3, 1, 2])}
    )
    assert [record.kind for record in TableEncoder().fit(frame).columns_] == ["category", "category"]


def test_target_encoding_finds_the_effect():
    X, _, effects, y = many_levels()
    encoder = TableEncoder()
    encoded = encoder.fit_transform(X, y)
    assert encoded.shape[1] == 1
    assert np.corrcoef(encoded[:, 0], effects)[0, 1] > 0.9
    assert np.corrcoef(encoder.transform(X)[:, 0], effects)[0, 1] > 0.9
    assert_allclose(TableEncoder().fit_transform(X, 1e200 * (y + 5)), encoded, atol=1e-9)


@pytest.mark.parametrize("outputs", [1, 12])
@pytest.mark.parametrize("ordered", [False, True])
def test_noise_targets_do_not_leak(ordered, outputs):
    X, *_ = many_levels(levels=1000)
    y = np.random.default_rng(1).normal(size=(len(X), outputs))
    encoder = TableEncoder()
    encoded = encoder.fit_transform(X, y, ordered=ordered)
    assert encoded.shape[1] == min(outputs, 4)

    def explained(features):
        return np.abs(np.corrcoef(features.T, y.T)[: features.shape[1], features.shape[1] :]).max()

    assert explained(encoded) < 0.08
    assert explained(encoder.transform(X)) > 0.25


@pytest.mark.parametrize("ordered", [False, True])
def test_a_group_never_sees_its_own_targets(ordered):
    X, codes, _, y = many_levels()
    groups = np.where(codes < 100, codes, 100 + np.arange(len(y)) % 50)
    encoded = TableEncoder().fit_transform(X, y, groups=groups.astype(str), ordered=ordered)[:, 0]
    assert_allclose(encoded[codes < 100], 0, atol=1e-9)
    assert encoded[codes >= 100].std() > 0.5
    alone = TableEncoder().fit(X, y, groups=codes, ordered=ordered)
    assert alone.columns_[0].kind == "ignored"


def test_ordered_encoding_is_the_weighted_mean_of_earlier_rows():
    X, codes, _, y = many_levels(rows=400, levels=40)
    weights = np.random.default_rng(2).uniform(0.1, 3, len(y))
    encoded = TableEncoder().fit_transform(X, y, sample_weight=weights, ordered=True)[:, 0]
    earlier = np.tri(len(y), k=-1) * weights
    same = earlier * (codes[:, None] == codes)
    seen = same.sum(axis=1) > 0
    earlier, same = earlier[seen], same[seen]
    excess = same @ y - same.sum(axis=1) * (earlier @ y) / earlier.sum(axis=1)
    assert_array_equal(encoded[~seen], 0)
    # excess / encoded = scale * (weight of the level so far + shrinkage), for two constants.
    basis = encoded[seen, None] * np.column_stack([same.sum(axis=1), np.ones(seen.sum())])
    constants = np.linalg.lstsq(basis, excess)[0]
    assert (constants > 0).all()
    assert_allclose(basis @ constants, excess, atol=1e-9)


def test_two_classes_need_one_column():
    X, _, _, y = many_levels()
    assert TableEncoder().fit_transform(X, np.eye(2)[(y > 0).astype(int)]).shape[1] == 1


@pytest.mark.parametrize("outputs", [1, 3])
def test_a_constant_target_encodes_nothing(outputs):
    X, *_ = many_levels()
    assert_array_equal(TableEncoder().fit_transform(X, np.ones((len(X), outputs))), np.zeros((len(X), 1)))


def test_identifiers_are_ignored_but_counters_that_may_be_inputs_are_kept():
    steps = np.arange(30)
    table = {"key": [f"k{step}" for step in steps], "customer_id": steps, "step": steps, "grid": steps}
    kinds = [record.kind for record in TableEncoder().fit(pa.table(table)).columns_]
    assert kinds == ["ignored", "ignored", "number", "number"]
    assert TableEncoder().fit(pa.table({"id": steps})).columns_[0].kind == "number"
