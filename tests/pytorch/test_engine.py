import json
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
from reference import KERNELS, SEMIDEFINITE, STATIONARY, dense_predictions, gram, smooth_problem
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from ridgewise import AutoKernelRidge, KernelRidge
from ridgewise.engines import Engine, Weights, resources
from ridgewise.engines.devices import engine_for
from ridgewise.engines.stored import stored
from ridgewise.kernels import Gaussian, Laplacian, Linear, Matern, Tanimoto
from ridgewise.solvers.pivoted_cholesky import pivoted_cholesky

torch = pytest.importorskip("torch")

HARD_INPUTS = json.loads((Path(__file__).parents[1] / "estimators" / "hard_inputs.json").read_text())


@pytest.fixture(params=["tiled", "fused"])
def path(request, device, monkeypatch):
    """The device, with jobs of every size forced onto one of its two paths."""
    if request.param == "fused" and not engine_for(device).has_triton:
        pytest.skip("no Triton on this device")
    monkeypatch.setattr(resources, "_WORTH_COMPILING", 0 if request.param == "fused" else np.inf)
    return device


@pytest.fixture
def engine(path):
    # So little memory that even small problems take many tiles.
    with engine_for(path, max_memory="1MB") as made:
        yield made


def each_kernel(kernels):
    return pytest.mark.parametrize("kernel", kernels.values(), ids=kernels)


def assert_close(got, expected, tolerance):
    np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance * max(1, np.abs(expected).max()))


def assert_same_gradient(got, expected, tolerance):
    assert got.parameters.keys() == expected.parameters.keys()
    for name, derivative in expected.parameters.items():
        assert_close(got.parameters[name], derivative, tolerance)
    assert_close(got.value, expected.value, tolerance)
    if len(got.rows) == len(got.columns):
        assert_close(got.rows + got.columns, expected.rows + expected.columns, tolerance)
    else:
        assert_close(got.rows, expected.rows, tolerance)
        assert_close(got.columns, expected.columns, tolerance)


@each_kernel(KERNELS)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-13), (np.float32, 2e-5)])
def test_blocks_products_and_sketches_match_dense(engine, kernel, dtype, tolerance):
    X, y, Z, _ = smooth_problem(231, test_rows=77)
    rng = np.random.default_rng(0)
    K, cross, slots = gram(kernel, X, X), gram(kernel, Z, X), rng.integers(50, size=77)
    own = engine.operator(kernel, X, dtype=dtype)
    other = own.cross(Z)
    assert own.on_device == other.on_device == (kernel != Tanimoto())
    assert stored(own, 0) is own or not own.on_device
    assert_close(own.block(), K, tolerance)
    assert_close(other.block(slots, slots[:9]), cross[slots][:, slots[:9]], tolerance)
    for outputs in (1, 2, 5):
        V = rng.normal(size=(231, outputs))
        assert_close(own.product(V), K @ V, tolerance)
        assert_close(other.product(V), cross @ V, tolerance)
        assert_close(other.transposed().product(V[:77]), cross.T @ V[:77], tolerance)
        pulled = cross.T @ (Z[:, :1] * (cross @ V - V[:77]))
        assert_close(other.normal_product(V, Z[:, 0], V[:77]), pulled, tolerance)
    sketch = np.zeros((60, 231))
    np.add.at(sketch, slots, y[:77, None] * cross)
    assert_close(other.scattered(y[:77], slots, 60), sketch, tolerance)


@each_kernel(KERNELS)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-11), (np.float32, 1e-3)])
def test_contractions_match_the_cpu_engine_at_duplicates(engine, kernel, dtype, tolerance):
    X, _, Z, _ = smooth_problem(231, test_rows=77)
    X[::7] = Z[3] = X[0]
    left, right = np.random.default_rng(1).normal(size=(2, 231, 2))
    W = left @ right.T
    for points, weights in [
        ((X,), Weights.symmetrised(left, right)),
        ((X,), Weights(W + W.T)),
        ((Z, X), Weights(left[:77], right)),
        ((Z, X), Weights(W[:77])),
    ]:
        got = engine.operator(kernel, *points, dtype=dtype).contract(weights)
        assert_same_gradient(got, Engine().operator(kernel, *points).contract(weights), tolerance)
    np.testing.assert_array_equal(W, left @ right.T)


