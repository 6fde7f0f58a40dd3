import datetime
import decimal
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import parametrize_with_checks

from ridgewise.tables import TableEncoder
from ridgewise.tables.table import Table


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "Size": np.where(rng.random(300) < 0.1, np.nan, rng.normal(size=300)),
            "count": rng.integers(9, size=300),
            "open": rng.random(300) < 0.5,
            "colour": rng.choice(np.array(["red", "green", "blue", None]), 300),
            "shop": [f"shop {code}" for code in rng.integers(40, size=300)],
            "when": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(20_000, size=300), unit="h"),
            "same": 1,
        }
    )


Y = np.random.default_rng(1).normal(size=300)


@parametrize_with_checks([TableEncoder()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


CONTAINERS = {
    "arrow": pa.Table.from_pandas,
    "arrow in chunks": lambda frame: pa.Table.from_batches(pa.Table.from_pandas(frame).to_batches(70)),
    "record batch": pa.RecordBatch.from_pandas,
    "polars": pl.from_pandas,
    "polars categorical": lambda frame: pl.from_pandas(frame).cast({"colour": pl.Categorical}),
    "pandas categorical": lambda frame: frame.astype({"colour": "category", "shop": "category"}),
    "pandas nullable": lambda frame: frame.convert_dtypes(),
    "pandas arrow": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "pandas sparse": lambda frame: frame.astype({"Size": "Sparse[float]"}),
    "pandas unnamed": lambda frame: frame.set_axis(range(7), axis=1).set_axis(frame["count"]),
    "text": lambda frame: frame.astype(str),
    "objects": lambda frame: frame.to_numpy(),
    "lists": lambda frame: frame.to_numpy().tolist(),
}


@pytest.mark.parametrize("convert", CONTAINERS.values(), ids=CONTAINERS)
def test_every_container_gives_the_same_matrix(frame, convert):
    weights = np.arange(300) % 4
    encoded = TableEncoder().fit_transform(convert(frame), Y, sample_weight=weights)
    assert_array_equal(encoded, TableEncoder().fit_transform(frame, Y, sample_weight=weights))
    assert encoded.flags.c_contiguous and encoded.dtype == np.float64


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.from_pandas, pa.Table.from_pandas])
def test_numbers_copied_together_equal_numbers_read_one_by_one(convert, monkeypatch):
    rng = np.random.default_rng(0)
    whole, gaps = rng.integers(100, size=40), rng.random(40) < 0.2
    frame = pd.DataFrame(
        {
            "single": rng.random(40, np.float32),
            "large": (2**30 + whole).astype(np.int32),
            "kind": np.array(["a", "b"])[whole % 2],
            "nullable": pd.Series(whole, dtype="Int64").mask(gaps),
            "unsigned": whole.astype(np.uint64),
            "gappy": np.where(gaps[::-1], np.nan, whole),
        }
    )
    encoder, table = TableEncoder().fit(frame), convert(frame.iloc[:, ::-1])
    together = encoder.transform(table)
    monkeypatch.setattr(Table, "numbers", lambda self, positions: ([], np.empty((len(self), 0))))
    np.testing.assert_array_equal(together, encoder.transform(table))


def test_records_and_names_describe_the_output(frame):
    encoder = TableEncoder().fit(frame, Y)
    kinds = ["number", "number", "boolean", "category", "category", "datetime", "ignored"]
    assert [record.kind for record in encoder.columns_] == kinds
    assert encoder.columns_[-1].description == "ignored: constant"
    for name, source in zip(encoder.get_feature_names_out(), encoder.sources_, strict=True):
        assert name.startswith(frame.columns[source])


def test_columns_are_matched_by_name(frame):
    encoder = TableEncoder().fit(frame, Y)
    other = frame.iloc[:, ::-1].drop(columns="same").rename(columns={"Size": " size"})
    assert_array_equal(encoder.transform(other.assign(extra=[[1]] * 300)), encoder.transform(frame))
    with pytest.raises(ValueError, match=r"missing columns .*'Size', 'shop'"):
        encoder.transform(frame.drop(columns=["Size", "shop"]))
    with pytest.raises(ValueError, match="'Size'"):
        encoder.transform(other.assign(SIZE=1))
    with pytest.warns(UserWarning, match="order of training"):
        assert_array_equal(encoder.transform(frame.to_numpy()), encoder.transform(frame))


