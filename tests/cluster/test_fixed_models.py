import subprocess
import sys
import weakref

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from threadpoolctl import threadpool_info

from ridgewise import KernelRidge, load
from ridgewise.distributed.data import LazyData
from ridgewise.distributed.rows import LazyRows
from ridgewise.engines import Engine
from ridgewise.kernels import Gaussian, Matern

KERNEL = Gaussian(length_scale=1.5)
UNEVEN = (0, 1700, 1, 0, 299, 1000, 0)
rng = np.random.default_rng(0)
X, X_TEST = rng.standard_normal((3000, 4)), rng.standard_normal((50, 4))
Y = 5 + np.column_stack([np.sin(X.sum(axis=1)), 30 * X[:, 0] * X[:, 1]]) + 0.1 * rng.normal(size=(3000, 2))
WEIGHTS = rng.uniform(0.5, 2, 3000) * (np.arange(3000) // 1000 != 2)
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(y=Y[:, 0])


def lazy(values, chunks=UNEVEN):
    return da.from_array(values, (chunks, *[2] * (values.ndim - 1)))


def nystrom(**options):
    return KernelRidge(0.1, **{"kernel": KERNEL, "approximation": "nystrom", "rank": 60} | options)


@pytest.mark.parametrize("solver", ["direct", "iterative"])
def test_nystrom_matches_memory_and_a_dense_solve(anywhere, solver):
    options = {"landmarks": X[:60], "solver": solver, "center_y": True}
    model = nystrom(**options).fit(lazy(X), lazy(Y, 700), WEIGHTS)
    in_memory = nystrom(**options).fit(X, Y, WEIGHTS)

    mean, K = np.average(Y, axis=0, weights=WEIGHTS), KERNEL(X, X[:60])
    normal = K.T @ (WEIGHTS[:, None] * K) + 0.1 * K[:60]
    dense = KERNEL(X_TEST, X[:60]) @ np.linalg.solve(normal, K.T @ (WEIGHTS[:, None] * (Y - mean))) + mean
    assert model.solver_ == solver
    np.testing.assert_allclose(model.intercept_, mean)
    for reference in (dense, in_memory.predict(X_TEST)):
        assert (np.abs(model.predict(X_TEST) - reference) <= model.tol * Y.std(axis=0)).all()


def test_the_same_seed_draws_the_same_landmarks_however_rows_are_split(anywhere):
    model = nystrom().fit(lazy(X), lazy(Y[:, 0]), lazy(WEIGHTS, 1000))
    np.testing.assert_array_equal(model.X_fit_, nystrom().fit(X, Y[:, 0], WEIGHTS).X_fit_)


def test_sorted_blocks_converge_about_as_fast_as_one_block():
    order, options = np.argsort(X[:, 0]), {"landmarks": X[:30], "solver": "iterative", "tol": 1e-6}
    model = nystrom(**options).fit(lazy(X[order], 100), Y[order])
    in_memory = nystrom(**options).fit(X, Y)
    assert model.n_iter_ <= 1.5 * in_memory.n_iter_
    np.testing.assert_allclose(model.predict(X_TEST), in_memory.predict(X_TEST), atol=1e-6 * Y.std())


@pytest.mark.parametrize("kernel", [KERNEL, Matern(nu=0.5) + KERNEL])
def test_exact_fit_is_within_its_bound_of_a_dense_solve(client, kernel):
    model = KernelRidge(0.1, kernel=kernel, solver="iterative").fit(lazy(X), lazy(Y), lazy(WEIGHTS))
    A = kernel(X[:2000], X[:2000]) + np.diag(0.1 / WEIGHTS[:2000])
    dense = kernel(X_TEST, X[:2000]) @ np.linalg.solve(A, Y[:2000])
    bound = model.error_bound(X_TEST)
    assert (np.abs(model.predict(X_TEST) - dense) <= bound).all()
    assert (bound <= model.tol * Y.std(axis=0) * 1.1).all()

    def products(dask_worker):
        return sum("ridgewise-product" in str(event[0]) for event in dask_worker.state.log)

    assert all(client.run(products).values())


def test_a_task_on_a_worker_uses_one_thread(client):
    def count_threads(block):
        blas = max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")
        return (np.array([1, block.engine.threads, blas]),)

    (totals,) = LazyRows(Engine(n_jobs=4), LazyData.of(lazy(X), Y)).sum(count_threads)
    assert totals[0] == totals[1] == totals[2] > 1


def test_rows_beyond_the_budget_are_read_again_and_not_held():
    alive, held = weakref.WeakValueDictionary(), []

    def read(number):
        values = alive[len(held)] = FRAME.to_numpy()[100 * number :][:100].copy()
        held.append(len(alive))
        return pd.DataFrame(values, columns=FRAME.columns, copy=False)

    read.__dask_tokenize__ = lambda: "read"
    frame = dd.from_map(read, range(30), meta=FRAME[:0])
    model = nystrom(rank=20, max_memory="400kB").fit(frame[list("abcd")], frame.y)
    assert len(held) > 3 * 30
    assert max(held) <= 3  # the partitions of one block
    in_memory = nystrom(landmarks=model.X_fit_).fit(X, FRAME.y)
    np.testing.assert_allclose(model.dual_coef_, in_memory.dual_coef_, atol=1e-6)


def test_parquet_frames_keep_their_names_and_their_order(anywhere, tmp_path):
    dd.from_pandas(FRAME, 6).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path).shuffle("a")
    frame = frame[frame.b > -1]
    model = nystrom(landmarks=X[:60]).fit(frame[list("abcd")], frame.y)
    kept = FRAME[FRAME.b > -1]
    expected = nystrom(landmarks=X[:60]).fit(kept[list("abcd")], kept.y).predict(kept[list("abcd")])

    predictions = model.predict(frame[list("abcd")])
    assert list(model.feature_names_in_) == list("abcd")
    assert predictions.npartitions == frame.npartitions
    np.testing.assert_allclose(predictions.compute().sort_index(), expected, atol=1e-6)


