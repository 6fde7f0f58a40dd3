from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import always_compiled
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_info, threadpool_limits

from ridgewise.engines import Engine
from ridgewise.engines.cholesky import Cholesky, gram
from ridgewise.engines.memory import container_room, parse_size
from ridgewise.engines.neighbours import NONE, NeighbourSearch
from ridgewise.engines.small_systems import solve_blocks


@pytest.mark.parametrize("size", [1, 2, 128, 129, 700])
def test_cholesky_matches_numpy(size):
    rng = np.random.default_rng(size)
    M, B = rng.normal(size=(size + 5, size)), rng.normal(size=(size, 130))
    with Engine(n_jobs=3) as engine:
        A = gram(engine, M)
        factor = Cholesky.of(engine, A, 0.5)
        np.testing.assert_allclose(A, M.T @ M, atol=1e-10)
        A += 0.5 * np.eye(size)
        np.testing.assert_allclose(factor.solve(B), np.linalg.solve(A, B), atol=1e-10)
        np.testing.assert_allclose(factor.inverse(), np.linalg.inv(A), atol=1e-11)
        np.testing.assert_allclose(factor.diagonal(), np.linalg.cholesky(A).diagonal())


@pytest.mark.parametrize("bad", [-1.0, np.nan])
def test_cholesky_failure_releases_the_waiting_stripes(bad):
    A = np.eye(1000)
    A[200, 200] = bad
    with Engine(n_jobs=3) as engine:
        with pytest.raises(np.linalg.LinAlgError):
            Cholesky.of(engine, A)
        assert Cholesky.of(engine, 4 * np.eye(1000)).diagonal() == pytest.approx(2)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.integers(1, 900), st.sampled_from([1, 2, 7, 20, 70]), st.integers(1, 40), st.booleans(), st.booleans()
)
def test_tree_and_scan_find_the_same_nearest_points(size, features, count, grid, limited):
    rng = np.random.default_rng(size)
    points = rng.normal(size=(size + 25, features))
    points = np.round(points * 2) / 3 if grid else points  # a grid is full of ties
    points, queries, count = points[:size], points[size:], min(count, size)
    before = rng.integers(size + 1, size=25) if limited else np.full(25, size)
    squared = cdist(queries, points, "sqeuclidean").astype(np.float32)
    squared[np.arange(size) >= before[:, None]] = np.inf
    expected = np.argsort(squared, axis=1, kind="stable")[:, :count]
    expected[expected >= before[:, None]] = NONE
    for engine in (Engine(repeats=0), always_compiled()):
        np.testing.assert_array_equal(
            NeighbourSearch(points).nearest(engine, queries, count, before), expected
        )


@pytest.mark.parametrize("order", [1, 2, 9])
def test_batched_solves_match_numpy_even_when_indefinite(order):
    rng = np.random.default_rng(0)
    M, B = rng.normal(size=(19, order + 1, order + 1)), rng.normal(size=(19, order, 3))
    blocks, shift = M @ M.mT, rng.uniform(0.1, 1, (19, order))
    blocks[3] *= -1
    expected = np.linalg.solve(blocks[:, :order, :order] + shift[:, None] * np.eye(order), B)
    np.testing.assert_allclose(solve_blocks(blocks, shift, B, compiled=True), expected, atol=1e-10)


@pytest.mark.parametrize(
    ("given", "size"), [(5e8, 5e8), ("2GB", 2e9), ("1.5 GiB", 1.5 * 2**30), ("300m", 3e8)]
)
def test_memory_sizes(given, size):
    assert parse_size(given) == size


def test_unreadable_memory_size_names_the_option():
    with pytest.raises(ValueError, match="max_memory"):
        parse_size("plenty")


def test_container_limit_is_the_tightest_of_the_nested_groups(tmp_path):
    (tmp_path / "own").write_text("0::/outer/inner\n")
    for group, limit, used in [("outer", "1000", 700), ("outer/inner", "max", 10)]:
        (tmp_path / group).mkdir()
        (tmp_path / group / "memory.max").write_text(f"{limit}\n")
        (tmp_path / group / "memory.current").write_text(f"{used}\n")
        (tmp_path / group / "memory.stat").write_text("anon 1\ninactive_file 200\n")
    assert container_room(tmp_path, tmp_path / "own") == 500


def test_thread_count_follows_n_jobs_then_the_environment(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert (Engine().threads, Engine(n_jobs=3).threads) == (1, 3)


def test_blas_stays_serial_until_the_last_of_several_threads_is_done():
    def blas_threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2), ThreadPoolExecutor(1) as other:
        with Engine():
            second = other.submit(Engine().__enter__).result()
        assert other.submit(blas_threads).result() == {1}
        other.submit(second.__exit__).result()
        assert blas_threads() == {2}
