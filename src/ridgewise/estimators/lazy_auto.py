"""An Auto estimator on rows that are too many to gather: tune on a sample, and solve on all of them."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.model_selection import PredefinedSplit

from ridgewise.engines import Engine
from ridgewise.estimators.auto import Outcome
from ridgewise.estimators.auto_classifier import MOST_CLASSES, checked_labels
from ridgewise.estimators.common import checked_targets, log
from ridgewise.estimators.lazy import WORKING_COPIES
from ridgewise.estimators.lazy_data import Batch, LazyData, by_block
from ridgewise.tables import TableEncoder

# Up to this size rows are fitted in memory, where a local model may be chosen, which is often better.
GATHERED_BYTES = 256e6
# The exact solver also solves its sample, which then need be no larger than tuning can use.
_SAMPLE_ROWS, _EXACT_SAMPLE_ROWS, _FEWEST_SAMPLE_ROWS = 200_000, 20_000, 2000
_ROWS_OF_A_RARE_CLASS = 5


def fit_on(estimator: Any, data: LazyData, cv_by_order: Callable[[np.ndarray], Any] | None = None) -> None:
    """With `cv_by_order`, rows are sorted by their `order`, and it makes the splits from that."""
    vars(estimator).pop("model_", None)
    engine, exact = estimator._engine(), estimator.approximation is None
    affordable = int(engine.memory_limit() / (WORKING_COPIES * data.size / data.count))
    size = min(_EXACT_SAMPLE_ROWS if exact else _SAMPLE_ROWS, max(affordable, _FEWEST_SAMPLE_ROWS))
    # A cluster solves an exact model of many rows faster than this process would.
    gathered = data.size <= GATHERED_BYTES and data.count <= affordable and not (exact and data.on_cluster)
    whole = gathered or data.count <= size or estimator.approximation == "local"
    if whole:
        positions, sample = np.arange(data.count), data.gather(engine)
    else:
        with estimator._progress():
            log.info("Drawing %s of %s rows to tune on", f"{size:,}", f"{data.count:,}")
        sample = data.take(positions := _sample_positions(estimator, data, size))
    tuned = copy(estimator)
    if cv_by_order:
        order = np.argsort(sample.order, kind="stable")
        sample, positions, tuned.cv = sample.take(order), positions[order], cv_by_order(sample.order[order])
    elif not whole:
        tuned.cv = _cv_within(estimator.cv, positions)
    if whole:
        tuned.fit(*sample[:4])
    else:
        tuned.approximation = None if exact else "nystrom"
        _fit_beyond_sample(tuned, engine, data, sample, positions)
    if tuned.held_out_ is not None:
        tuned.held_out_ = replace(tuned.held_out_, rows=positions[tuned.held_out_.rows])
    vars(estimator).update(vars(tuned), approximation=estimator.approximation, cv=estimator.cv)


def _sample_positions(estimator: Any, data: LazyData, size: int) -> np.ndarray:
    """Sorted, so that an order in time survives. All targets are checked now, and not after tuning."""
    positions = np.sort(np.random.default_rng(estimator._seed()).choice(data.count, size, replace=False))
    if not is_classifier(estimator):
        data.map("targets", _check_targets).compute()
        return positions
    found = data.map("classes", _class_examples, data.starts, by_block(data.counts, positions)).compute()
    labels, examples, sampled = (np.concatenate(each) for each in zip(*found, strict=True))
    classes, codes = np.unique(labels, return_inverse=True)
    # One class too many is enough for the classifier to refuse them.
    absent = np.setdiff1d(np.arange(len(classes)), codes[sampled])[: MOST_CLASSES + 1]
    return np.union1d(
        positions, [row for code in absent for row in examples[codes == code][:_ROWS_OF_A_RARE_CLASS]]
    ).astype(np.intp)


def _check_targets(batch: Batch) -> None:
    checked_targets(BaseEstimator(), batch.y)


def _class_examples(start: int, sampled: np.ndarray, batch: Batch) -> tuple[np.ndarray, ...]:
    """The block's classes, a position of each, and whether the sample has it."""
    labels = checked_labels(batch.y)
    classes, first = np.unique(labels, return_index=True)
    return classes, start + first, np.isin(classes, np.unique(labels[sampled]))