@pytest.mark.parametrize("kernel", [Gaussian(length_scale=1.1), Matern(nu=0.5), Laplacian(length_scale=2.0)])
@pytest.mark.parametrize(("features", "offset"), [(1, 0), (2, 3e7), (70, 0)])
def test_close_pairs_keep_their_digits(engine, kernel, features, offset):
    rng = np.random.default_rng(4)
    X = rng.uniform(0, 5, (40, features)) / features
    X[20:] += offset
    X[::2] = X[1::2] + 1e-7 * rng.normal(size=(20, features))
    operator, weights = engine.operator(kernel, X), Weights.symmetrised(*rng.normal(size=(2, 40, 1)))
    assert_close(operator.block(), gram(kernel, X, X), 1e-14)
    assert_same_gradient(operator.contract(weights), Engine().operator(kernel, X).contract(weights), 1e-7)


def test_long_sums_stay_within_the_rounding_allowance(path):
    X, _, Z, _ = smooth_problem(100_000, test_rows=5)
    V, kernel = np.random.default_rng(0).normal(size=(len(X), 1)), Gaussian(length_scale=3.0)
    operator = engine_for(path).operator(kernel, Z, X)
    exact = gram(kernel, Z.astype(np.longdouble), X.astype(np.longdouble)) @ V
    assert np.sqrt(np.mean((operator.product(V) - exact) ** 2)) < operator.rounding * np.linalg.norm(V)


def test_reduced_precision_settings_change_no_bit(engine):
    X, y, _, _ = smooth_problem(300, features=16, outputs=8)
    operator = engine.operator(Gaussian(length_scale=4.0) * Linear(), X, dtype=np.float32)
    expected, precision = operator.product(y), torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast(engine.device.type, torch.bfloat16):
            np.testing.assert_array_equal(operator.product(y), expected)
    finally:
        torch.set_float32_matmul_precision(precision)


@pytest.mark.parametrize("case", HARD_INPUTS, ids=lambda case: case["name"])
@pytest.mark.parametrize("solver", ["direct", "iterative"])
def test_hard_inputs(path, case, solver):
    scale, name = case["length_scale"], case["kernel"]
    kernel = {"linear": Linear(), "gaussian": Gaussian(length_scale=scale)}.get(name)
    kernel = kernel or Matern(nu=int(name[-2]) / 2, length_scale=scale)
    X, X_test = (np.array(case[key], case["dtype"]) for key in ("X", "X_test"))
    model = KernelRidge(case["alpha"], kernel=kernel, solver=solver, device=path)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(X, case["y"], case["sample_weight"])
    error = np.abs(model.predict(X_test) - case["expected"])
    assert (error <= model.error_bound(X_test)).all()
    assert solver == "iterative" or error.max() <= case["atol"]


@each_kernel(SEMIDEFINITE)
def test_iterative_fits_are_certified(path, kernel):
    X, y, Z, _ = smooth_problem(300)
    model = KernelRidge(0.05, kernel=kernel, solver="iterative", device=path).fit(X, y)
    error = np.abs(model.predict(Z) - dense_predictions(kernel, X, y, Z, 0.05))
    assert (error <= model.error_bound(Z)).all() and model.certificate_ <= 1e-3 * y.std()


@pytest.mark.parametrize("approximation", [None, "nystrom", "local"])
def test_models_and_hypergradients_match_the_cpu_engine(path, approximation):
    X, y, Z, y_test = smooth_problem(400, outputs=2)
    options = {"approximation": approximation, "rank": 20, "solver": "iterative", "tol": 1e-8}
    host, other = (
        KernelRidge(0.1, kernel=STATIONARY["matern52"], landmarks="uniform", device=each, **options).fit(X, y)
        for each in (None, path)
    )
    assert_close(other.predict(Z), host.predict(Z), 1e-6)
    got, expected = other.hypergradient(Z, y_test), host.hypergradient(Z, y_test)
    assert got.alpha == pytest.approx(expected.alpha, rel=1e-5)
    np.testing.assert_allclose(got.kernel["matrix"], expected.kernel["matrix"], rtol=1e-5, atol=1e-10)


def test_sparse_points_are_solved_too(device):
    X, y, Z, _ = smooth_problem(60)
    kernel = STATIONARY["product"]
    model = KernelRidge(0.1, kernel=kernel, device=device).fit(sparse.csr_array(X), y)
    assert_close(model.predict(Z), dense_predictions(kernel, X, y, Z, 0.1), 1e-10)
    assert np.isfinite(model.hypergradient(Z, y[:40]).alpha)


