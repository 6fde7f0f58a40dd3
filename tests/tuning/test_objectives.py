from dataclasses import dataclass, replace

import numpy as np
import pytest
from reference import STATIONARY, dense_predictions, finite_differences, gram, smooth_problem
from spaces import ROWS, assert_gradient_matches, jittered, largest_space, make_task

from ridgewise import KernelRidge
from ridgewise.engines import Engine
from ridgewise.kernels import Matern, Sum
from ridgewise.tuning.blocks import BlockLikelihood
from ridgewise.tuning.descent import Curvature, Point, descend
from ridgewise.tuning.enlargements import ENLARGEMENTS, starts
from ridgewise.tuning.losses import regression_loss
from ridgewise.tuning.maps.warp import Warp
from ridgewise.tuning.objectives import HoldOut, LeaveOneOut, LocalHoldOut, MarginalLikelihood, TuningTask
from ridgewise.tuning.refiner import Refiner
from ridgewise.tuning.schedule import DEFAULT, Budget, EnlargementTrial
from ridgewise.tuning.search import Search
from ridgewise.tuning.spaces import FAMILIES, FeatureMap, Prior, part_of
from ridgewise.tuning.splits import Fold, Plan

OBJECTIVES = {
    "holdout": lambda task: HoldOut(task, [Fold(ROWS[:40], ROWS[40:])]),
    "kfold": lambda task: HoldOut(task, [Fold(ROWS[:30], ROWS[30:]), Fold(ROWS[30:], ROWS[:30])]),
    "drift": lambda task: HoldOut(task, [Fold(ROWS[:20], ROWS[20:45]), Fold(ROWS[:45], ROWS[45:])], True),
    "loo": lambda task: LeaveOneOut(task, ROWS),
    "likelihood": lambda task: MarginalLikelihood(task, ROWS),
    "blocks": lambda task: BlockLikelihood(replace(task, weights=1e4 * task.weights), ROWS, 20),
    "local": lambda task: LocalHoldOut(
        task, ROWS[45:], np.random.default_rng(0).integers(45, size=(15, 8)), 45
    ),
}


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("classes", [False, True])
def test_gradient_in_every_block_matches_finite_differences(objective, family, classes):
    task = make_task(classes)
    space = largest_space(task, family)
    assert {"axes", "ranks", "bends", "mix", "second_weight"} <= set(space.blocks)
    assert_gradient_matches(OBJECTIVES[objective](task), space)


@pytest.mark.parametrize("family", ["Matern 1/2", "Gaussian"])
def test_gradient_of_a_wide_low_rank_metric(family):
    task = make_task(features=70)
    space = largest_space(task, family)
    assert space.blocks["mix"].shape == (70, 8)
    assert_gradient_matches(OBJECTIVES["kfold"](task), space)


@pytest.mark.parametrize("enlargement", ENLARGEMENTS, ids=lambda each: each.name)
def test_gradient_of_each_enlargement_alone(enlargement):
    task = make_task()
    task.X[:, 0] = np.sign(task.X[:, 0])  # a column with nothing to warp
    start = replace(starts(task, ROWS, None, can_check=False, schedule=DEFAULT)[0], family="Matern 3/2")
    assert_gradient_matches(OBJECTIVES["holdout"](task), jittered(enlargement.apply(start, 8000, DEFAULT)))


@dataclass(frozen=True)
class Amplitude(FeatureMap):
    order = 15

    @property
    def priors(self):
        return {"amplitude": Prior(1.0, 1.0)}

    def apply(self, kernel, blocks):
        return Sum(kernels=(kernel, Matern()), weights=[np.exp(blocks["amplitude"]), 1.0])

    def pullback(self, kernel, blocks, gradient):
        return {"amplitude": gradient["weights"][0] * np.exp(blocks["amplitude"])}, part_of(gradient, "k1")


def test_a_new_map_composes_between_the_others():
    task = make_task()
    space = largest_space(task, "Gaussian").with_map(Amplitude(), amplitude=0.3)
    assert set(space.priors) == set(space.blocks)
    assert_gradient_matches(OBJECTIVES["holdout"](task), space)


def test_a_map_leaves_with_its_blocks():
    space = largest_space(make_task(), "Gaussian")
    unwarped = space.without(Warp)
    assert unwarped.kernel == space.kernel.kernel
    assert set(space.blocks) - set(unwarped.blocks) == {"ranks", "bends"}


def test_the_schedule_sets_the_evaluations_of_each_stage():
    schedule = replace(
        DEFAULT,
        race_budget=replace(DEFAULT.race_budget, evaluations=2),
        rank_warps=EnlargementTrial(()),
        full_metric=EnlargementTrial((3,)),
        fewest_judges=1,
    )
    refiner = Refiner(60, np.inf, schedule)
    plan = Plan.shuffled(60, np.random.default_rng(0))[0]
    Search(make_task(), plan, refiner, "auto", schedule).coarse(None)
    stages = [record["stage"] for record in refiner.history]
    assert [stages.count(name) for name in ("race: Gaussian", "rank warps", "a full metric")] == [2, 0, 3]