def _fit_beyond_sample(
    tuned: Any, engine: Engine, data: LazyData, sample: Batch, positions: np.ndarray
) -> None:
    """Tune on the sample, then replace the model by one of all rows."""
    exact = tuned.approximation is None
    outcome = tuned._fit(*sample[:4])
    # Other rows of a group, or later rows, would flatter the final model: then the sample's figures stay.
    rescored = outcome.plan.exchangeable and outcome.choice.calibration is not None and not exact
    held = np.concatenate([outcome.plan.check, outcome.plan.calibration]) if rescored else positions[:0]

    # The ridge is the noise over the signal, so in a sum of squares it does not grow with the rows.
    model = clone(tuned.model_).set_params(approximation=tuned.approximation)
    with tuned._progress():
        model.fit(_encoded(data, tuned, sample, positions, outcome, held), None)
    tuned.approximation_ = tuned.approximation
    tuned._publish(model)
    if rescored:
        standard = (model.predict(outcome.task.X[held]) - outcome.centre) / outcome.scale
        check, calibration = np.split(standard, [len(outcome.plan.check)])
        with engine:
            tuned._calibrate(
                replace(outcome, choice=replace(outcome.choice, check=check, calibration=calibration))
            )


def _cv_within(cv: Any, positions: np.ndarray) -> Any:
    """Splits that name rows, renumbered for the sample. Any other splitter is applied to the sample."""
    if isinstance(cv, PredefinedSplit):
        return PredefinedSplit(cv.test_fold[positions])
    if hasattr(cv, "split") or not np.iterable(cv):
        return cv
    sides = ([np.asarray(rows) for rows in pair] for pair in cv)
    return [
        tuple(
            np.flatnonzero(rows[positions] if rows.dtype == bool else np.isin(positions, rows))
            for rows in pair
        )
        for pair in sides
    ]


def _encoded(
    data: LazyData, tuned: Any, sample: Batch, positions: np.ndarray, outcome: Outcome, held: np.ndarray
) -> LazyData:
    """All rows as the model sees them. Merged rows `held` get no weight."""
    encoder, merged = tuned.preprocessor_, outcome.rows
    # Encoding by mean target learnt from the sample's targets, so those rows keep their cross-fitted values.
    taught = np.flatnonzero(merged.position >= 0)
    taught = taught[np.argsort(positions[taught])]
    fitted = merged.X[merged.position[taught]]
    columns = np.flatnonzero((encoder.transform(sample.X)[taught] != fitted).any(axis=0))
    own_rows = by_block(data.counts, positions[taught])
    own_values = np.split(fitted[:, columns], np.cumsum([len(rows) for rows in own_rows[:-1]], dtype=np.intp))
    unused = by_block(data.counts, np.sort(positions[np.isin(merged.position, held)]))
    encode = partial(_encode, encoder, getattr(tuned, "classes_", None), columns)
    size = 8.0 * data.count * (merged.X.shape[1] + merged.Y.shape[1] + 1)
    return LazyData(data.map("encode", encode, own_rows, own_values, unused), data.counts, size)


def _encode(
    encoder: TableEncoder,
    classes: np.ndarray | None,
    columns: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    unused: np.ndarray,
    batch: Batch,
) -> Batch:
    X = encoder.transform(batch.X)
    X[np.ix_(rows, columns)] = values
    if classes is None:
        Y = checked_targets(BaseEstimator(), batch.y).reshape(len(X), -1)
    else:
        Y = np.eye(len(classes))[np.searchsorted(classes, checked_labels(batch.y))]
    weights = np.ones(len(X)) if batch.sample_weight is None else np.array(batch.sample_weight, np.float64)
    weights[unused] = 0
    return Batch(X, Y, weights)
