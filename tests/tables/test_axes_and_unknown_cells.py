"""What an encoding says beside the encoded rows: axes, unknown cells and raw values."""

import numpy as np
import pyarrow as pa
import pytest

from ridgewise.tables import TableEncoder

ROWS = np.arange(120)
NOISE = np.random.default_rng(0).normal(size=120)
DATES = np.datetime64("2024-01-01") + ROWS


@pytest.mark.parametrize(
    ("name", "values", "axis"),
    [
        ("when", DATES, "time"),
        ("wait", ROWS.astype("timedelta64[s]"), None),
        ("Year", 1990 + ROWS % 7, "time"),
        ("fiscalYear", 1990 + ROWS / 12, "time"),
        ("price", 1990 + ROWS % 7, None),
        ("years_employed", ROWS % 30, None),
        ("day", ROWS + 1, "time"),
        ("t", ROWS / 10, "time"),
        ("time_step", ROWS % 20, "time"),
        ("week_no", ROWS // 2, "time"),
        ("day", ROWS % 31 + 1, None),
        ("month", ROWS % 12 + 1, None),
        ("time", NOISE, None),
        ("T", np.random.default_rng(0).normal(20, 4, 1200).round(), None),
        ("no2", ROWS + 1, "counter"),
        ("dose", ROWS + 1, "counter"),
        ("dose", ROWS % 20, None),
        ("id", ROWS, None),
    ],
)
def test_axis(name, values, axis):
    assert (
        TableEncoder().fit(pa.table({name: values, "x": np.resize(NOISE, len(values))})).columns_[0].axis
        == axis
    )


def test_unnamed_columns_are_inputs_and_no_axes():
    columns = TableEncoder().fit(np.column_stack([ROWS, NOISE])).columns_
    assert [(column.kind, column.axis) for column in columns] == [("number", None)] * 2


def test_unknown_cells_are_those_that_training_never_showed():
    gappy = np.where(ROWS % 5, NOISE, np.nan)
    training = {"full": NOISE, "gappy": gappy, "twin": gappy**2, "when": DATES, "kind": ["a", "b", "c"] * 40}
    encoding = TableEncoder().fit(pa.table(training | {"same": np.ones(120)})).encoding_
    new = pa.table(
        {
            "full": [1.0, None, 1.0],
            "gappy": [None, 1.0, 1.0],
            "twin": [None, 1.0, 1.0],
            "when": ["2024-01-02", "2024-01-03", None],
            "kind": ["a", "z", None],
        }
    )
    encoded, unknown = encoding.read(new)
    assert unknown.astype(int).tolist() == [[0, 0, 0, 0, 0, 0], [1, 0, 0, 0, 1, 0], [0, 0, 0, 1, 1, 0]]
    assert not encoded[unknown[:, encoding.sources]].any()
    np.testing.assert_array_equal(encoding.raw_values(new, 0), [1, np.nan, 1])
    np.testing.assert_array_equal(encoding.raw_values(new, 3), [1704153600, 1704240000, np.nan])
