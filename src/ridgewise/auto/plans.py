"""Giving each row, or each whole group, its role."""

import numpy as np

from ridgewise.auto.sample import Sample
from ridgewise.tuning.schedule import Schedule
from ridgewise.tuning.splits import MOST_CALIBRATION, Plan, Split

# Calibration moves on to further folds, each with a search of its own, until it has this many
# independent units: groups, or rows, or the folds themselves where nothing is known of them.
_ENOUGH_UNITS = 40
_MOST_SEARCHES = 10
_NO_ROWS = np.empty(0, np.intp)


def make_plans(
    sample: Sample, schedule: Schedule, exact: bool, rng: np.random.Generator, most: int | None = None
) -> list[Plan]:
    """One plan for each search. The first search gives the final model its hyperparameters.

    Independent rows of an `exact` model may have several plans, which all do. Under `cv` or groups, one
    plan is enough if one fold is enough to calibrate on. Otherwise the first has all rows and calibrates
    nothing, and each of at `most` some others leaves out one fold.
    """
    validation = sample.validation
    if validation.exchangeable:
        # Only intervals need many calibration rows.
        wanted = schedule.calibration_rows if exact and sample.targets.classes is None else 0
        return Plan.shuffled(len(sample), rng, schedule.splits if exact else 1, wanted)
    splits = _splits(sample, rng)
    forward = validation.moments is not None
    units = sample.units
    units_known = validation.random or sample.rows.groups is not None
    plans: list[Plan] = []
    calibrates = np.zeros(len(sample), bool)
    for training, held in reversed(splits[-(most or _MOST_SEARCHES) :]):
        if len(fresh := held[~calibrates[held]]):
            plans.append(_nested(splits, (training, fresh), units, forward, rng))
            calibrates[plans[-1].calibration] = True
        # In time the latest rows are taken first, and count one by one: they say most about the next ones.
        count = calibrates.sum() if forward else len(np.unique(units[calibrates]))
        if (forward or units_known) and count >= _ENOUGH_UNITS:
            break
    if len(plans) == 1:
        return plans
    return [Plan.following(splits, units, np.arange(len(sample)), _NO_ROWS, rng), *plans]


def _splits(sample: Sample, rng: np.random.Generator) -> list[Split]:
    """The splits asked for, among the leaders."""
    validation, units = sample.validation, sample.units
    if validation.splits is None:
        assert validation.folds is not None
        if validation.folds < 2:
            raise ValueError(f"cv must be at least 2 folds, not {validation.folds}.")
        fold = (rng.permutation(units.max() + 1) % validation.folds)[units]
        sides = [(fold != number, fold == number) for number in np.unique(fold)]
    else:
        sides = _undivided(sample, validation.splits, rng)
    splits = [(np.flatnonzero(training & ~held), np.flatnonzero(held)) for training, held in sides]
    if usable := [split for split in splits if len(split[0]) and len(split[1])]:
        return usable
    if sample.rows.groups is not None and not units.any():
        raise ValueError("groups holds a single group, so none can be held out: give two or more, or none.")
    raise ValueError(
        "No split of cv has both training rows and other validation rows, once copies of a row "
        "are merged and rows of zero weight left out. Use other splits, or cv=None."
    )


def _undivided(sample: Sample, splits: list[Split], rng: np.random.Generator) -> list[Split]:
    """The user's splits as masks over the leaders, with each set of copies and each group on one side."""
    if sample.validation.moments is not None:
        # In time a group lives on, and a copy is known from its first appearance.
        return [(np.isin(sample.origin, training), np.isin(sample.origin, held)) for training, held in splits]
    rows, units = sample.rows, sample.units
    unit_of_row = np.where(rows.position < 0, -1, rows.units[rows.position])
    trains, validates = (
        np.array([np.isin(np.arange(units.max() + 1), unit_of_row[split[side]]) for split in splits])
        for side in (0, 1)
    )
    # A unit that splits divide validates in one of them at most, and trains in the others.
    divided = trains & validates
    turn = 1 + rng.permutation(divided.shape[1]) % np.maximum(divided.sum(axis=0), 2)
    validates &= ~divided | (divided.cumsum(axis=0) == turn)
    return list(zip(trains[:, units], validates[:, units], strict=True))


def _nested(
    splits: list[Split], outer: Split, units: np.ndarray, forward: bool, rng: np.random.Generator
) -> Plan:
    """Calibrate on the outer split, and tune on the other splits within its training rows."""
    training, held = outer
    inside = np.zeros(len(units), bool)
    inside[training] = True
    inner = [(first[inside[first]], second[inside[second]]) for first, second in splits]
    inner = [split for split in inner if len(split[0]) and len(split[1])]
    if not inner and len(np.unique(units[held])) > 1:
        tuning, held = _halves(held, units, forward, rng)
        inner = [(training, tuning)]
        training = np.concatenate([training, tuning])
    elif not inner:
        # One group on each side: the training rows have only each other to validate on.
        alone = np.arange(len(units))
        inner = [_halves(training, alone, forward, rng) if len(training) > 1 else (training, training)]
        units = alone
    return Plan.following(inner, units, training, rng.permutation(held)[:MOST_CALIBRATION], rng)


def _halves(rows: np.ndarray, units: np.ndarray, forward: bool, rng: np.random.Generator) -> Split:
    """Two sets of whole units, or in time an earlier and a later set."""
    if forward:
        return rows[: (len(rows) + 1) // 2], rows[(len(rows) + 1) // 2 :]
    in_first = np.isin(units[rows], rng.permutation(np.unique(units[rows]))[::2])
    return rows[in_first], rows[~in_first]
