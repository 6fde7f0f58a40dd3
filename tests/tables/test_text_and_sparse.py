import tracemalloc

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score

import ridgewise
from ridgewise.tables import TableEncoder, target_scores
from ridgewise.tables.distinct import DistinctRows
from ridgewise.tables.learning import LearnedEncoding
from ridgewise.tables.table import Table


def reviews(rows, seed=0):
    """Texts of 12 of 100 words, each of which adds its own amount to the target."""
    fixed, rng = np.random.default_rng(0), np.random.default_rng(seed + 1)
    words = np.array(["".join(fixed.choice(list("abcdefghijklmnop"), 6)) for _ in range(100)])
    chosen = np.argsort(rng.random((rows, 100)))[:, :12]
    y = fixed.normal(size=100)[chosen].sum(axis=1) + rng.normal(size=rows)
    return pa.table({"review": [" ".join(row) for row in words[chosen]]}), y


def counts(rows, width):
    rng = np.random.default_rng(0)
    columns = (width // 300 * rng.integers(1, 300, size=(rows, 20))).ravel()
    X = sparse.csr_array((np.ones(columns.size), (np.arange(columns.size) // 20, columns)), (rows, width))
    return X, np.sin(columns.reshape(rows, -1)).sum(axis=1)


def learned_from(X, y, groups=None, moments=None):
    rows = DistinctRows.of(Table.of(X), y[:, None], np.ones(len(y)), groups, moments)
    return rows, LearnedEncoding.of_rows(rows, 0, level_codes=True)


def test_text_predicts_about_as_well_as_tf_idf_and_survives_saving(tmp_path):
    (X, y), (new, truth) = reviews(400), reviews(300, seed=1)
    model = ridgewise.AutoKernelRidge().fit(X, y)
    assert model.preprocessor_.columns_[0].kind == "text" and not model.preprocessor_.sources_.any()
    tf_idf = TfidfVectorizer().fit(X["review"].to_pylist())
    ridge = Ridge().fit(tf_idf.transform(X["review"].to_pylist()), y)
    reference = r2_score(truth, ridge.predict(tf_idf.transform(new["review"].to_pylist())))
    assert model.score(new, truth) > reference - 0.05 > 0.7
    model.save(tmp_path / "model")
    assert_array_equal(ridgewise.load(tmp_path / "model").predict(new), model.predict(new))
    assert model.audit(X, y, new[:5]).error_upper.max() < 0.01


def test_a_text_is_encoded_alike_alone_and_without_targets():
    X, y = reviews(100)
    for encoder in (
        TableEncoder().fit(X, y + 5 * np.char.count(X["review"].to_pylist(), "a")),
        TableEncoder().fit(X),
    ):
        assert_allclose(encoder.transform(X[7:8]), encoder.transform(X)[7:8], atol=1e-12)
        encoded, unknown = encoder.encoding_.read(pa.table({"review": [None, "zzz"]}))
        assert not encoded.any() and unknown.tolist() == [[True], [False]]


def test_text_counts_beside_a_column_that_matters_far_more_and_names_do_not():
    X, y = reviews(300)
    size = np.random.default_rng(5).normal(size=300)
    table = X.append_column("size", [size]).append_column("name", reviews(300, seed=2)[0]["review"])
    kinds = [column.kind for column in TableEncoder().fit(table, y + 100 * size).columns_]
    assert kinds == ["text", "number", "ignored"]


@pytest.mark.parametrize("how", ["rows", "groups", "time", "some rows teach"])
def test_no_row_is_scored_from_its_own_target_its_group_or_its_future(how, monkeypatch):
    monkeypatch.setattr(target_scores.TargetScores, "_scale", np.ones(2))
    monkeypatch.setattr(target_scores, "standardised", lambda y, weights: y)
    if how == "some rows teach":
        monkeypatch.setitem(target_scores._MOST_BYTES, "words and pieces", 20_000)
    X, y = reviews(300)
    groups = np.arange(300) // 10 if how in ("groups", "some rows teach") else None
    moments = np.arange(300) if how == "time" else None
    hidden = np.arange(300) >= 200 if how == "time" else np.arange(300) // (1 if groups is None else 10) == 20
    encoded = []
    for targets in (y, y + 3 * hidden):
        rows, learned = learned_from(X, targets, groups, moments)
        own = learned.cross_fitted(learned.encoding.transform(rows.table))
        again = np.zeros_like(own)
        learned.overwrite_means(again, Table.of(X).take(rows.origin), rows.units, rows.moments)
        assert_allclose(again, own, atol=1e-10)
        encoded.append(own[rows.position])
    unaffected = np.arange(201) if how == "time" else hidden
    assert_array_equal(encoded[0][unaffected], encoded[1][unaffected])
    assert np.abs(encoded[0] - encoded[1]).max() > 0.01


def test_rows_that_do_not_teach_leave_no_trace():
    X, y = reviews(300)
    encoded = []
    for change in (0, 3):
        rows, learned = learned_from(X, y + change * (np.arange(300) >= 250))
        taught = learned.taught_by(rows.position[:250])
        encoded.append(
            [taught.encoding.transform(X), taught.cross_fitted(taught.encoding.transform(rows.table))]
        )
    assert_allclose(*encoded, atol=1e-6)
    assert learned.encoding.by_target.all() and not learned.encoding.is_code.any()


def test_rows_that_differ_only_in_their_text_are_no_copies():
    X, y = reviews(100)
    table = X.append_column("size", [np.random.default_rng(0).normal(size=50).repeat(2)])
    assert len(learned_from(table, y)[0].Y) == 100


def test_a_narrow_sparse_matrix_is_its_dense_twin():
    X = sparse.random_array((50, 20), density=0.3, random_state=0)
    assert_array_equal(TableEncoder().fit_transform(X), TableEncoder().fit_transform(X.toarray()))


def test_a_wide_sparse_matrix_is_never_made_dense():
    X, y = counts(500, 10**7)
    TableEncoder().fit(*counts(50, 1000))
    tracemalloc.start()
    encoder = TableEncoder().fit(X, y)
    encoded, unknown = encoder.encoding_.read(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e7 and encoded.shape[1] < 20 and unknown.shape == (500, 1)
    assert encoder.n_features_in_ == 10**7


def test_the_estimators_take_sparse_rows_beside_a_measurement(tmp_path):
    X, y = counts(900, 3000)
    size = np.random.default_rng(1).normal(size=900)
    X, y = sparse.hstack([X, 1e4 * size[:, None]], format="csr"), y + 5 * np.abs(size)
    model = ridgewise.AutoKernelRidge().fit(X[:700], y[:700])
    assert [column.name for column in model.preprocessor_.columns_] == ["x3000", "sparse columns"]
    assert model.score(X[700:], y[700:]) > 0.75
    model.save(tmp_path / "model")
    for same in (X[700:].tocsc(), sparse.coo_matrix(X[700:]), X[700:].toarray()):
        assert_allclose(ridgewise.load(tmp_path / "model").predict(same), model.predict(X[700:]), atol=1e-9)
    with pytest.raises(ValueError, match="3001 features"):
        model.predict(X[:, :2000])
