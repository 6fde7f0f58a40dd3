import numpy as np
import pytest
from reference import always_compiled
from scipy import sparse
from scipy.spatial.distance import cdist

from ridgewise import KernelRidge, load
from ridgewise.engines import Engine
from ridgewise.kernels import Tanimoto


def fingerprints(rows, bits):
    X = (np.random.default_rng(bits).random((rows, bits)) < 0.2) * 1.0
    X[[1, -1]] = 0
    return X


@pytest.mark.parametrize("engine", [Engine(), always_compiled()], ids=["numpy", "bits"])
@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
@pytest.mark.parametrize("bits", [3, 64, 167])
def test_bits_give_the_jaccard_index(engine, layout, bits):
    X = fingerprints(320, bits)
    expected = 1 - cdist(X[300:], X[:300], "jaccard")
    train = engine.operator(Tanimoto(), layout(X[:300]))
    test = train.cross(layout(X[300:]))
    np.testing.assert_allclose(test.block(), expected, atol=1e-15)
    np.testing.assert_allclose(test.transposed().block(), expected.T, atol=1e-15)
    np.testing.assert_allclose(Tanimoto()(layout(X[300:]), layout(X[:300])), expected, atol=1e-15)
    assert np.array_equal(train.block().diagonal(), train.diagonal())
    counts = X[300:] * np.arange(bits)
    np.testing.assert_allclose(train.cross(layout(counts)).block(), Tanimoto()(counts, X[:300]), atol=1e-15)


def test_a_sparse_model_is_certified_differentiated_and_saved(tmp_path):
    X = fingerprints(60, 100)
    y = X[:, :5].sum(axis=1)
    thin, full = (
        KernelRidge(0.1, kernel=2 * Tanimoto()).fit(Z[:50], y[:50]) for Z in (sparse.csr_array(X), X)
    )
    thin.save(tmp_path / "model")
    np.testing.assert_allclose(load(tmp_path / "model").predict(X[50:]), full.predict(X[50:]))
    got, expected = (model.hypergradient(X[50:], y[50:]).kernel["weights"] for model in (thin, full))
    assert got == pytest.approx(expected) and thin.certificate_ < 1e-9
