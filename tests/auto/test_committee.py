import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import dense_committee, rmse, smooth_problem
from sklearn.linear_model import RidgeCV
from sklearn.metrics import log_loss, precision_recall_fscore_support, roc_auc_score

from ridgewise import AutoKernelRidge, AutoKernelRidgeClassifier, load
from ridgewise.auto import roster
from ridgewise.auto.gross_errors import GrossErrors
from ridgewise.engines import Engine
from ridgewise.kernels import Matern
from ridgewise.models import responses
from ridgewise.solvers import newton
from ridgewise.uncertainty.probabilities import Link, sharpness_of


def linked_problem(link, rng, rows):
    X = rng.normal(size=(rows, 3))
    signal = X[:, 0] + np.sin(2 * X[:, 1])
    if link == "log":
        return X, rng.poisson(np.exp(signal)).astype(float)
    noisy = signal + 0.5 * rng.normal(size=rows)
    return X, {"identity": noisy, "logistic": noisy > 0, "softmax": np.digitize(noisy, [-0.7, 0.7])}[link]


@pytest.mark.parametrize("link", ["identity", "log", "logistic", "softmax"])
@settings(derandomize=True, deadline=None, max_examples=2, database=None)
@given(seed=st.integers(0, 1000), tol=st.sampled_from([1e-3, 0.5]))
def test_the_bound_covers_the_distance_to_dense_members(link, seed, tol):
    X, y = linked_problem(link, np.random.default_rng(seed), 120)
    classifies = link in ("logistic", "softmax")
    model = (AutoKernelRidgeClassifier if classifies else AutoKernelRidge)(tol=tol, effort="low")
    model.fit(X[:90], y[:90])
    assert link in {member.link for member in model.members_}
    Y = (y[:90, None] == np.unique(y)) * 1.0 if classifies else y[:90, None]
    X_test = np.vstack([X[90:], 3 * X[:10]])
    exact = dense_committee(
        model, model.preprocessor_.transform(X[:90]), Y, model.preprocessor_.transform(X_test)
    )
    if classifies:
        got, exact = model.decision_function(X_test), np.diff(exact)[:, 0] if link == "logistic" else exact
    else:
        got, exact = model.predict(X_test), exact[:, 0].clip(*model.fit_.target_range[:, 0])
    assert (np.abs(got - exact) <= model.error_bound(X_test) + 1e-9).all()
    assert (model.certificate_ <= tol * (1 if classifies else y[:90].std())).all()
    assert model.audit(X[:90], y[:90], X_test).error_lower.max() <= model.error_bound(X_test).max()


def test_members_describe_the_committee_and_survive_saving(tmp_path):
    X, y = linked_problem("log", np.random.default_rng(0), 700)
    model = AutoKernelRidge().fit(X, y)
    weights = [member.weight for member in model.members_]
    assert sum(weights) == pytest.approx(1) and weights == sorted(weights, reverse=True)
    assert model.alpha_ == model.members_[0].alpha and model.kernel_.kernel is model.members_[0].kernel
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").predict(X[:20] + 0.1), model.predict(X[:20] + 0.1))
    # Far beyond the data, a log link grows by equal steps.
    steps = np.diff(model.predict([[far, 0, 0] for far in (20, 30, 40)]))
    assert 0 < steps[1] < 1.1 * steps[0]


def test_effort_and_a_given_kernel_choose_the_members():
    X, y, _, _ = smooth_problem(700)

    def names(**options):
        return [member.name for member in AutoKernelRidge(**options).fit(X, y).members_]

    assert set(names(effort="low")) <= {"plain", "linear"}
    assert names(kernel=Matern()) == ["given"]
    assert AutoKernelRidge(effort="high", max_time=1e-9).fit(X, y).held_out_.rows.size == 5 * 120


def test_softmax_gives_way_to_least_squares_where_it_would_cost_too_much(monkeypatch):
    X, y = linked_problem("softmax", np.random.default_rng(0), 300)
    monkeypatch.setattr(roster, "_MOST_SOFTMAX_ENTRIES", 3 * 250**2)
    fits = (AutoKernelRidgeClassifier(effort="low").fit(X[:rows], y[:rows]) for rows in (200, 300))
    assert [{member.link for member in each.members_} for each in fits] == [{"softmax"}, {"identity"}]


