import tracemalloc

import numpy as np
import pytest
from reference import KERNELS, STATIONARY, always_compiled, finite_differences, gram, smooth_problem
from scipy import sparse

from ridgewise.engines import Engine, LocalWeights, Weights
from ridgewise.engines.stored import StoredOperator
from ridgewise.kernels import Gaussian, Laplacian, Linear, Matern, Polynomial

each_engine = pytest.mark.parametrize(
    "make", [lambda: Engine(repeats=0), always_compiled], ids=["numpy", "numba"]
)


def each_kernel(kernels):
    return pytest.mark.parametrize("kernel", kernels.values(), ids=kernels)


@each_engine
@each_kernel(KERNELS)
@pytest.mark.parametrize(("dtype", "atol"), [(np.float64, 1e-13), (np.float32, 2e-5)])
def test_blocks_and_products_match_dense(make, kernel, dtype, atol):
    X, _, Z, _ = smooth_problem(531, test_rows=277)
    V = np.random.default_rng(0).normal(size=(531, 3))
    K, cross = gram(kernel, X, X), gram(kernel, Z, X)
    atol *= np.abs(K).max()
    with make() as engine:
        own = engine.operator(kernel, X, dtype=dtype)
        other = own.cross(Z)
        np.testing.assert_allclose(own.block(), K, atol=atol, rtol=0)
        np.testing.assert_allclose(other.diagonal(), np.diag(gram(kernel, Z, Z)), atol=atol, rtol=0)
        for got, expected in [
            (own.product(V), K @ V),
            (StoredOperator(own, 531).product(V), K @ V),
            (StoredOperator(own, 256).product(V), K @ V),
            (other.product(V), cross @ V),
            (other.transposed().product(V[:277]), cross.T @ V[:277]),
            (
                other.normal_product(V / 1e3, Z[:, 0], Z) / 30,
                cross.T @ (Z[:, :1] * (cross @ V / 1e3 - Z)) / 30,
            ),
        ]:
            np.testing.assert_allclose(got, expected, atol=50 * atol * max(1, np.abs(K).max()), rtol=0)


@each_kernel(KERNELS)
def test_calling_a_kernel_matches_dense(kernel):
    X, _, Z, _ = smooth_problem(20)
    np.testing.assert_allclose(kernel(X, Z), gram(kernel, X, Z), atol=1e-13)


def assert_gradient(gradient, kernel, total):
    """`total(kernel)` is the contracted sum."""
    assert gradient.value == pytest.approx(total(kernel))
    for name, got in gradient.parameters.items():
        start = kernel.get_params()[name]
        expected = finite_differences(
            lambda value, name=name: total(kernel.with_params(**{name: value})), start
        )
        assert np.shape(got) == np.shape(start)
        np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-6, err_msg=name)


@each_engine
@each_kernel(KERNELS)
def test_contractions_match_finite_differences(make, kernel):
    X, _, Z, _ = smooth_problem(19, test_rows=7)
    rng = np.random.default_rng(1)
    left, right = rng.normal(size=(2, 19, 2))
    W = left[:7] @ right.T
    with make() as engine:
        own = engine.operator(kernel, X).contract(Weights.symmetrised(left, right))
        other = engine.operator(kernel, Z, X).contract(Weights(W))
        slopes = engine.operator(kernel, Z, X).row_slopes(Weights(W))
    assert_gradient(own, kernel, lambda each: (left @ right.T * gram(each, X, X)).sum())
    assert_gradient(other, kernel, lambda each: (W * gram(each, Z, X)).sum())
    for got, function, at in [
        (own.rows + own.columns, lambda P: (left @ right.T * gram(kernel, P, P)).sum(), X),
        (other.rows, lambda P: (W * gram(kernel, P, X)).sum(), Z),
        (slopes, lambda P: (W * gram(kernel, P, X)).sum(), Z),
    ]:
        np.testing.assert_allclose(got, finite_differences(function, at, 1e-6), rtol=1e-5, atol=1e-5)


@each_engine
def test_contraction_over_many_tiles_with_duplicates(make):
    X, _, _, _ = smooth_problem(1100)
    X[::7] = X[0]
    left, right = np.random.default_rng(1).normal(size=(2, 1100, 1))
    kernel = STATIONARY["matern12"]
    with make() as engine:
        gradient = engine.operator(kernel, X).contract(Weights.symmetrised(left, right))
    assert_gradient(gradient, kernel, lambda each: (left.T @ gram(each, X, X) @ right).item())


