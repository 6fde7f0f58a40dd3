import numpy as np
import pytest
from reference import finite_differences, smooth_problem
from scipy import sparse
from sklearn import kernel_ridge
from sklearn.base import clone
from sklearn.gaussian_process import kernels as theirs
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

from ridgewise import KernelRidge
from ridgewise.estimators.named_kernels import NAMES
from ridgewise.kernels import Gaussian, Matern

GAUSSIAN_PROCESS = (
    2.0 * theirs.Matern([1.0, 2.0, 3.0], nu=2.5) + theirs.DotProduct(0.5) + theirs.WhiteKernel()
)


def scaled_minimum(x, z, by=1.0):
    return by * np.minimum(x, z).sum()


@parametrize_with_checks(
    [
        KernelRidge(),
        KernelRidge(kernel="rbf", center_y=True),
        KernelRidge(kernel="precomputed"),
        KernelRidge(kernel=Matern(), solver="iterative", tol=1e-9),
        KernelRidge(kernel="rbf", approximation="nystrom"),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:Singular matrix")
@pytest.mark.parametrize(
    "options",
    [
        *({"kernel": name, "gamma": 0.3} for name in NAMES),
        {"kernel": "rbf"},
        {"kernel": "rbf", "gamma": 0},
        {"kernel": "poly", "degree": 2, "coef0": -1},
        {"kernel": "poly", "degree": 0.5},
        {"kernel": "laplacian", "alpha": 0},
        {"kernel": "rbf", "alpha": [0.1, 2.0]},
        {"kernel": "linear", "alpha": np.array([0.1, 2.0])},
        {"kernel": scaled_minimum, "kernel_params": {"by": 2.0}},
        {"kernel": GAUSSIAN_PROCESS},
        {"kernel": theirs.RationalQuadratic() * theirs.RBF()},
    ],
    ids=lambda options: " ".join(getattr(value, "__name__", str(value)) for value in options.values()),
)
@pytest.mark.parametrize("weights", [None, 2.5, np.linspace(0.1, 3, 50)], ids=["plain", "scalar", "vector"])
def test_same_model_as_scikit_learn(options, weights):
    X, y, X_test, _ = smooth_problem(50, outputs=2)
    ours, reference = (make(**options).fit(X, y, weights) for make in (KernelRidge, kernel_ridge.KernelRidge))
    np.testing.assert_allclose(ours.predict(X_test), reference.predict(X_test), atol=1e-8)
    np.testing.assert_allclose(ours.dual_coef_, reference.dual_coef_, atol=1e-8)
    np.testing.assert_array_equal(ours.X_fit_, reference.X_fit_)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "laplacian", "poly", "cosine"])
@pytest.mark.parametrize("shape", [(150, 100), (60, 300)])
@pytest.mark.parametrize("solver", ["direct", "iterative"])
def test_sparse_input_matches_scikit_learn(kernel, shape, solver):
    X = sparse.random(*shape, density=0.03, random_state=0, format="csc")
    y = np.random.default_rng(0).normal(size=shape[0])
    ours = KernelRidge(0.1, kernel=kernel, solver=solver, tol=1e-8).fit(X, y)
    expected = kernel_ridge.KernelRidge(0.1, kernel=kernel).fit(X.toarray(), y).predict(X.toarray())
    for layout in (X, X.toarray()):
        np.testing.assert_allclose(ours.predict(layout), expected, atol=1e-7)


def test_singular_system_gives_the_least_squares_solution():
    X, y = np.array([[0.0], [0.0], [1.0]]), np.array([1.0, 3.0, 5.0])
    with pytest.warns(Warning, match="Singular matrix"):
        model = KernelRidge(0, kernel="rbf").fit(X, y)
    np.testing.assert_allclose(model.predict(X), [2, 2, 5])


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"kernel": "rbf", "gamma": 0.4}, {"gamma"}),
        ({"kernel": "laplacian", "gamma": 0.4}, {"gamma"}),
        ({"kernel": "poly", "gamma": 0.4}, {"gamma", "coef0"}),
        (
            {"kernel": GAUSSIAN_PROCESS},
            {"k1__k1__k1__constant_value", "k1__k1__k2__length_scale", "k1__k2__sigma_0", "k2__noise_level"},
        ),
    ],
)
def test_hypergradient_speaks_in_the_users_parameters(options, names):
    X, y, X_val, y_val = smooth_problem(40)
    model = KernelRidge(**options)
    gradient = model.fit(X, y).hypergradient(X_val, y_val).kernel
    assert set(gradient) == names
    for name, got in gradient.items():
        key = name if name in model.get_params() else f"kernel__{name}"

        def loss(value, key=key):
            return (
                np.mean((clone(model).set_params(**{key: value}).fit(X, y).predict(X_val) - y_val) ** 2) / 2
            )

        np.testing.assert_allclose(
            got, finite_differences(loss, model.get_params()[key]), rtol=1e-4, atol=1e-9
        )


def test_grid_search_over_a_kernel_parameter_in_two_processes():
    X, y, _, _ = smooth_problem(120)
    start = Gaussian()
    grid = {"kernel__length_scale": [0.01, 1.5, 500.0]}
    search = GridSearchCV(KernelRidge(0.1, kernel=start), grid, n_jobs=2, cv=2).fit(X, y)
    assert search.best_estimator_.kernel == Gaussian(length_scale=1.5)
    assert start == Gaussian()
