"""Predictions for a table file, batch by batch."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.base import is_classifier

from .reading.options import FileOptions
from .schema import open_for

logger = logging.getLogger("ridgewise")


def predictions(
    model: Any, path: Path, options: FileOptions, keep: Sequence[str], level: float, cluster: Any = None
) -> Iterator[pa.Table]:
    """One row for each row of the file: the kept cells, then the prediction and its uncertainty."""
    rows = 0
    with open_for(model, path, options) as data:
        kept = {name: data.file.index(name) for name in data.file.own_names(keep)}
        batches = ((cells, data.features(batch, len(cells))) for batch, cells in data.batches())
        if cluster:
            # Each of a worker's threads gets a batch of its own.
            answers = cluster.stream(partial(_results, level=level), model.set_params(n_jobs=1), batches)
        else:
            answers = ((cells, _results(model, X, level)) for cells, X in batches)
        for cells, results in answers:
            # A kept column never takes the name of a result.
            copied = {
                f"input_{name}" if name in results else name: cells[index] for name, index in kept.items()
            }
            yield pa.table({**copied, **results})
            rows += len(cells)
            logger.info(f"Predicted {rows:,} rows")


def _results(model: Any, X: pa.Table, level: float) -> dict[str, np.ndarray]:
    if is_classifier(model):
        probabilities = model.predict_proba(X)
        named = {
            f"probability_{label}": each for label, each in zip(model.classes_, probabilities.T, strict=True)
        }
        return {"prediction": model.classes_[probabilities.argmax(axis=1)], **named}
    # The public methods would each encode the rows, and two of them predict.
    encoded = model.fit_.encoding.transform(X)
    with model.engine() as engine:
        results = dict(
            zip(("prediction", "lower", "upper"), model.fit_.interval(engine, encoded, level), strict=True)
        )
        results["error_bound"] = model.fit_.error_bound(engine, encoded)
    return by_output(results, model.target_names_)


def output_names(names: Sequence[Any] | None, count: int) -> list[str]:
    if names is not None and len(names) == count:
        return list(map(str, names))
    return ["y"] if count == 1 else [f"y{index + 1}" for index in range(count)]


def by_output(results: Mapping[str, np.ndarray], names: Sequence[Any] | None) -> dict[str, np.ndarray]:
    """One column for each result, or for each result and output if there are several outputs."""
    matrices = {key: values.reshape(len(values), -1) for key, values in results.items()}
    count = next(iter(matrices.values())).shape[1]
    return {
        key if count == 1 else f"{key}_{name}": values[:, index]
        for index, name in enumerate(output_names(names, count))
        for key, values in matrices.items()
    }
