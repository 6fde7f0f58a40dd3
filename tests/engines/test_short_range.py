import warnings
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import always_compiled, dense_predictions, gram

from ridgewise import KernelRidge, audit
from ridgewise.engines import Engine, engine, resources, short_range
from ridgewise.engines.stored import stored
from ridgewise.kernels import Gaussian, Laplacian, Linear, Matern
from ridgewise.solvers.operations import exact_operations
from ridgewise.solvers.preconditioner import outline

KERNELS = [
    lambda scale: Gaussian(length_scale=[scale, 2 * scale]),
    lambda scale: Matern(nu=0.5, length_scale=scale / 4),
    lambda scale: Matern(nu=1.5, matrix=np.array([[2, 1], [-1, 3]]) / scale),
    lambda scale: Matern(nu=2.5, length_scale=scale / 2).on([1]),
    lambda scale: Laplacian(length_scale=scale / 4),
    lambda scale: 3 * Gaussian(length_scale=scale) + 0.1 * Laplacian(length_scale=scale / 4),
]
problems = given(st.sampled_from(KERNELS), st.floats(0.004, 0.015), st.integers(0, 2**32 - 1))
quick = settings(derandomize=True, max_examples=10, deadline=None)


@contextmanager
def skipping_on_few_rows(skipped=short_range.SKIPPED):
    with (
        patch.multiple(short_range, _LEAF=11, _NEW_LEAF=5, _LEAST_ROWS=1, SKIPPED=skipped),
        patch.object(engine, "LEAST_COLUMNS", 1),
        patch.object(resources, "_WORTH_COMPILING", 0),
    ):
        yield


def points(rng, count):
    """Uneven, with repeats."""
    X = rng.uniform(size=(count, 2)) ** [1, 2]
    X[: count // 10] = X[-(count // 10) :]
    return X


@quick
@problems
def test_products_skip_tiles_and_still_match_dense_ones(make, scale, seed):
    rng, kernel = np.random.default_rng(seed), make(scale)
    X, Z = points(rng, rng.integers(300, 400)), points(rng, 90)
    V = rng.normal(size=(len(X), rng.integers(1, 4)))
    with skipping_on_few_rows(), Engine(2) as threads:
        operator = threads.operator(kernel, X)
        cross = operator.cross(Z)
        assert max(operator.product_cost, cross.product_cost) < 0.8 * operator.cost
        np.testing.assert_allclose(operator.product(V), gram(kernel, X, X) @ V, atol=1e-11)
        np.testing.assert_allclose(cross.product(V), gram(kernel, Z, X) @ V, atol=1e-11)
        np.testing.assert_allclose(
            cross.transposed().product(V[:90]), gram(kernel, X, Z) @ V[:90], atol=1e-11
        )
        np.testing.assert_allclose(operator.astype(np.float32).product(V), operator.product(V), atol=5e-3)
        np.testing.assert_array_equal(Engine(1).operator(kernel, X).product(V), operator.product(V))


@quick
@problems
def test_a_coarse_operator_is_symmetric_and_drops_only_entries_below_its_cut(make, scale, seed):
    X, kernel = points(np.random.default_rng(seed), 200), make(scale)
    with skipping_on_few_rows():
        matrix = Engine(1).operator(kernel, X).coarsened(1e-3).product(np.eye(200))
    assert 1e-9 < np.abs(matrix - gram(kernel, X, X)).max() <= 1e-3
    np.testing.assert_allclose(matrix, matrix.T, atol=1e-14)


@pytest.mark.parametrize("skipped", [short_range.SKIPPED, 1e-2])
@quick
@problems
def test_the_error_bound_holds_with_skipped_tiles(skipped, make, scale, seed):
    """With the larger `skipped`, what is left out is most of the error, so the bound must count it."""
    rng, kernel = np.random.default_rng(seed), make(scale)
    X, X_test, weights = points(rng, 350), points(rng, 60), rng.uniform(0.5, 2, 350)
    y, alpha = np.sin(30 * X).sum(axis=1) + rng.normal(size=350), 10 ** rng.uniform(-2, 0)
    model = KernelRidge(alpha, kernel=kernel, solver="iterative", tol=1e-7, n_jobs=1)
    with skipping_on_few_rows(skipped), warnings.catch_warnings(action="ignore"):
        predictions, bound = model.fit(X, y, weights).predict(X_test), model.error_bound(X_test)
    assert (np.abs(predictions - dense_predictions(kernel, X, y, X_test, alpha, weights)) <= bound).all()
    assert skipped > 1e-9 or bound.max() <= 1.1e-7 * y.std()


def test_far_points_and_constant_columns_are_safe():
    rng, kernel = np.random.default_rng(0), Matern(length_scale=0.002)
    X, V = np.column_stack([points(rng, 300), np.ones(300)]), rng.normal(size=(300, 1))
    Z = np.vstack([X[:40], np.full((20, 3), 1e307), np.full((20, 3), -1e307)])
    with skipping_on_few_rows():
        product = Engine().operator(kernel, Z, X).product(V)
    np.testing.assert_allclose(
        product, np.vstack([gram(kernel, X[:40], X) @ V, np.zeros((40, 1))]), atol=1e-12
    )


@pytest.fixture(scope="module")
def many():
    return np.random.default_rng(0).uniform(size=(12_000, 2))


def test_only_short_ranged_parts_skip_and_their_entries_are_not_stored(many):
    short, long = (Engine().operator(Matern(length_scale=scale), many) for scale in (0.002, 0.5))
    assert long.product_cost == long.cost
    assert short.product_cost < 0.25 * short.cost and stored(short, 0) is short
    with_trend = Engine().operator(Matern(length_scale=0.002) + Linear(), many)
    assert with_trend.product_cost < 0.25 * short.cost


def test_an_audit_of_many_rows_brackets_the_error(many):
    exact, y = KernelRidge(1e-3, kernel=Matern(length_scale=0.01)), np.sin(40 * many).sum(axis=1)
    report = audit(y[:300] + 1, exact, many, y, many[:300])
    assert (report.error_upper - report.error_lower).max() <= 2e-3 * y.std()
    np.testing.assert_allclose(report.error_upper, 1, atol=0.02)


def test_vecchia_stands_alone_only_where_neighbours_screen_off_the_rest(many):
    def rank(X, noise):
        operator = always_compiled().operator(Matern(nu=0.5, length_scale=0.5), X)
        return outline(operator, np.full(len(X), noise), np.random.default_rng(0))[1]

    assert rank(many[:3000], 1e-4) == 0
    assert rank(many[:3000], 10.0) > 0
    assert rank(many.reshape(3000, 8), 1e-4) > 0


def test_estimated_operations_follow_rows_range_and_conditioning(many):
    def operations(kernel, X, alpha, **options):
        with Engine() as threads:
            return exact_operations(threads, kernel, X, alpha, **options)

    assert operations(Matern(), many[:3000], 0.1) == pytest.approx(3000**3 / 6, rel=0.1)
    short, long = (operations(Matern(length_scale=scale), many, 1e-4, rows=10**6) for scale in (0.002, 0.5))
    one_product = 1e12 / 2 * Engine().operator(Matern(), many).cost
    assert short < long / 4 and 5 * one_product < long < 100 * one_product
    wide, kernel = np.random.default_rng(0).normal(size=(6000, 8)), Gaussian(length_scale=2.0)
    assert operations(kernel, wide, 1e-2, rows=10**5) > 2 * operations(kernel, wide, 100.0, rows=10**5)
