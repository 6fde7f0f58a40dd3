import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from ridgewise.tables import TableEncoder

NORMAL = np.random.default_rng(0).normal(size=2000)


def encode(values, **options):
    return TableEncoder().fit_transform(np.asarray(values)[:, None], **options)


def standardised(values):
    return (values - values.mean()) / values.std()


@pytest.mark.parametrize(
    ("unit", "offset"), [(1, 0), (1e-200, 0), (1e200, 0), (1e307, 0), (1, 1e6), (1e-200, 1e-197)]
)
def test_units_and_offset_do_not_matter(unit, offset):
    assert_allclose(encode(NORMAL * unit + offset)[:, 0], standardised(NORMAL), atol=1e-8)


@pytest.mark.parametrize("start", [np.int64(2**62), np.int64(-(2**62)), np.uint64(2**63 + 5)])
def test_huge_integers_stay_apart(start):
    steps = np.arange(50)
    assert_allclose(encode(start + steps.astype(start.dtype))[:, 0], standardised(steps), atol=1e-12)


@pytest.mark.parametrize(
    "values",
    [
        np.exp(NORMAL),
        np.exp(2 * NORMAL),
        np.where(NORMAL > 1.5, 1000 * NORMAL, 0),
        (NORMAL > 0.8) + NORMAL[::-1] / 1000,
        10.0 ** np.arange(5).repeat(10),
    ],
    ids=["lognormal", "very skewed", "mostly zero", "two clusters", "decades"],
)
def test_skewed_columns_stay_affine_well_beyond_their_range(values):
    encoder = TableEncoder().fit(values[:, None])
    grid = np.linspace(-5, 5, 101) * values.max()
    steps = np.diff(encoder.transform(grid[:, None])[:, 0])
    assert_allclose(steps, steps[0], rtol=1e-9)
    assert 0.3 < encoder.transform(values[:, None]).std() < 1.01


@pytest.mark.parametrize(
    "wild",
    [[1e12], [-999] * 600, [1e12, -1e12, 1e300], [-1.7e308, 1.7e308]],
    ids=["one", "sentinel", "3", "max"],
)
def test_wild_values_do_not_crush_the_rest(wild):
    values = np.append(NORMAL, wild)
    encoded = encode(values)[:, 0]
    assert_allclose(encoded[: len(NORMAL)], standardised(NORMAL), atol=1e-9)
    assert np.abs(encoded).max() < 750
    assert_array_equal(np.argsort(encoded, kind="stable"), np.argsort(values, kind="stable"))


def test_sentinel_beside_few_values():
    encoded = encode([0, 1] * 20 + [-999] * 5)[:, 0]
    assert_allclose(encoded[:2], [-1, 1])


@pytest.mark.parametrize("values", [[0.3, 0.1 + 0.2, 5], [0, 5e-324, 1]])
def test_rounding_is_not_taken_for_spread(values):
    assert_allclose(encode(values), encode([0, 0, 1]))


def test_missing_values_get_the_mean_and_one_flag_per_pattern():
    X = np.array([[1, 10, 5], [np.nan, np.nan, 6], [3, 30, 7]])
    encoder = TableEncoder()
    encoded = encoder.fit_transform(X)
    assert list(encoder.get_feature_names_out()) == ["x0", "x1", "x2", "x0:missing"]
    assert_array_equal(encoder.sources_, [0, 1, 2, 0])
    assert_allclose(encoded[1], [0, 0, 0, np.sqrt(2)], atol=1e-12)
    assert_allclose(encoder.transform([[2, 20, None]]), 0, atol=1e-12)


def test_a_constant_with_gaps_keeps_its_flag():
    assert_allclose(encode([7, np.nan, 7]), [[0], [np.sqrt(2)], [0]])


@pytest.mark.parametrize("values", [[3.0] * 4, [0.3, 0.1 + 0.2], [np.nan] * 3, [1.0]])
def test_constant_input_gives_one_zero_column(values):
    assert_array_equal(encode(values), np.zeros((len(values), 1)))


def test_infinity_is_refused_by_name():
    with pytest.raises(ValueError, match="'speed' contains infinity, first at row 1"):
        TableEncoder().fit(pa.table({"speed": [1, np.inf]}))
    with pytest.raises(ValueError, match="'x0' contains infinity"):
        TableEncoder().fit([[1.0], [2.0]]).transform(np.array([[-np.inf]]))


def test_integer_weights_are_repeated_rows():
    weights = np.random.default_rng(1).integers(0, 4, len(NORMAL))
    weighted = encode(NORMAL, sample_weight=weights)
    assert_allclose(weighted.repeat(weights, axis=0), encode(NORMAL.repeat(weights)), atol=1e-12)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(*[st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=30)] * 2)
def test_any_finite_numbers_encode_finite_and_in_order(training, new):
    encoder = TableEncoder().fit(np.array(training)[:, None])
    encoded = encoder.transform(np.sort(training + new)[:, None])[:, 0]
    assert np.isfinite(encoded).all()
    assert (encoded[1:] >= encoded[:-1]).all()