@each_engine
@each_kernel(STATIONARY)
def test_local_blocks_and_their_contraction(make, kernel):
    X, _, Z, _ = smooth_problem(30, test_rows=6)
    rng = np.random.default_rng(2)
    neighbours, (left, right) = rng.integers(30, size=(6, 5)), rng.normal(size=(2, 6, 6, 1))

    def blocks(each):
        sets = [np.vstack([X[near], z]) for near, z in zip(neighbours, Z, strict=True)]
        return np.array([gram(each, points, points) for points in sets])

    with make() as engine:
        operator = engine.operator(kernel, Z, X)
        np.testing.assert_allclose(operator.local_blocks(slice(None), neighbours), blocks(kernel), atol=1e-13)
        gradient = operator.contract(LocalWeights(neighbours, left, right))
    assert_gradient(gradient, kernel, lambda each: (left @ right.mT * blocks(each)).sum())


@each_engine
@pytest.mark.parametrize("kernel", [Matern(nu=0.5, length_scale=9.0), Laplacian(length_scale=20.0), Linear()])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_wide_and_sparse_points_keep_the_digits_of_close_pairs(make, kernel, layout):
    rng = np.random.default_rng(3)
    X = 10 * rng.normal(size=(60, 200)) * (rng.random((60, 200)) < 0.03)
    X[30:] = X[:30] * (1 + 1e-9 * rng.integers(2, size=(30, 1)))
    with make() as engine:
        got = engine.operator(kernel, layout(X)).product(np.eye(60))
    np.testing.assert_allclose(got, gram(kernel, X, X), atol=1e-13, rtol=1e-13)


def word_counts(rows, seed):
    """A few columns that most rows fill, and many that few do. Entries are unsorted and repeated."""
    rng = np.random.default_rng(seed)
    words = (120 ** rng.random((rows, 5))).astype(int)
    return sparse.csr_array(
        (rng.normal(size=words.size), words.ravel(), 5 * np.arange(rows + 1)), (rows, 120)
    )


SCALES = np.linspace(1, 3, 120)
SPARSE_KERNELS = {
    "gaussian": Gaussian(length_scale=2.0),
    "matern by feature": Matern(nu=0.5, length_scale=SCALES),
    "laplacian": Laplacian(length_scale=[4.0]),
    "laplacian by feature": Laplacian(length_scale=SCALES),
    "polynomial": Polynomial(gamma=0.3, degree=2),
    "mixture": Gaussian().on(range(50, 120)) * Linear() + Gaussian().on([1, 2]) + 0.5,
}


@each_engine
@each_kernel(SPARSE_KERNELS)
def test_sparse_points_match_dense_ones(make, kernel):
    X, Z = word_counts(290, 0), word_counts(9, 1)
    left, right = np.random.default_rng(1).normal(size=(2, 290, 1))
    with make() as engine:
        for rows, weights in [(None, Weights.symmetrised(left, right)), (Z, Weights(left[:9], right))]:
            operator = engine.operator(kernel, X) if rows is None else engine.operator(kernel, rows, X)
            points = X.toarray(), None if rows is None else X.toarray()
            plain = engine.operator(kernel, points[0] if rows is None else rows.toarray(), points[1])
            K = gram(kernel, (X if rows is None else rows).toarray(), X.toarray())
            np.testing.assert_allclose(operator.block(), K, atol=1e-12)
            np.testing.assert_allclose(operator.transposed().block(), K.T, atol=1e-12)
            got, expected = operator.contract(weights), plain.contract(weights)
            assert got.value == pytest.approx(expected.value)
            assert got.parameters.keys() == expected.parameters.keys()
            for name, each in expected.parameters.items():
                assert np.shape(got.parameters[name]) == np.shape(each)
                np.testing.assert_allclose(got.parameters[name], each, rtol=1e-8, atol=1e-9, err_msg=name)


