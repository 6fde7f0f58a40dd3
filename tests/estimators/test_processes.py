"""Behaviour across threads, processes, signals and memory limits."""

import os
import pickle
import shutil
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from reference import KERNELS, dense_predictions, smooth_problem

import ridgewise
from ridgewise import AutoKernelRidge, AutoKernelRidgeClassifier, KernelRidge
from ridgewise.kernels import Matern


def run_python(code, *arguments, **options):
    done = subprocess.run(
        [sys.executable, "-c", code, *arguments], capture_output=True, text=True, timeout=200, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_fits_from_several_threads_equal_fits_one_by_one():
    X, y, X_test, _ = smooth_problem(1300)

    def predict(options):
        return KernelRidge(0.01, kernel=Matern(), n_jobs=2, **options).fit(X, y).predict(X_test)

    jobs = [{"solver": "direct"}, {"solver": "iterative"}, {"approximation": "nystrom", "rank": 200}] * 2
    expected = list(map(predict, jobs))
    with ThreadPoolExecutor(6) as pool:
        np.testing.assert_array_equal(list(pool.map(predict, jobs)), expected)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_fits_after_its_parent_has():
    code = """
import multiprocessing, numpy as np, ridgewise
X = np.random.default_rng(0).normal(size=(1300, 3))
def fit(_):
    return ridgewise.KernelRidge(kernel="rbf", n_jobs=2).fit(X, X[:, 0]).dual_coef_.sum()
first = fit(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(fit, range(2)) == [first, first])
"""
    assert run_python(code) == "True"


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("solver", ["direct", "iterative"])
def test_ctrl_c_abandons_the_remaining_work(solver):
    code = """
import os, signal, sys, numpy as np, ridgewise
from ridgewise.engines.elementary import ElementaryOperator
X = np.random.default_rng(0).normal(size=(8000, 3))
tile, calls = ElementaryOperator.tile, []
def interrupting(self, rows, columns):
    calls.append(1)
    if len(calls) == 5:
        os.kill(os.getpid(), signal.SIGINT)
    return tile(self, rows, columns)
ElementaryOperator.tile = interrupting
signal.signal(signal.SIGINT, signal.default_int_handler)
model = ridgewise.KernelRidge(kernel="rbf", solver=sys.argv[1], n_jobs=2)
try:
    model.fit(X, X[:, 0])
except KeyboardInterrupt:
    print(len(calls) < 40, model.fit(X[:600], X[:600, 0]).solver_)
"""
    assert run_python(code, solver) == f"True {solver}"


def test_small_problems_never_load_the_compiler():
    code = """
import sys, numpy as np, ridgewise
X = np.random.default_rng(0).normal(size=(500, 5))
model = ridgewise.KernelRidge(kernel="rbf").fit(X, X[:, 0])
model.predict(X), model.error_bound(X)
ridgewise.AutoKernelRidge().fit(X[:60], X[:60, 0]).predict_interval(X[:9])
print({"numba", "torch", "dask", "matplotlib"} & set(sys.modules))
"""
    assert run_python(code) == "set()"


def test_works_where_compiled_code_cannot_be_cached(tmp_path):
    package = tmp_path / "site" / "ridgewise"
    shutil.copytree(Path(ridgewise.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    # Files in the folders' places block even a user whom permissions would not.
    blocked = package / "engines" / "compiled" / "__pycache__"
    blocked.touch()
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked / "home"))
    code = """
import numpy as np, ridgewise
from ridgewise.engines.neighbours import spatial_order
print(ridgewise.__file__, spatial_order(np.arange(64.0)[::-1, None].copy())[:16].min())
"""
    output = run_python(code, env=os.environ | homes | {"PYTHONPATH": str(package.parent)})
    assert output == f"{package / '__init__.py'} 48"


def test_a_memory_limit_is_worked_within_or_refused_with_the_numbers():
    X, y, X_test, _ = smooth_problem(4000)
    model = KernelRidge(0.1, kernel=Matern(), max_memory="25MB").fit(X, y)
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.solver_ == "iterative" and peak < 1.2 * 25e6
    assert (
        np.abs(model.predict(X_test) - dense_predictions(Matern(), X, y, X_test, 0.1)) <= model.certificate_
    ).all()
    with pytest.raises(MemoryError, match=r"4,000 rows needs 68.1 MB, but max_memory allows 25 MB"):
        model.set_params(solver="direct").fit(X, y)
    with pytest.raises(MemoryError, match="this machine can spare"):
        KernelRidge(kernel="rbf", solver="direct").fit(np.zeros((3_000_000, 1)), np.zeros(3_000_000))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"kernel": "rbf"},
        {"kernel": "rbf", "approximation": "local"},
        {"kernel": "rbf", "approximation": "nystrom"},
    ],
)
def test_predictions_ignore_later_edits_and_the_rest_of_the_batch(options):
    X, y, X_test, _ = smooth_problem(1200, test_rows=2000)
    weights, alpha = np.ones(1200), np.array([0.1])
    model = KernelRidge(alpha, **options).fit(X, y, weights)
    expected, first = model.predict(X_test), model.predict(X_test[:1], return_std=True)
    for array in (X, y, weights, alpha):
        array *= 3
    copy = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(copy.predict(X_test[:1], return_std=True), first)
    X_test[1::2] = 1e100
    np.testing.assert_allclose(copy.predict(X_test)[::2], expected[::2], atol=1e-9)
    np.testing.assert_allclose(first[0], expected[:1], atol=1e-9)


def test_every_model_predicts_identically_in_a_new_process(tmp_path):
    X, Y, X_test, _ = smooth_problem(90, outputs=2)
    models = [KernelRidge(kernel=kernel, center_y=True) for kernel in KERNELS.values()]
    models += [KernelRidge(kernel="rbf", solver="iterative"), KernelRidge([1, 2], kernel="poly")]
    for approximation in (None, "nystrom", "local"):
        models += [KernelRidge(kernel="rbf", approximation=approximation, rank=9)]
        models += [
            AutoKernelRidge(approximation=approximation),
            AutoKernelRidgeClassifier(approximation=approximation),
        ]
    for number, model in enumerate(models):
        target = np.where(Y[:, 0] > 0, "up", "down") if isinstance(model, AutoKernelRidgeClassifier) else Y
        model.fit(X, target).save(tmp_path / str(number))
    np.save(tmp_path / "X.npy", X_test)
    methods = ["predict", "error_bound", "predict_interval", "predict_proba"]
    code = """
import pickle, sys, numpy as np, ridgewise
X, models = np.load("X.npy"), [ridgewise.load(str(number)) for number in range(int(sys.argv[1]))]
results = [[getattr(model, name)(X) for name in sys.argv[2:] if hasattr(model, name)] for model in models]
pickle.dump(results, open("results", "wb"))
"""
    run_python(code, str(len(models)), *methods, cwd=tmp_path)
    expected = [
        [getattr(model, name)(X_test) for name in methods if hasattr(model, name)] for model in models
    ]
    np.testing.assert_equal(pickle.loads((tmp_path / "results").read_bytes()), expected)