def test_a_row_encodes_the_same_alone_even_if_all_missing(frame):
    encoder = TableEncoder().fit(frame, Y)
    assert_array_equal(encoder.transform(frame[5:6]), encoder.transform(frame)[5:6])
    empty = [
        encoder.transform(pd.DataFrame([[gap] * 7], columns=frame.columns)) for gap in (None, np.nan, "")
    ]
    assert np.isfinite(empty).all()
    assert_array_equal(empty[1:], empty[:-1])


def test_zero_weight_rows_change_nothing(frame):
    junk = frame[:40].assign(Size=1e9, count=np.nan, colour="pink", shop="new", same=2)
    weights = np.r_[np.zeros(40), np.ones(300)]
    encoded = TableEncoder().fit_transform(
        pd.concat([junk, frame]), np.r_[Y[:40] * 1e6, Y], sample_weight=weights
    )
    assert_array_equal(encoded[40:], TableEncoder().fit_transform(frame, Y))


def test_less_common_types():
    expected = TableEncoder().fit_transform([[1.0], [np.nan], [4.0]])
    masked = np.ma.masked_equal([[1], [-1], [4]], -1)
    decimals = pa.table({"c": [decimal.Decimal(1), None, decimal.Decimal(4)]})
    for same in (masked, decimals, np.array([[1], [np.nan], [4]], ">f2"), [[10**30], [None], [4 * 10**30]]):
        assert_allclose(TableEncoder().fit_transform(same), expected)
    binned = pd.DataFrame(
        {"bin": pd.cut([1, 5, 9, 9], 3), "month": pd.period_range("2020-01", periods=4, freq="M")}
    )
    assert [record.kind for record in TableEncoder().fit(binned).columns_] == ["category", "datetime"]


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (pd.DataFrame({"a": []}), "empty"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "unique column names"),
        (pd.DataFrame({"a": [1j, 2]}), "Complex data"),
        (pl.DataFrame({"a": [[1], [2]]}), "Column 'a' holds"),
        (pl.LazyFrame({"a": [1]}), "collect"),
        ({"a": [1]}, "data frame"),
        ([1, 2, 3], "2D array"),
    ],
)
def test_bad_tables_are_named(X, message):
    with pytest.raises((TypeError, ValueError), match=message):
        TableEncoder().fit(X)


def test_works_without_pandas_and_polars():
    script = """
import sys
class Absent:
    def find_spec(self, name, *_):
        if name in ("pandas", "polars"):
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent())
from ridgewise.tables import TableEncoder
from ridgewise.tables.table import Table
rows = [[1, "a", "2020-01-01"], [None, "b", "2020-01-02"], ["3", "a", "2020-01-03"]]
print(TableEncoder().fit_transform(rows).shape)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "(3, 4)"


CELLS = [
    st.floats(),
    st.integers(-(2**70), 2**70),
    st.booleans(),
    st.text(max_size=4),
    st.text("0123456789.,-+e: ", max_size=6),
    st.dates(),
    st.dates().map(str),
    st.datetimes(),
    st.datetimes(timezones=st.just(datetime.UTC)),
    st.times(),
    st.timedeltas(),
    st.decimals(),
    st.binary(max_size=3),
]
COLUMNS = st.lists(st.sampled_from(CELLS), min_size=1, max_size=2).flatmap(
    lambda kinds: st.lists(st.one_of(*kinds, st.none()), min_size=1, max_size=25)
)


@settings(derandomize=True, deadline=None, max_examples=400)
@given(COLUMNS, COLUMNS)
def test_any_cells_give_a_finite_matrix_or_an_error_naming_the_column(training, new):
    encoder = TableEncoder()
    try:
        encoded = encoder.fit_transform(np.array(training, dtype=object)[:, None], Y[: len(training)])
        assert np.isfinite(encoded).all()
        assert np.isfinite(encoder.transform(np.array(new, dtype=object)[:, None])).all()
    except (TypeError, ValueError) as error:
        assert "'x0'" in str(error)


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame])
@pytest.mark.parametrize("kind", ["i4", "f4", "f8"])
def test_either_byte_order_gives_the_same(container, kind):
    X = 9 * np.random.default_rng(0).normal(size=(50, 2))
    little, big = (TableEncoder().fit_transform(container(X.astype(order + kind))) for order in "<>")
    assert_array_equal(big, little)