@pytest.mark.parametrize("family", [Gaussian, Laplacian])
@pytest.mark.parametrize("offset", [1e8, 1e200])
def test_sparse_gradients_keep_the_digits_of_a_rare_column_of_timestamps(family, offset):
    X, kernel, ones = word_counts(200, 0).toarray(), family(length_scale=SCALES), np.ones((200, 1))
    X[:8, 119] = offset + np.arange(8) / 4
    with Engine(repeats=0) as engine:
        got, expected = (
            engine.operator(kernel, points).contract(Weights(ones, ones)).parameters["length_scale"]
            for points in (sparse.csr_array(X), np.where(X > 1e100, 1e8, X))
        )
    np.testing.assert_allclose(got, expected, rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize("kernel", [Gaussian(), Laplacian(), Polynomial()])
def test_sparse_points_are_never_made_dense(kernel):
    X, ones = word_counts(300, 0), np.ones((300, 1))
    X.resize(300, 100_000)
    tracemalloc.start()
    with Engine(repeats=0) as engine:
        engine.operator(kernel, X).contract(Weights(ones, ones))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 300 * 100_000 / 10


@each_engine
@pytest.mark.parametrize("kernel", [Gaussian(length_scale=9.0), Matern(nu=0.5, length_scale=[9.0] * 70)])
def test_wide_contractions_match_finite_differences(make, kernel):
    rng = np.random.default_rng(6)
    X, (left, right) = rng.normal(size=(37, 70)), rng.normal(size=(2, 37, 1))
    X[5], X[6] = X[0], X[1] * (1 + 3e-16)
    with make() as engine:
        gradient = engine.operator(kernel, X).contract(Weights.symmetrised(left, right))
    assert_gradient(gradient, kernel, lambda each: (left.T @ gram(each, X, X) @ right).item())


@each_engine
def test_wide_row_slopes_match_dense_over_many_tiles(make):
    rng = np.random.default_rng(6)
    X, Z, W = rng.normal(size=(1100, 70)), rng.normal(size=(300, 70)), rng.normal(size=(300, 1100))
    kernel = Gaussian(length_scale=9.0)
    with make() as engine:
        slopes = engine.operator(kernel, Z, X).row_slopes(Weights(W))
    pulled = W * gram(kernel, Z, X) / 81
    np.testing.assert_allclose(slopes, pulled @ X - pulled.sum(axis=1)[:, None] * Z, atol=1e-12)


@each_engine
def test_wide_local_blocks_keep_the_digits_of_close_pairs(make):
    rng = np.random.default_rng(7)
    X, Z, kernel = rng.normal(size=(12, 70)), rng.normal(size=(3, 70)), Matern(nu=0.5, length_scale=9.0)
    X[3], X[4], Z[0], Z[2] = X[2], X[1] + 1e-9, X[5], 1e200
    neighbours = np.array([range(8), range(4, 12), range(8)])
    with make() as engine:
        blocks = engine.operator(kernel, Z, X).local_blocks(slice(None), neighbours)
    for block, near, z in zip(blocks, neighbours, Z.clip(max=1e100), strict=True):
        np.testing.assert_allclose(block, gram(kernel, *[np.vstack([X[near], z])] * 2), atol=1e-14, rtol=0)


@each_engine
def test_distant_clusters_have_exact_values_and_gradients(make):
    X = np.random.default_rng(4).uniform(0, 5, (40, 2))
    X[20:] += 3e7
    kernel, ones = Gaussian(length_scale=[1.1, 0.7]), np.ones((40, 1))
    with make() as engine:
        operator = engine.operator(kernel, X, dtype=np.float32)
        np.testing.assert_allclose(operator.block(), gram(kernel, X, X), atol=1e-15)
        assert_gradient(operator.contract(Weights(ones, ones)), kernel, lambda each: gram(each, X, X).sum())


def test_compiled_exponential_is_accurate_over_its_whole_range():
    distances = np.concatenate([[0], np.geomspace(1e-12, 590, 5000)])[:, None]
    with always_compiled() as engine:
        got = engine.operator(Laplacian(), distances, np.zeros((1, 1))).block()
    assert got[0] == 1
    error = np.abs(got / np.exp(-distances) - 1)
    assert (error <= (2 + distances) * np.finfo(float).eps).all()


def test_results_do_not_depend_on_the_thread_count():
    X, y, _, _ = smooth_problem(1500, outputs=2)
    results = []
    for n_jobs in (1, 3):
        with always_compiled(n_jobs=n_jobs) as engine:
            results.append(engine.operator(Matern(), X, dtype=np.float32).product(y))
    np.testing.assert_array_equal(*results)


def test_sketch_adds_signed_rows_into_slots():
    X, y, Z, _ = smooth_problem(900)
    slots = np.random.default_rng(5).integers(50, size=900)
    expected = np.zeros((60, 40))
    np.add.at(expected, slots, y[:, None] * gram(Gaussian(), X, Z))
    with Engine() as engine:
        np.testing.assert_allclose(
            engine.operator(Gaussian(), X, Z).scattered(y, slots, 60), expected, atol=1e-12
        )
