"""Small tuning tasks and spaces, and the check of their gradients."""

from dataclasses import replace

import numpy as np
import pytest
from reference import finite_differences, smooth_problem

from ridgewise.engines import Engine
from ridgewise.tuning.enlargements import ENLARGEMENTS, starts
from ridgewise.tuning.losses import ClassificationLoss, regression_loss
from ridgewise.tuning.objectives import TuningTask
from ridgewise.tuning.schedule import DEFAULT

ROWS = np.arange(60)


def make_task(classes=False, features=3):
    X, Y, _, _ = smooth_problem(60, features, outputs=3)
    weights = np.linspace(0.5, 1.5, 60)
    if not classes:
        return TuningTask(Engine(), X, Y, weights, regression_loss)
    indicators = np.eye(3)[Y.argmax(axis=1)]
    prior = indicators.mean(axis=0)
    return TuningTask(
        Engine(), X, indicators - prior, weights, ClassificationLoss(prior), is_regression=False
    )


def jittered(space):
    rng = np.random.default_rng(0)
    return space.with_blocks(**{name: b + 0.2 * rng.normal(size=b.shape) for name, b in space.blocks.items()})


def largest_space(task, family):
    space = replace(starts(task, ROWS, None, can_check=True, schedule=DEFAULT)[0], family=family)
    for enlargement in ENLARGEMENTS:
        space = space if enlargement.only else enlargement.apply(space, 8000, DEFAULT) or space
    return jittered(space)


def assert_gradient_matches(objective, space, step=1e-6):
    gradient = space.pullback(objective(space.kernel, space.alpha).gradient)
    rng = np.random.default_rng(1)
    for name, block in space.blocks.items():
        direction = rng.normal(size=block.shape)

        def loss(step, name=name, block=block, direction=direction):
            moved = space.with_blocks(**{name: block + step * direction})
            return objective(moved.kernel, moved.alpha).loss

        expected = finite_differences(loss, 0.0, step)
        assert np.sum(gradient[name] * direction) == pytest.approx(expected, rel=1e-4, abs=1e-7), name