def test_high_effort_seats_a_rival_family():
    X, y, _, _ = smooth_problem(150)
    model = AutoKernelRidge(effort="high").fit(X[:, :2], np.abs(X[:, 0]) + y)
    assert {"tuned", "rival"} <= {member.name for member in model.members_}


@pytest.mark.parametrize("excess", [0.7, 1.0, 1.6])
def test_logits_are_scaled_only_if_held_out_rows_show_the_need(excess):
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(2000, 3))
    truth = np.eye(3)[(logits + rng.gumbel(size=logits.shape)).argmax(axis=1)]
    found = sharpness_of(excess * logits, truth, np.ones(2000))
    assert found == pytest.approx(1 / excess, rel=0 if excess == 1 else 0.07)


RESPONSES = [
    (responses.Exponential(0.3), 1),
    (responses.LogOdds(), 1),
    (responses.Sharpened(0.6), 1),
    (responses.Sharpened(1.7), 3),
    (responses.Calibrated(Link(np.arange(1.0, 10), np.zeros(3))), 3),
]


@pytest.mark.parametrize(("response", "outputs"), RESPONSES)
def test_each_response_knows_its_slope_and_bounds_its_change(response, outputs):
    assert {type(each) for each, _ in RESPONSES} == set(responses.Response.__subclasses__())
    scores = np.random.default_rng(0).normal(size=(50, outputs))
    measured = (response(scores + 1e-7) - response(scores - 1e-7)) / 2e-7
    np.testing.assert_allclose(response.slope(scores), measured, rtol=1e-5)
    change = np.abs(response(scores + 0.1) - response(scores))
    assert (change <= response.bound(np.full(scores.shape, 0.1), scores) + 1e-12).all()


def test_a_linear_target_is_followed_beyond_the_data():
    rng = np.random.default_rng(0)
    X = np.exp(1.5 * rng.normal(size=(700, 4)))
    y = X[:, 0] - X[:, 1] + rng.normal(size=700)
    ours, ridge = (each.fit(X[:130], y[:130]).predict(X[130:]) for each in (AutoKernelRidge(), RidgeCV()))
    assert rmse(ours, y[130:]) < 1.3 * rmse(ridge, y[130:])


def test_spectra_are_seen_through_their_components():
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(900, 4))
    X = hidden * [30, 1, 0.1, 0.01] @ np.cos(np.outer(np.arange(4) + 0.5, np.linspace(0, 1, 50)))
    y = np.sin(2 * hidden[:, 3]) * hidden[:, 2]
    model = AutoKernelRidge().fit(X[:700], y[:700])
    assert model.members_[0].name == "components" and rmse(model.predict(X[700:]), y[700:]) < 0.2 * y.std()


def test_the_total_of_rare_heavy_claims_is_kept():
    ratios = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(3500, 3))
        chance, size = 0.3 / (1 + np.exp(-X[:, 0])), np.exp(0.3 * X[:, 1])
        y = (rng.random(3500) < chance) * size * rng.lognormal(-0.5, 1, 3500)
        model = AutoKernelRidge(effort="low").fit(X[:2500], y[:2500])
        assert not len(model.suspect_rows_) and model.predict(X[2500:]).min() >= 0
        assert model.predict(X[:2500]).sum() == pytest.approx(y[:2500].sum(), rel=0.01)
        # A training sample of such claims is itself some 10% off, which no model can know.
        luck = y[:2500].sum() / (chance * size)[:2500].sum()
        ratios.append(model.predict(X[2500:]).sum() / (chance * size)[2500:].sum() / luck)
    assert np.mean(ratios) == pytest.approx(1, abs=0.03)