@pytest.mark.parametrize("kernel", STATIONARY.values(), ids=STATIONARY)
def test_gradient_around_a_users_kernel(kernel):
    task = make_task()
    (space,) = starts(task, ROWS, kernel, can_check=True, schedule=DEFAULT)
    assert space.kernel == kernel
    assert_gradient_matches(OBJECTIVES["holdout"](task), jittered(space))


def test_leave_one_out_equals_refitting_without_each_row():
    task, kernel = make_task(), Matern()
    expected = np.vstack(
        [
            dense_predictions(kernel, task.X, task.Y, task.X[[i]], 0.1, task.weights * (i != ROWS))
            for i in ROWS
        ]
    )
    objective = LeaveOneOut(task, ROWS)
    np.testing.assert_allclose(objective.predict(kernel, 0.1), expected, atol=1e-10)
    assert objective(kernel, 0.1).loss == pytest.approx(task.score(expected, ROWS).value)


def test_marginal_likelihood_is_the_gaussian_density_at_its_best_amplitude():
    from scipy.stats import multivariate_normal

    task = make_task()
    task = replace(task, Y=task.Y[:, :1])
    y, covariance = task.Y[:, 0], gram(Matern(), task.X, task.X) + np.diag(0.1 / task.weights)
    density = multivariate_normal(cov=covariance * (y @ np.linalg.solve(covariance, y)) / 60).logpdf(y)
    constant = (1 + np.log(2 * np.pi)) / 2
    assert MarginalLikelihood(task, ROWS)(Matern(), 0.1).loss + constant == pytest.approx(-density / 60)


@pytest.mark.parametrize("rows", [900, 3700])
def test_single_precision_and_iterative_evaluations_match_double_precision(rows):
    X, y, _, _ = smooth_problem(rows + 300)
    task, scales = (
        TuningTask(Engine(), X, y[:, None], np.ones(len(y)), regression_loss),
        np.array([1.0, 2.0, 0.7]),
    )
    scored = np.arange(rows, len(y))
    got = HoldOut(task, [Fold(np.arange(rows), scored)])(Matern(length_scale=scales), 0.05).gradient

    def loss(logs):
        model = KernelRidge(0.05 * np.exp(logs[0]), kernel=Matern(length_scale=scales * np.exp(logs[1])))
        return task.score(model.fit(X[:rows], task.Y[:rows]).predict(X[rows:]), scored).value

    in_logs = [0.05 * got["alpha"][0], scales @ got["length_scale"]]
    np.testing.assert_allclose(in_logs, finite_differences(loss, [0, 0]), atol=1e-3 if rows < 3500 else 1e-2)


def test_descent_finds_the_bottom_of_a_valley_beside_a_cliff():
    steepness = np.array([0.05, 1.0, 20.0])

    def valley(x):
        return Point(x, np.inf if x[2] > 1.2 else steepness @ (x - 1) ** 2, 2 * steepness * (x - 1), None)

    best = descend(valley, np.array([-3.0, 0.0, 0.9]), Curvature(), Budget(40, 1e-12), lambda *_: False)
    np.testing.assert_allclose(best.position, 1, atol=1e-3)


@pytest.mark.parametrize(("slope", "expected"), [(0.1, 9), (0.001, 4)])
def test_descent_runs_over_only_while_its_loss_falls_steeply(slope, expected):
    visited = []

    def ramp(x):
        visited.append(x)
        return Point(x, -slope * x[0], np.array([-slope]), None)

    descend(ramp, np.zeros(1), Curvature(), Budget(4, tolerance=0, overtime=5), lambda *_: False)
    assert len(visited) == expected


@pytest.mark.parametrize("rows", [2, 19, 20, 300, 50_000])
def test_rows_set_aside_never_tune(rows):
    plan = Plan.shuffled(rows, np.random.default_rng(0))[0]
    aside = np.concatenate([plan.check, plan.calibration])
    assert sorted([*aside, *plan.parts[0].inner]) == list(range(rows))
    for count in (1, 2, 4):
        for fold in plan.tuning_folds(1000, 8000, count):
            used = np.concatenate([fold.inner, fold.validation, aside])
            assert len(fold.inner) and len(fold.validation) and len(set(used)) == len(used)


def test_a_fold_that_drifts_as_a_whole_is_forgiven():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 1))
    Y = np.sin(X) + 0.1 * rng.normal(size=(400, 1)) + (np.arange(400) >= 200)[:, None]
    task = TuningTask(Engine(), X, Y, np.ones(400), regression_loss, True)
    folds = [Fold(np.arange(200), np.arange(200, 400))]
    strict, forgiving = (HoldOut(task, folds, each)(Matern(), 0.1).loss for each in (False, True))
    assert np.exp(strict - forgiving) == pytest.approx(10, rel=0.3)
