"""The exact problem that an Auto model stands for, whatever order its training rows now come in."""

import numpy as np

from ridgewise.auto.fitted import AutoFit, digest_of
from ridgewise.checks import checked_weights
from ridgewise.models.base import RowModel
from ridgewise.tables.batch import Batch
from ridgewise.tables.distinct import DistinctRows
from ridgewise.tables.learning import LearnedEncoding
from ridgewise.tables.table import Table


def training_rows(fit: AutoFit, batch: Batch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """X, Y and weights of the given rows, encoded as they were in training."""
    Y, table = fit.targets.matrix(batch.y), Table.of(batch.X)
    if len(Y) != len(table):
        raise ValueError(f"X has {len(table)} rows, but y has {len(Y)}: give one for each row.")
    weights = checked_weights(batch.sample_weight, len(Y))
    X, by_target = fit.encoding.transform(table), fit.encoding.by_target
    if not by_target.any():
        return X, Y, weights

    # Mean targets differ between training rows and new ones. A model that holds its rows knows the former.
    model = fit.model
    if isinstance(model, RowModel) and fit.approximation != "subset":
        held = model.problem
        if _same_rows(
            (X[:, ~by_target], Y - model.offset, weights), (held.X[:, ~by_target], held.Y, held.weights)
        ):
            return held.X, held.Y + model.offset, held.weights
    elif fit.digest is not None:
        moments = np.arange(len(Y)) if batch.order is None else batch.order
        rows = DistinctRows.of(table, Y, weights, batch.groups, moments if fit.ordered else None)
        learned = LearnedEncoding.of_rows(rows, fit.seed)
        X = learned.cross_fitted(learned.encoding.transform(rows.table))
        if X.shape[1] == len(fit.digest) and np.allclose(digest_of(X, rows.weights), fit.digest, rtol=1e-9):
            return X, rows.Y, rows.weights
    raise ValueError(
        "The model encoded categories by their training targets, and these rows do not give the same "
        "encoding. Pass all of its training rows, with the same weights and groups"
        + (", in the same order" if fit.ordered else "")
        + ". An approximation that was fitted from a stream, or saved in format 1, must be fitted again in "
        "memory to be audited."
    )


def _same_rows(given: tuple[np.ndarray, ...], held: tuple[np.ndarray, ...]) -> bool:
    """Compare the normal equations of least squares, which neither order nor merged copies change."""
    unit = np.abs(held[1]).max(axis=0) + 1e-300
    sums = []
    for X, Y, weights in (given, held):
        features = np.column_stack([X, np.ones(len(X))]) * (weights / held[2].sum())[:, None]
        sums.append(features.T @ np.column_stack([Y / unit, X.sum(axis=1), np.ones(len(X))]))
    return np.allclose(sums[0], sums[1], rtol=0, atol=1e-9)
