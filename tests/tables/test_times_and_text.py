import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ridgewise.tables import TableEncoder


def encode(values):
    return TableEncoder().fit_transform(pd.DataFrame({"c": values}))


@pytest.mark.parametrize(
    ("step", "count", "cycles"),
    [
        ("min", 600, []),
        ("h", 100, ["day"]),
        ("h", 9000, ["day", "week", "year"]),
        ("D", 60, ["week"]),
        ("D", 800, ["week", "year"]),
        ("W", 200, ["year"]),
        ("MS", 48, ["year"]),
        ("YS", 30, []),
    ],
)
def test_only_cycles_that_the_data_spans_and_resolves(step, count, cycles):
    stamps = pd.date_range("2020-01-01", periods=count, freq=step, tz="Europe/Oslo")
    record = TableEncoder().fit(pd.DataFrame({"c": stamps})).columns_[0]
    assert (record.kind, record.cycles) == ("datetime", cycles)


def test_cycles_follow_the_training_clock_in_any_zone():
    stamps = pd.date_range("2024-03-28", periods=150, freq="h", tz="Europe/Oslo")  # clocks change here
    encoder = TableEncoder()
    encoded = encoder.fit_transform(pd.DataFrame({"c": stamps}))
    assert_allclose(np.diff(encoded[:, 0], 2), 0, atol=1e-9)
    assert_allclose(encoded[:, 1], np.sin(2 * np.pi * stamps.hour / 24), atol=1e-9)
    for same in (stamps.tz_convert("Asia/Tokyo"), stamps.tz_localize(None), stamps.astype(str)):
        assert_array_equal(encoder.transform(pd.DataFrame({"c": same})), encoded)


def test_every_type_of_date_agrees():
    days = pd.date_range("2021-01-01", periods=500).insert(3, pd.NaT)
    expected = encode(days)
    for same in (
        days.as_unit("s"),
        days.as_unit("ns"),
        days.date,
        days.strftime(" %Y-%m-%d"),
        days.strftime("%FT%T"),
    ):
        assert_array_equal(encode(same), expected)
    assert_array_equal(TableEncoder().fit_transform(days.to_numpy().astype("M8[D]")[:, None]), expected)


def test_a_date_among_datetimes_does_not_drop_their_hours():
    mixed = [datetime.date(2020, 1, 1), datetime.datetime(2020, 1, 1, 6), datetime.datetime(2020, 1, 1, 9)]
    assert_allclose(encode(mixed), encode([0, 6, 9]))


def test_an_end_of_time_date_does_not_crush_the_trend():
    days = [str(day) for day in pd.date_range("2021-01-01", periods=50).date]
    assert_allclose(encode([*days, "9999-12-31"])[:-1, 0], encode(days)[:, 0])


def test_durations_and_times_of_day():
    assert_allclose(encode(pd.to_timedelta([1, 2, 4], unit="h")), encode([1, 2, 4]))
    times = encode([datetime.time(6), datetime.time(12), datetime.time(23, 59)])
    assert_allclose(times[:, 1], [1, 0, 0], atol=0.01)
    assert_array_equal(encode(["6:00", "12:00:00", "23:59"]), times)


def test_text_that_is_all_numbers_is_numbers():
    assert_array_equal(
        encode([" 1.5", "+2", "1E1", ".5", "NA", "", "?"]), encode([1.5, 2, 10, 0.5] + [np.nan] * 3)
    )
    assert_array_equal(encode(np.array([1, "2", 3.5, None], dtype=object)), encode([1, 2, 3.5, np.nan]))


@pytest.mark.parametrize(
    ("values", "named"),
    [
        (["kg", "1", "2", "3", "4"], "'kg'"),
        (["1,200", "7"], "'1,200' could be 1200.0 or 1.2"),
        ([f"{length} m" for length in range(40)] + ["500 mm"], "'500 mm' is not a number in m"),
        (["03/04/2020", "05/06/2020"], "'03/04/2020'"),
        (["2020-01-01"] * 9 + ["soon"], "'soon'"),
        ([datetime.date(2020, 1, 1)] * 9 + [5], "'5'"),
        ([datetime.datetime(2020, 1, 1), datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC)], "time zone"),
        (["2020-02-30", "2020-01-01"], "2020-02-30"),
        (["2020-01-01 10:00Z", "2020-01-01 10:00"], "time zone"),
    ],
)
def test_nearly_numbers_or_dates_are_never_categories(values, named):
    with pytest.raises(ValueError, match=f"Column 'c', data row .*{named}"):
        encode(values)


@pytest.mark.parametrize(
    "values",
    [
        ["1.2.3", "1.2.4"],
        ["1 year", "2 years", "10+ years"],
        ["1", "2", "many"] * 2,
        ["2011-12", "2012-13"],
        ["May", "June"],
        [f"{row}{seat}" for row in range(1, 19) for seat in "AB"] * 2,
        [f"PC {ticket}" if ticket % 4 == 0 else f"{ticket}" for ticket in range(100, 160)] * 2,
    ],
)
def test_text_that_only_resembles_numbers_is_categories(values):
    assert TableEncoder().fit(pa.table({"c": values})).columns_[0].reading.kind == "category"


@pytest.mark.parametrize(
    ("fitted", "later"),
    [([1, 2], ["one"]), ([1, 2], [datetime.date(2020, 1, 1)]), (["2020-01-01", "2020-01-02"], [5])],
)
def test_a_column_that_changes_its_kind_is_refused(fitted, later):
    with pytest.raises(ValueError, match="Column 'c'"):
        TableEncoder().fit(pa.table({"c": fitted})).transform(pa.table({"c": later}))