def test_a_target_that_is_mostly_an_exact_zero_is_no_worse_than_a_line():
    ratios = []
    for seed in (7, 9):  # on these, a log link is wild on the few large rows
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(4000, 5))
        X[:, 0] = (rng.random(4000) < 0.05) * rng.lognormal(2, 0.8, 4000).round(1)
        y = X[:, 0] * rng.choice([1, 2], 4000, p=[0.8, 0.2])
        models = (each.fit(X[:2000], y[:2000]) for each in (AutoKernelRidge(effort="low"), RidgeCV()))
        ours, line = (rmse(model.predict(X[2000:]), y[2000:]) for model in models)
        ratios.append(ours / line)
    assert max(ratios) < 1.1


def test_gross_errors_are_reported_and_do_no_harm():
    X, y, X_test, y_test = smooth_problem(700, test_rows=300)
    typed = y + 20
    typed[[7, 300]] *= 100
    typed[500] = -9999
    model = AutoKernelRidge(effort="low").fit(X, typed)
    assert model.suspect_rows_.tolist() == [7, 300, 500]
    assert rmse(model.predict(X_test), y_test + 20) < 0.13
    np.testing.assert_array_equal(model.held_out_.actual, typed[model.held_out_.rows])
    assert model.audit(X[::-1], typed[::-1], X_test).error_upper.max() < 1e-3


@pytest.mark.parametrize("tail", ["lognormal", "pareto", "student", "rare kind"])
def test_a_real_tail_is_not_taken_for_errors(tail):
    flagged = 0
    for seed in range(15):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(500, 3))
        X[:, 2] = 5.0 * (np.arange(500) < 6)
        y = {
            "lognormal": np.exp(X[:, 0] + 1.5 * rng.normal(size=500)),
            "pareto": rng.pareto(1.5, 500),
            "student": X[:, 0] + rng.standard_t(2, 500),
            "rare kind": 10 + X[:, 0] + 200 * X[:, 2],
        }[tail]
        flagged += len(GrossErrors.of(Engine(), X, y[:, None], seed).rows) > 0
    assert flagged <= 1


@pytest.mark.parametrize(
    ("shift", "asked", "expected"),
    [
        (0, "auto", (0, np.inf)),
        (20, "auto", (-np.inf, np.inf)),
        (0, None, (-np.inf, np.inf)),
        (0, (None, 0.5), (-np.inf, 0.5)),
    ],
)
def test_the_target_range(shift, asked, expected):
    X, y, X_test, _ = smooth_problem(700, test_rows=300)
    model = AutoKernelRidge(target_range=asked, effort="low").fit(X, np.maximum(y, 0) + shift)
    assert tuple(model.fit_.target_range[:, 0]) == expected
    for values in (model.predict(X_test), model.predict_interval(X_test), model.sample_y(X_test[:9], 5)):
        assert expected[0] <= values.min() and values.max() <= expected[1]


@pytest.mark.parametrize("rows", [2, 5, 12, 19])
def test_tiny_tables_are_humble_about_coin_flips(rows):
    losses = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(rows + 300, 4)), np.r_[0, 1, rng.integers(2, size=rows + 298)]
        losses.append(
            log_loss(y[rows:], AutoKernelRidgeClassifier().fit(X[:rows], y[:rows]).predict_proba(X[rows:]))
        )
    assert np.mean(losses) < 0.85


def test_class_weights_are_row_weights_and_scores_are_by_class():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(700, 2))
    y = np.where(X[:, 0] + rng.normal(size=700) > 2.0, "rare", "usual")
    plain, balanced = (
        AutoKernelRidgeClassifier(class_weight=each, effort="low").fit(X, y) for each in (None, "balanced")
    )
    assert plain.held_out_.recall[0] < 0.5 < balanced.held_out_.recall[0]
    by_rows = AutoKernelRidgeClassifier(effort="low").fit(X, y, np.where(y == "rare", 3.0, 1.0))
    by_class = AutoKernelRidgeClassifier(class_weight={"rare": 3}, effort="low").fit(X, y)
    np.testing.assert_array_equal(by_class.predict_proba(X), by_rows.predict_proba(X))
    held = plain.held_out_
    assert held.log_loss["model"] == pytest.approx(log_loss(held.actual, held.predicted))
    assert held.auc["model"] == pytest.approx(roc_auc_score(held.actual, held.predicted[:, 1]))
    assert held.log_loss["model"] < held.log_loss["constant"] and held.auc["linear"] > 0.8
    expected = precision_recall_fscore_support(
        held.actual, held.predicted.argmax(axis=1), zero_division=np.nan
    )
    np.testing.assert_allclose([held.precision, held.recall], expected[:2])


