"""Predictions for a table file, batch by batch."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.base import is_classifier

from ridgewise.auto.answers import Answers
from ridgewise.auto.explaining import Explanation
from ridgewise.tuning.losses import softmax

from .novelty import Tally, novelty_of
from .reading.options import FileOptions
from .schema import open_for
from .terminal import note

logger = logging.getLogger("ridgewise")


def predictions(
    model: Any,
    path: Path,
    options: FileOptions,
    keep: Sequence[str],
    level: float,
    cluster: Any = None,
    explain: bool = False,
) -> Iterator[pa.Table]:
    """One row for each row of the file: the kept cells, then the prediction and its uncertainty."""
    tally, answer = Tally(), partial(_results, level=level, explain=explain)
    with open_for(model, path, options) as data:
        kept = {name: data.file.index(name) for name in data.file.own_names(keep)}
        batches = ((cells, data.features(batch, len(cells))) for batch, cells in data.batches())
        if cluster:
            # Each of a worker's threads gets a batch of its own.
            answers = cluster.stream(answer, model.set_params(n_jobs=1), batches)
        else:
            answers = ((cells, answer(model, X)) for cells, X in batches)
        for cells, (results, counted) in answers:
            # A kept column never takes the name of a result.
            copied = {
                f"input_{name}" if name in results else name: cells[index] for name, index in kept.items()
            }
            yield pa.table({**copied, **results})
            tally += counted
            logger.info(f"Predicted {tally.rows:,} rows")
    if warning := tally.warning(model):
        note(warning)


def _results(model: Any, X: pa.Table, level: float, explain: bool) -> tuple[dict[str, np.ndarray], Tally]:
    # The public methods would each encode the rows, and two of them predict.
    with model.engine() as engine:
        answers = Answers(engine, model.fit_, X)
        results = _classes(model, answers) if is_classifier(model) else _quantities(model, answers, level)
        if explain:
            results |= _shares(model, answers.explanation())
        novelty = novelty_of(model, answers)
        return results | {"novelty": novelty}, Tally.of(answers, novelty)


def _quantities(model: Any, answers: Answers, level: float) -> dict[str, np.ndarray]:
    results = {"prediction": answers.predictions()}
    results["lower"], results["upper"] = answers.interval(level)
    return by_output(results | {"error_bound": answers.error_bounds()}, model.target_names_)


def _classes(model: Any, answers: Answers) -> dict[str, np.ndarray]:
    probabilities = softmax(answers.predictions())
    named = {
        f"probability_{label}": each for label, each in zip(model.classes_, probabilities.T, strict=True)
    }
    return {"prediction": model.classes_[probabilities.argmax(axis=1)], **named}


def _shares(model: Any, explanation: Explanation) -> dict[str, np.ndarray]:
    columns = zip(explanation.feature_names, explanation.values.swapaxes(0, 1), strict=True)
    shares = {"base_value": explanation.base_values} | {f"share_{name}": values for name, values in columns}
    return by_output(shares, model.classes_ if is_classifier(model) else model.target_names_)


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
