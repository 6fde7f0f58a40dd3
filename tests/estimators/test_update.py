import numpy as np
import pandas as pd
import pytest
from reference import smooth_problem
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from ridgewise import KernelRidge, load
from ridgewise.kernels import Matern

X, Y, Z, Y_TEST = smooth_problem(300, outputs=2)
KINDS = {
    "direct": {"kernel": "rbf"},
    "iterative": {"kernel": Matern(), "solver": "iterative"},
    "primal": {},
    "local": {"kernel": Matern(), "approximation": "local"},
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("weights", [np.ones(300), np.arange(300) % 3 * 1.0, 1.0 * (np.arange(300) < 280)])
def test_updates_of_a_loaded_model_match_a_fit_on_all_rows(kind, weights, tmp_path):
    model = KernelRidge([0.1, 0.5], center_y=True, **KINDS[kind])
    whole = clone(model).fit(X, Y, weights)
    model.fit(X[:30], Y[:30], weights[:30]).save(tmp_path / "model")
    model = load(tmp_path / "model")
    for rows in (slice(30, 280), slice(280, 300)):
        model.update(X[rows], Y[rows], weights[rows])
    room = 1e-12 if kind == "local" else model.certificate_ + whole.certificate_
    assert (np.abs(model.predict(Z) - whole.predict(Z)) <= room).all() and np.all(room < 2e-3)
    assert np.array_equal(model.X_fit_, X)
    np.testing.assert_allclose(model.predict(Z, True)[1], whole.predict(Z, True)[1])
    got, expected = (each.hypergradient(Z, Y_TEST).sample_weight for each in (model, whole))
    np.testing.assert_allclose(got, expected, atol=1e-9)


def test_an_iterative_update_starts_from_the_old_solution():
    model = KernelRidge(0.01, kernel=Matern(nu=0.5), solver="iterative").fit(X, Y)
    cold = model.n_iter_
    assert model.update(Z[:1], model.predict(Z[:1])).n_iter_ < cold / 2


@pytest.mark.parametrize("layouts", [(np.array, sparse.csr_array), (sparse.csr_array, np.array)])
def test_sparse_and_dense_rows_mix(layouts):
    model = KernelRidge(kernel="rbf").fit(layouts[0](X[:50]), Y[:50]).update(layouts[1](X[50:]), Y[50:])
    np.testing.assert_allclose(model.predict(Z), KernelRidge(kernel="rbf").fit(X, Y).predict(Z))


def test_a_failed_update_leaves_the_model_as_it_was():
    frame = pd.DataFrame(X, columns=list("abc"))
    model = KernelRidge(kernel="rbf", solver="direct", max_memory="200kB").fit(frame[:50], Y[:50])
    before = dict(vars(model))
    for data, error, message in [
        ((frame, Y[:, 0]), ValueError, "y has 1 outputs"),
        ((frame, Y * np.nan), ValueError, "NaN"),
        ((frame[list("cba")], Y), ValueError, "feature names"),
        ((frame, Y, -1), ValueError, "Negative"),
        ((frame, Y), MemoryError, "350 rows"),
    ]:
        with pytest.raises(error, match=message):
            model.update(*data)
        assert vars(model).keys() == before.keys()
        assert all(vars(model)[name] is value for name, value in before.items())
    assert list(model.update(frame[50:55], Y[50:55]).feature_names_in_) == list("abc")


def test_models_without_their_points_are_refused():
    with pytest.raises(NotFittedError):
        KernelRidge().update(X, Y)
    with pytest.raises(ValueError, match="does not keep its training rows"):
        KernelRidge(kernel="rbf", approximation="nystrom", rank=9).fit(X, Y).update(X, Y)
    with pytest.raises(ValueError, match="enlarged matrix"):
        KernelRidge(kernel="precomputed").fit(X @ X.T, Y).update(Z @ X.T, Y_TEST)
