from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import dense_linked, smooth_problem
from spaces import ROWS, assert_gradient_matches, jittered, largest_space, make_task

from ridgewise.engines import Engine
from ridgewise.kernels import Constant, Gaussian, Laplacian, Linear, SameLevel
from ridgewise.models.linked import LinkedModel
from ridgewise.solvers import newton, sampled_steps
from ridgewise.solvers.likelihoods import LIKELIHOODS
from ridgewise.solvers.problem import Problem
from ridgewise.tuning.blocks import BlockLikelihood, with_levels_together
from ridgewise.tuning.linked import LinkedHoldOut
from ridgewise.tuning.maps.trend import Trend
from ridgewise.tuning.objectives import MarginalLikelihood
from ridgewise.tuning.plain import Plain
from ridgewise.tuning.splits import Fold


def targets(link, Y):
    indicators = np.eye(3)[Y.argmax(axis=1)]
    return {"log": np.maximum(Y[:, :1], 0) ** 2, "logistic": indicators[:, :1], "softmax": indicators}[link]


@pytest.mark.parametrize("link", LIKELIHOODS)
@settings(derandomize=True, deadline=None, max_examples=12, database=None)
@given(
    seed=st.integers(0, 1000),
    kernel=st.sampled_from([Gaussian(), Laplacian(length_scale=3.0), Linear(), Constant()]),
    alpha=st.sampled_from([0.01, 0.3, 10.0]),
    tolerance=st.sampled_from([1.0, 1e-2, 1e-5]),
    direct_rows=st.sampled_from([0, 1000]),
)
def test_the_bound_covers_the_distance_to_a_dense_solve(link, seed, kernel, alpha, tolerance, direct_rows):
    X, Y, X_test, _ = smooth_problem(50, outputs=3, seed=seed, noise=1.0)
    Y, weights = targets(link, Y), np.random.default_rng(seed).uniform(0.3, 3, 50)
    with Engine() as engine, pytest.MonkeyPatch.context() as patch:
        patch.setattr(newton, "_DIRECT_ROWS", direct_rows)
        model = LinkedModel.of(
            engine, Problem(kernel, X, Y, weights, np.full(Y.shape[1], alpha)), link, tolerance
        )
        got, bound = model.predict(engine, X_test), model.error_bound(engine, X_test)
    assert (np.abs(got - dense_linked(kernel, link, X, Y, X_test, alpha, weights)) <= bound + 1e-7).all()
    assert model.certificate.max() <= tolerance


@pytest.mark.parametrize(("size", "suffices"), [(3.0, True), (0.05, False)])
def test_sampled_steps_reach_the_dense_solution_or_give_way(monkeypatch, size, suffices):
    monkeypatch.setattr(newton, "_SAMPLED_ROWS", 0)
    monkeypatch.setattr(sampled_steps, "_SIZE", size)
    X, y, X_test, _ = smooth_problem(220, noise=0.3)
    # Ordered classes, of which one has three rows.
    Y = np.eye(4)[np.digitize(y, np.quantile(y, [0.012, 0.3, 0.7]))]
    kernel, weights = Laplacian(length_scale=6.0), np.ones(220)
    with Engine() as engine:
        operator, offset = engine.operator(kernel, X), np.log(Y.mean(axis=0))
        solver = newton.NewtonSolver(operator, LIKELIHOODS["softmax"], Y, weights, 0.03, offset)
        solution, _ = solver.solve(1e-5)
        got = offset + operator.cross(X_test).product(solution.coefficients)
    assert isinstance(solver._solvers, sampled_steps.SampledSteps) == suffices
    np.testing.assert_allclose(got, dense_linked(kernel, "softmax", X, Y, X_test, 0.03, weights), atol=1e-5)


def test_the_hypergradient_through_sampled_steps_matches_finite_differences(monkeypatch):
    monkeypatch.setattr(newton, "_SAMPLED_ROWS", 0)
    monkeypatch.setattr(sampled_steps, "_SIZE", 2.5)
    test_the_implicit_hypergradient_matches_finite_differences("softmax")