def test_results_are_lazy_with_the_same_partitions(anywhere):
    model = KernelRidge(0.1, kernel=KERNEL).fit(X[:200], Y[:200])
    points = lazy(X_TEST, (20, 0, 30))
    results = *model.predict(points, return_std=True), model.error_bound(points)
    expected = *model.predict(X_TEST, return_std=True), model.error_bound(X_TEST)
    model.fit(X[:10], Y[:10, 0])
    assert all(result.chunks == ((20, 0, 30), (2,)) for result in results)
    np.testing.assert_allclose(dask.compute(*results), expected, rtol=1e-6)


def test_sparse_blocks_saving_and_the_hypergradient(tmp_path):
    points = sparse.csr_array(X * (X > 0))
    blocks = da.from_array(X * (X > 0), (500, 4)).map_blocks(sparse.csr_matrix)
    model, in_memory = nystrom(center_y=True).fit(blocks, Y), nystrom(center_y=True).fit(points, Y)
    gradient, expected = (each.hypergradient(X[:40], Y[:40]) for each in (model, in_memory))
    assert gradient.alpha == pytest.approx(expected.alpha, rel=1e-5)
    assert gradient.kernel["length_scale"] == pytest.approx(expected.kernel["length_scale"], rel=1e-5)
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").predict(X_TEST), model.predict(X_TEST))


@settings(max_examples=25, derandomize=True, deadline=None)
@given(*[st.lists(st.integers(0, 40), max_size=12)] * 2)
def test_any_two_partitionings_line_up(cuts_of_x, cuts_of_y):
    chunks = [tuple(np.diff([0, *sorted(cuts), 40]).tolist()) for cuts in (cuts_of_x, cuts_of_y)]
    rows = LazyRows(Engine(), LazyData.of(lazy(X[:40], chunks[0]), lazy(Y[:40], chunks[1]), WEIGHTS[:40]))
    (moments,) = rows.sum(lambda block: (block.X.T @ (block.weights[:, None] * block.Y),))
    np.testing.assert_allclose(moments, X[:40].T @ (WEIGHTS[:40, None] * Y[:40]))
    variance = np.diag(np.cov(Y[:40].T, aweights=WEIGHTS[:40], ddof=0))
    np.testing.assert_allclose(rows.scale**2, variance)


def spoiled(values, row, value):
    values = values.copy()
    values[row] = value
    return lazy(values)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((lazy(X), Y[:-1]), "X has 3000 rows, but y has 2999"),
        ((lazy(X), None), "y is None"),
        ((lazy(X)[:0], Y[:0]), "X is empty"),
        ((lazy(X[:, 0]), Y), "two dimensions"),
        ((spoiled(X, 2500, np.nan), Y), "from position 2,000: Input X contains NaN"),
        ((lazy(X), spoiled(Y, 2500, np.inf)), "from position 2,000: Input y .* position 500"),
        ((lazy(X), Y, spoiled(WEIGHTS, 3, -1)), "Negative values"),
        ((lazy(X), Y, 0), "zero in every row"),
    ],
)
def test_bad_input_is_named(anywhere, arguments, message):
    with pytest.raises(ValueError, match=message):
        nystrom().fit(*arguments)


def test_an_exact_model_too_large_to_hold_is_refused():
    with pytest.raises(MemoryError, match="approximation='nystrom'"):
        KernelRidge(max_memory="100kB").fit(lazy(X), Y)


def test_arrays_never_import_dask():
    program = (
        "import sys, ridgewise; ridgewise.KernelRidge().fit([[1]], [1]); assert 'dask' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