@pytest.mark.parametrize(
    ("name", "message"),
    [("cuda:99", "Cannot use device"), ("meta", "Cannot use device"), ("gpu", "no device")],
)
def test_a_missing_device_is_a_clear_error(name, message):
    X, y, _, _ = smooth_problem(10)
    with pytest.raises(ValueError, match=message):
        KernelRidge(device=name).fit(X, y)
    with pytest.raises(ValueError, match=message):
        KernelRidge().fit(X, y).set_params(device=name).predict(X)


def test_running_out_of_device_memory_is_a_memory_error():
    with pytest.raises(MemoryError, match="max_memory"), engine_for("torch:cpu"):
        raise torch.OutOfMemoryError


_WITHOUT_TORCH = """
import sys

class NoTorch:
    def find_spec(self, name, *_):
        if name == "torch":
            raise ModuleNotFoundError(name=name)

sys.meta_path.insert(0, NoTorch())
import numpy as np, pytest, ridgewise

model = ridgewise.load("model")
np.save("predictions.npy", model.predict(model.X_fit_))
with pytest.raises(ValueError, match="'torch' extra"):
    model.fit(model.X_fit_, model.dual_coef_)
"""


def test_a_saved_model_predicts_without_pytorch(device, tmp_path):
    X, y, _, _ = smooth_problem(50)
    model = KernelRidge(kernel=Matern(), device=device).fit(X, y)
    model.save(tmp_path / "model")
    script = f"import sys; sys.path[:] = {sys.path!r}\n{_WITHOUT_TORCH}"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert_close(np.load(tmp_path / "predictions.npy"), model.predict(X), 1e-12)


def test_tuning_on_a_device_finds_as_good_a_model(path):
    X, y, Z, y_test = smooth_problem(250, test_rows=200)
    host, other = (AutoKernelRidge(kernel=Matern(), device=each).fit(X, y) for each in (None, path))
    assert other.model_.device == path
    assert other.score(Z, y_test) == pytest.approx(host.score(Z, y_test), abs=2e-3)


@pytest.mark.parametrize("rows", [1024, 2100])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-13), (np.float32, 1e-5)])
@pytest.mark.parametrize("max_memory", [None, "20MB"])
def test_products_over_several_blocks_match_and_repeat(path, rows, dtype, tolerance, max_memory):
    X, y, _, _ = smooth_problem(rows, outputs=1)
    operator = engine_for(path, max_memory=max_memory).operator(Matern(), X, dtype=dtype)
    assert_close(operator.product(y), Matern()(X) @ y, tolerance)
    np.testing.assert_array_equal(operator.product(y), operator.product(y))


def test_low_rank_factor_matches_dense(engine):
    X, V, _, _ = smooth_problem(300, outputs=2)
    rng = np.random.default_rng(6)
    partial = pivoted_cholesky(engine.operator(Matern(), X), 200, rng)
    factor, F, K = partial.factor, partial.factor.array, gram(Matern(), X, X)
    assert F.shape == (300, 200)
    assert_close(F @ F[partial.pivots].T, K[:, partial.pivots], 1e-11)
    assert_close(partial.leftover, np.diag(K - F @ F.T), 1e-11)
    assert_close(factor.expand(factor.project(V)), F @ F.T @ V, 1e-13)
    members, blocks = rng.integers(300, size=(300, 3)), np.zeros((300, 3, 3))
    factor.subtract_from(blocks, members)
    assert_close(-blocks, F[members] @ F[members].mT, 1e-13)
    G = sparse.csr_array((rng.normal(size=900), members.ravel(), np.arange(0, 901, 3)), shape=(300, 300))
    assert_close(factor.gram(G), (G @ F).T @ (G @ F), 1e-13)


@pytest.mark.parametrize(
    "kernel", [Matern(), KERNELS["warped"], 2 * Matern()], ids=["plain", "warped", "scaled"]
)
def test_nystrom_passes_stay_on_the_device(device, kernel, monkeypatch):
    X, _, Z, _ = smooth_problem(200)
    V, K = np.ones((len(Z), 1)), gram(kernel, X, Z)
    monkeypatch.delattr("ridgewise.engines.compiled.sweeps.normal_product")
    with engine_for(device, repeats=10**9) as made:
        assert_close(made.operator(kernel, X, Z).normal_product(V, np.ones(200)), K.T @ K @ V, 1e-12)