def plain_space(task, **options):
    columns = np.arange(3)
    return jittered(Plain.of(task.X, columns, np.array([0, 1, 1]), [SameLevel().on([3])], **options))


def with_levels(task):
    return replace(task, X=np.column_stack([task.X, ROWS % 7]))


@pytest.mark.parametrize("link", LIKELIHOODS)
def test_the_implicit_hypergradient_matches_finite_differences(link):
    task = with_levels(make_task())
    task = replace(task, Y=targets(link, task.Y))
    objective = LinkedHoldOut(task, [Fold(ROWS[:40], ROWS[40:])], LIKELIHOODS[link], tolerance=1e-11)
    assert_gradient_matches(objective, plain_space(task), step=1e-4)


@pytest.mark.parametrize("linear", [False, True])
@pytest.mark.parametrize("noise", [None, np.array([20.0, 50.0, 10.0])])
def test_the_plain_kernels_gradient_matches_finite_differences(linear, noise):
    task = with_levels(replace(make_task(), noise=noise))
    task = replace(task, weights=1e3 * task.weights)  # heavy rows keep the blocks in float64
    space = plain_space(task, linear=linear).with_blocks(ridge=0.0)
    assert_gradient_matches(BlockLikelihood(task, ROWS, 30), space, step=1e-4)
    assert_gradient_matches(MarginalLikelihood(task, ROWS), space, step=1e-4)


def test_a_trends_gradient_matches_finite_differences():
    task = make_task()
    space = largest_space(task, "Matern 3/2").with_map(Trend(Linear()), trend=0.3)
    assert_gradient_matches(MarginalLikelihood(task, ROWS), space)


def test_blocks_in_single_precision_match_their_own_likelihoods():
    task = with_levels(make_task())
    space = plain_space(task)
    whole = BlockLikelihood(task, ROWS, 30)(space.kernel, space.alpha)
    halves = [MarginalLikelihood(task, rows)(space.kernel, space.alpha) for rows in np.split(ROWS, 2)]
    assert whole.loss == pytest.approx(np.mean([half.loss for half in halves]), abs=1e-5)
    np.testing.assert_allclose(
        whole.gradient["weights"], np.mean([half.gradient["weights"] for half in halves], 0), atol=1e-4
    )


def test_columns_that_are_warped_ahead_give_the_same_kernel_and_gradient():
    task = with_levels(make_task())
    space = plain_space(task)
    quick, X = space.with_warp_applied(task.X)
    np.testing.assert_allclose(quick.kernel(X), space.kernel(task.X), atol=1e-12)
    assert_gradient_matches(MarginalLikelihood(replace(task, X=X), ROWS), quick, step=1e-4)


def test_blocks_have_distinct_rows_among_which_rare_levels_recur():
    rng = np.random.default_rng(0)
    levels, rows = rng.integers(2000, size=(8000, 1)), rng.permutation(8000)[:7000]
    chosen = with_levels_together(rows, levels, 2000, 100)
    assert len(np.unique(chosen)) == 2000 and np.isin(chosen, rows).all()
    first, last = (len(np.unique(levels[block])) for block in (chosen[:100], chosen[-100:]))
    assert first > 90 and last < 45


@pytest.mark.parametrize("direct_rows", [0, 1000])
@pytest.mark.parametrize("seed", range(4))
def test_softmax_converges_on_ordered_classes(seed, direct_rows, monkeypatch):
    monkeypatch.setattr(newton, "_DIRECT_ROWS", direct_rows)
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1.7, 1.7, (600, 2))
    y = np.abs(X[:, 0]) + X[:, 1] / 2 + 0.3 * rng.normal(size=600)
    Y = np.eye(5)[np.digitize(y, np.quantile(y, [0.2, 0.4, 0.6, 0.8]))]
    problem = Problem(Laplacian(length_scale=20.0), X, Y, np.ones(600), np.full(5, 0.01))
    with Engine() as engine:
        assert LinkedModel.of(engine, problem, "softmax", 1e-3).certificate.max() <= 1e-3