def test_levels_and_links_work_with_the_iterative_solver_and_a_device(monkeypatch):
    monkeypatch.setattr(newton, "_DIRECT_ROWS", 120)
    rng = np.random.default_rng(0)
    shop = rng.integers(20, size=150)
    X = pd.DataFrame({"x": rng.normal(size=150), "shop": [f"s{each}" for each in shop]})
    y = X.x + np.sin(shop) + 0.5 * rng.normal(size=150) > 0
    host, device = (
        AutoKernelRidgeClassifier(effort="low", device=each).fit(X, y) for each in (None, "torch:cpu")
    )
    assert host.solver_ == "iterative" and host.certificate_.max() <= 1e-3
    np.testing.assert_allclose(device.predict_proba(X), host.predict_proba(X), atol=0.02)


def test_max_memory_limits_the_rows_that_tuning_factors():
    X, y, _, _ = smooth_problem(1200)
    model = AutoKernelRidge(max_memory="12MB").fit(X, y)
    assert max(record["rows"] for record in model.tuning_history_ if record["stage"] != "all rows") < 400
    with pytest.raises(MemoryError, match="max_memory allows"):
        AutoKernelRidgeClassifier(max_memory="12MB").fit(X, np.arange(1200) % 300)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (AutoKernelRidge(effort="most"), "effort"),
        (AutoKernelRidge(target_range=(3, 1)), "low end below"),
        (AutoKernelRidge(target_range=(1, 2, 3)), r"\(low, high\)"),
        (AutoKernelRidgeClassifier(class_weight={"c": 2}), "Correct its keys"),
        (AutoKernelRidgeClassifier(class_weight={1: -1}), "not negative"),
    ],
)
def test_bad_options_name_their_cause(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(np.eye(3), [1, 2, 1])


def test_a_member_that_only_mimics_a_line_does_not_pull_far_rows_to_the_mean():
    rng = np.random.default_rng(3)
    X = np.exp(1.5 * rng.normal(size=(650, 5)))
    y = X[:, 0] + X[:, 1] + rng.normal(size=650)
    assert rmse(AutoKernelRidge().fit(X[:150], y[:150]).predict(X[150:]), y[150:]) < 1.3


@pytest.mark.parametrize("effort", ["low", "medium"])
def test_an_output_without_noise_does_not_decide_for_the_others(effort):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(700, 3))
    signal = np.sin(2 * X[:, 0]) * X[:, 1]
    Y = np.column_stack([signal + 0.05 * rng.normal(size=700), X[:, 0]])
    predicted = AutoKernelRidge(effort=effort).fit(X[:200], Y[:200]).predict(X[200:])
    assert rmse(predicted[:, 0], signal[200:]) < 0.2 and rmse(predicted[:, 1], X[200:, 0]) < 0.02


@pytest.mark.parametrize("spike", [0.0, 1.0])
def test_a_number_whose_exact_values_matter_gets_a_member(spike):
    rng = np.random.default_rng(0)
    amounts, effects = np.linspace(0, 1, 60), rng.normal(size=60)
    codes, other = rng.integers(60, size=3500), rng.normal(size=3500)
    X, y = np.column_stack([amounts[codes], other]), spike * effects[codes] * (codes % 3 == 0) + other
    y += rng.normal(size=3500)
    model = AutoKernelRidge(effort="low").fit(X, y)
    stages = {record["stage"] for record in model.fit_.history}
    assert ("spikes" in stages) == bool(spike)


def test_enlargements_are_spent_only_where_a_line_falls_short():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 4))

    def stages(signal):
        model = AutoKernelRidge().fit(X, signal + 0.5 * rng.normal(size=500))
        return {record["stage"] for record in model.fit_.history}

    assert "rank warps" not in stages(X[:, 0]) and "rank warps" in stages(2 * np.sin(2 * X[:, 0]))
