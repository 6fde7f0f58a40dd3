import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ridgewise.tables import TableEncoder
from ridgewise.tables.distinct import DistinctRows
from ridgewise.tables.table import Table


def distinct(X, y, **options):
    return DistinctRows.of(Table.of(X), np.reshape(y, (len(y), -1)).astype(float), np.ones(len(y)), **options)


def shops(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.normal(size=rows), "b": rng.normal(size=rows)})
    return X.assign(shop=[f"s{code}" for code in rng.integers(60, size=rows)]), rng.normal(size=rows)


IDENTIFIERS = {
    "none": lambda source: {},
    "fresh text": lambda source: {"key": [f"k{row}" for row in range(len(source))]},
    "fresh number": lambda source: {"customer_id": 7 * np.arange(len(source))},
    "counter": lambda source: {"dose": np.arange(len(source))},
    "copied text": lambda source: {"key": [f"k{row}" for row in source]},
}


@pytest.mark.parametrize("identifier", IDENTIFIERS)
@pytest.mark.parametrize("labels", ["same", "noisy", "classes"])
def test_copies_are_found_whatever_their_identifier_and_labels(identifier, labels):
    X, y = shops(300)
    rng = np.random.default_rng(1)
    source = rng.permutation(np.r_[0:300, rng.integers(300, size=200)])
    y = y[source] + (labels != "same") * 0.3 * rng.normal(size=500)
    rows = distinct(
        X.iloc[source].assign(**IDENTIFIERS[identifier](source)), y > 0 if labels == "classes" else y
    )
    found = rows.copy_of[rows.position]
    np.testing.assert_array_equal(found[:, None] == found, source[:, None] == source)
    # A counter may be an input, so rows that differ in it are not merged.
    assert len(rows.Y) == (500 if identifier == "counter" else 300)


def test_merged_rows_have_the_total_weight_and_the_mean_target():
    X = np.random.default_rng(0).normal(size=(30, 2))[np.r_[0:30, 0, 1]]
    weights, y = np.r_[np.ones(30), 3, 0], np.r_[np.zeros(30), 8, 8]
    rows = DistinctRows.of(Table.of(X), y[:, None], weights)
    assert rows.position[30] == rows.position[0] and rows.position[31] == -1
    assert (rows.weights[rows.position[0]], rows.Y[rows.position[0], 0]) == (4, 6)
    assert (rows.weights[rows.position[1]], rows.Y[rows.position[1], 0]) == (1, 0)


def chance_tables():
    rng = np.random.default_rng(0)
    small, fine = rng.integers(3, size=(1000, 3)), rng.integers(25, size=(1500, 2))
    shop, day = rng.integers(80, size=2000), rng.integers(400, size=3000)
    level = pd.DataFrame({"level": [f"l{code}" for code in rng.integers(200, size=1000)]})
    noise = rng.normal(size=3000)
    return {
        "three small categories": (small, small.sum(axis=1) + noise[:1000]),
        "three small categories, classes": (small, noise[:1000] > 1.5),
        "a lookup table": (small, np.sin(small @ [1, 3, 9])),
        "a rounded table": (fine, np.round(20 * np.sin(fine[:, 0] / 6) + fine[:, 1] + 3 * noise[:1500])),
        "one category of many levels": (level, noise[:1000]),
        "shops with fixed attributes": (rng.normal(size=(80, 3))[shop], noise[:2000]),
        "dependent columns": (np.c_[day, day // 30, day % 7, rng.integers(6, size=(3000, 2))], noise),
    }


@pytest.mark.parametrize("name", chance_tables())
def test_rows_that_coincide_by_chance_stay_separate(name):
    X, y = chance_tables()[name]
    assert pd.DataFrame(X).duplicated().mean() > 0.05
    assert distinct(X, y).copy_of.max() + 1 == len(y)


def test_copies_are_found_among_rows_that_coincide_by_chance():
    X, y = chance_tables()["three small categories"]
    assert len(distinct(np.tile(X, (2, 1)), np.tile(y, 2)).Y) == len(y)


def test_groups_that_share_a_copy_are_joined():
    X, y = shops(200)
    source, groups = np.r_[0:200, 0], np.r_[np.arange(200) // 10, 19]
    rows = distinct(X.iloc[source], y[source], groups=groups)
    joined = rows.groups[rows.position]
    assert joined[0] == joined[199] and len(set(joined)) == 19


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.integers(0, 1000), st.booleans(), st.booleans())
def test_encoding_ignores_the_order_of_rows_and_a_copys_target(seed, grouped, only_shop):
    X, y = shops(300, seed)
    source = np.r_[0:300, 0:100]
    X, y = X[["shop"] if only_shop else list(X)].iloc[source], y[source]
    groups, order = source % 37 if grouped else None, np.random.default_rng(seed).permutation(400)
    encoded = TableEncoder().fit_transform(X, y, groups=groups)
    shuffled = TableEncoder().fit_transform(
        X.iloc[order], y[order], groups=groups[order] if grouped else None
    )
    np.testing.assert_array_equal(shuffled, encoded[order])
    np.testing.assert_array_equal(encoded[:100], encoded[300:])
